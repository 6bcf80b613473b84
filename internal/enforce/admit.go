package enforce

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/memory"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

// stackOps is how many limits a request can have before their scratch space is allocated.
const stackOps = 8

// errUndecided is for a caller who left, or a store that was closed.
var errUndecided = problem.Unavailable("The request was not decided.")

// Admit judges req and charges it, and writes the decision to a, whatever that held.
// If a leaky bucket or the queue delays the request, Admit waits for its turn.
// An error is the answer to a request that could not be judged or decided.
func (e *Enforcer) Admit(ctx context.Context, req *request.Request, a *Admission) *problem.Error {
	return e.AdmitScreened(ctx, req, a, nil)
}

// AdmitScreened is Admit for a front that has a screen, which may be nil.
func (e *Enforcer) AdmitScreened(
	ctx context.Context, req *request.Request, a *Admission, screen Screen,
) *problem.Error {
	a.clear(e)
	observers := *e.observers.Load()
	if len(observers) == 0 {
		return e.countRefusal(ctx, a, e.decide(ctx, req, a, screen))
	}
	a.Began = time.Now()
	err := e.countRefusal(ctx, a, e.decide(ctx, req, a, screen))
	if err == ErrBodyNeeded {
		return err
	}
	a.Took = time.Since(a.Began)
	if err == nil && e.recording.Load() {
		a.tellUses()
	}
	told := false
	defer func() {
		if !told { // an observer panicked, so the front will never finish the request
			a.Finish(ctx, Outcome{})
		}
	}()
	tellDecision(ctx, observers, a, err)
	if e.WantsAnswers() && !req.PassesThrough() {
		e.TellAnswer(ctx, req, a, Answer{Began: a.Began, Status: a.StatusOf(err), Err: err})
	}
	told = true
	return err
}

func (a *Admission) clear(e *Enforcer) {
	*a = Admission{enforcer: e}
	a.Matches = a.matchRoom[:0]
	a.Limits = a.limitRoom[:0]
}

// decide gives a refused caller a second try, if it turns out that its cached identity is out of date.
func (e *Enforcer) decide(ctx context.Context, req *request.Request, a *Admission, screen Screen) *problem.Error {
	err := e.decideOnce(ctx, req, a, screen)
	if err != nil || !a.refusedByPlan() || !e.current.Load().identifier.Recheck(ctx, a.credentials(), a.verified) {
		return err
	}
	began := a.Began
	a.clear(e)
	a.Began = began
	return e.decideOnce(ctx, req, a, screen)
}

// refusedByPlan reports whether a known caller was refused by a limit that another plan or attribute might lift.
func (a *Admission) refusedByPlan() bool {
	if a.Allowed || a.Caller == nil {
		return false
	}
	isPlan := func(c policy.Condition) bool { return c.Attr.Kind == policy.AttrPlan }
	for i := range a.Limits {
		applied := &a.Limits[i]
		byPlan := len(applied.Limit.Plans) > 0 || slices.ContainsFunc(applied.Limit.When, isPlan) ||
			applied.Tier.HasCallersNumbers()
		if byPlan && applied.Enforced() && (applied.Result.Verdict.Exceeded() || applied.Result.Verdict.Final()) {
			return true
		}
	}
	return false
}

func (e *Enforcer) decideOnce(ctx context.Context, req *request.Request, a *Admission, screen Screen) *problem.Error {
	v := e.current.Load()
	if req.BodyIsCostly() || req.BodyIsWithheld() {
		a.bodyUse = bodyPutOff
	}
	if err := e.judge(ctx, v, req, &a.Judgement); err != nil {
		return err
	}
	if a.Preflight {
		return e.spend(preflightBudget, a.Client.Key, a)
	}
	if a.bodyUse == bodyWanted {
		if req.BodyIsCostly() {
			if refused, err := e.refusedUnread(ctx, a); refused || err != nil {
				return err
			}
		}
		if req.BodyIsWithheld() {
			return ErrBodyNeeded
		}
		a.bodyUse = bodyFree
		if err := e.findLimits(v, &a.Judgement); err != nil {
			return err
		}
	}
	if screen != nil {
		if err := screen(e, &a.Judgement); err != nil {
			return err
		}
	}
	if err := e.charge(ctx, a); err != nil || !a.Allowed {
		return err
	}
	if a.Delay > 0 && req.Can.Do(request.Wait) {
		req.WatchForHangUp(a.Owner())
		err := count.Sleep(ctx, a.Delay)
		if err != nil || errors.Is(ctx.Err(), context.Canceled) {
			a.refund() // the caller has left
			return errUndecided
		}
	}
	// Limits come first, so that a caller who is over them takes no room in the queue.
	if a.Queued {
		return e.enter(ctx, v, a)
	}
	return nil
}

// charge decides a by its limits.
func (e *Enforcer) charge(ctx context.Context, a *Admission) *problem.Error {
	ops := appendOps(make([]count.Op, 0, stackOps), a.Limits)
	if len(ops) == 0 {
		a.Allowed = true
		return nil
	}
	results := slices.Grow(make([]count.Result, 0, stackOps), len(ops))[:len(ops)]
	if err := e.take(ctx, a, ops, results); err != nil {
		return errUndecided
	}
	noteResults(a.Limits, results)
	if a.LLM != nil && a.reserveRest() {
		ops = appendOps(ops[:0], a.Limits)
		clear(results)
		if err := e.take(ctx, a, ops, results); err != nil {
			return errUndecided
		}
		noteResults(a.Limits, results)
	}
	e.startLockouts(ctx, a)
	e.reportShadows(a)
	a.Allowed = count.Passed(ops, results)
	if a.Allowed && a.Request.ChecksFirst {
		a.refuseIfSpent()
	}
	if a.Allowed {
		a.Delay = count.Delay(ops, results)
	}
	if a.Allowed && a.LLM != nil {
		a.capAnswer()
	}
	return nil
}

func (e *Enforcer) take(ctx context.Context, a *Admission, ops []count.Op, results []count.Result) (err error) {
	if a.Request.Lease == 0 && a.needsSettling() {
		a.hold, err = e.engine.Acquire(ctx, ops, results)
		return err
	}
	for i := range ops {
		ops[i].Lease = a.Request.Lease.Microseconds()
	}
	local, inMemory := e.engine.Store.(*memory.Store)
	if !inMemory {
		return e.engine.Apply(ctx, count.Take, ops, results)
	}
	call := count.Call{Verb: count.Take, Ops: ops}
	if e.engine.Clock == nil {
		a.shownAt = time.Now() // one reading serves the store and the headers
		call.Now = local.TimeOf(a.shownAt)
	} else if call.Now, err = e.engine.Now(); err != nil {
		return err
	}
	local.Do(call, results) // with no copy, as an interface would need
	return nil
}

// appendOps gives each limit its op, and then if it has them its log of requests in flight and its penalty.
func appendOps(ops []count.Op, limits []Applied) []count.Op {
	for i := range limits {
		applied := &limits[i]
		if applied.Tier.Unlimited {
			continue
		}
		ops = append(ops, applied.Op)
		if applied.inFlight != nil {
			ops = append(ops, applied.inFlightOp())
		}
		if applied.hasPenalty() {
			ops = append(ops, applied.penalty())
		}
	}
	return ops
}

func (a *Applied) hasPenalty() bool { return a.Limit.Block != nil && !a.Trial }

func (a *Applied) penalty() count.Op {
	op := a.Op
	op.Space = a.Tier.BlockSpace
	op.Rule = a.Limit.Block
	op.Cost = 0
	return op
}

// needsSettling reports whether a limit has a slot to release, a status to judge or an estimate to correct.
func (a *Admission) needsSettling() bool {
	for i := range a.Limits {
		applied := &a.Limits[i]
		if !applied.Tier.Unlimited && (needsResponse(applied.Limit, applied.Tier) || a.correctable(applied.Limit)) {
			return true
		}
	}
	return false
}

// noteResults gives each limit its result.
func noteResults(limits []Applied, results []count.Result) {
	next := 0
	for i := range limits {
		applied := &limits[i]
		if applied.Tier.Unlimited {
			continue
		}
		result := &applied.Result
		*result = results[next]
		next++
		applied.noteOpening()
		if applied.inFlight != nil {
			applied.noteInFlight(&results[next])
			applied.showLikely()
			next++
		}
		if applied.hasPenalty() {
			applied.notePenalty(&results[next])
			next++
		}
		applied.hideOverage()
	}
}

// notePenalty leaves a limit with nothing while its penalty runs.
func (a *Applied) notePenalty(penalty *count.Result) {
	result := &a.Result
	if !penalty.Verdict.Exceeded() || result.Verdict.Final() {
		return
	}
	a.blockedFor = penalty.RetryAfter
	wait := max(result.RetryAfter, penalty.RetryAfter)
	result.Verdict = a.Op.Rule.Refusal(0)
	result.Standing = algo.Standing{RetryAfter: wait, Reset: wait}
}

func (e *Enforcer) reportShadows(a *Admission) {
	for i := range a.Limits {
		applied := &a.Limits[i]
		if applied.WouldRefuse() {
			e.shadowLog.Warn(func() []slog.Attr {
				return []slog.Attr{
					slog.String("limit", applied.Limit.Name), slog.String("key", cutForLog(applied.Op.Key)),
					slog.String("plan", a.Plan), slog.String("code", applied.Result.Verdict.String()),
					slog.Bool("next", applied.Next),
				}
			})
		}
	}
}
