package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/redis/conn"
)

var (
	errClosed      = errors.New("the Redis store is closed")
	errBreakerOpen = errors.New("the breaker is open")
	errPastShare   = errors.New("the other instances have yet to write what they served")
)

// apply asks Redis, and decides what Redis cannot.
func (s *Store) apply(ctx context.Context, call count.Call, out []count.Result) error {
	if err := callerGone(ctx); err != nil {
		return err
	}
	if s.closed.Load() {
		return errClosed
	}
	var cause, err error
	switch {
	case call.Verb == count.Take && call.Ops[0].Charge.Local:
		s.own.Do(call, out)
	case s.conn.IsCluster():
		cause, err = s.applyToCluster(ctx, call, out)
	default:
		cause, err = s.applyInSlot(ctx, noSlot, call, out)
	}
	if cause != nil && err == nil {
		s.note(call, out, cause)
	}
	return err
}

// applyInSlot carries out a call whose keys are on one server. If Redis did not decide it, it returns the cause.
func (s *Store) applyInSlot(ctx context.Context, slot int, call count.Call, out []count.Result) (cause, err error) {
	server, failure := s.serverOf(slot)
	if call.Ops[0].Charge.Local {
		s.amendAlone(server, call, out)
		return nil, nil
	}
	o := s.outageAt(server, slot)
	if o != nil && call.Verb == count.Settle {
		s.settleShare(o, call) // first, or the share could start from a standing that has it already
	}
	switch {
	case failure != nil:
		s.keepSettlements(appendSteps(nil, call))
	case o != nil && call.Verb == count.Take && !server.breaker.isOpen():
		failure = s.askWithinShare(o, call, out, func() error { return s.ask(ctx, server, call, out) })
	default:
		failure = s.ask(ctx, server, call, out)
	}

	switch {
	case failure == nil:
		if call.Verb == count.Reset {
			s.forget(o, call)
		}
	case call.Verb == count.Settle: // it is in the outbox
		clear(out)
		if o == nil && !errors.Is(failure, errOverloaded) && !errors.Is(failure, errUnusable) {
			s.settleShare(s.outageOf(server), call)
		}
	case callerGone(ctx) != nil:
		return nil, ctx.Err()
	case call.Verb != count.Take && call.Verb != count.Peek:
		return nil, fmt.Errorf("no answer from Redis: %w", failure)
	case errors.Is(failure, errOverloaded):
		// The failure mode has no say here, or a flood could open the gate.
		for i := range call.Ops {
			out[i] = uncounted(&call.Ops[i], algo.Overloaded)
		}
	case errors.Is(failure, errPastShare):
		s.decideAlone(server, o, call, out) // even if o has just ended, since another would begin with a new share
	case errors.Is(failure, errUnusable):
		// The server is well, so an outage of it would end at once, and each would begin with a new share.
		s.decideAlone(server, s.outageIn(&s.unusable), call, out)
	default:
		o = s.outageOf(server)
		s.decideAlone(server, o, call, out)
		s.slotOutages.note(slot, o)
	}
	return failure, nil
}

// ask has server carry out a call. If it has lost one of the counts, that is put back first.
func (s *Store) ask(ctx context.Context, server *server, call count.Call, out []count.Result) error {
	var began time.Time // the clock is read only where it may be needed
	if slices.ContainsFunc(call.Ops, func(op count.Op) bool { return lasts(op.Rule.Kind) }) {
		began = time.Now()
	}
	err := s.askOnce(ctx, server, call, out)
	if !errors.Is(err, errLost) {
		return err
	}
	signal(s.wake) // it may have lost everything
	keys := make([]string, len(call.Ops))
	for i := range call.Ops {
		keys[i] = s.keyOf(&call.Ops[i])
	}
	ctx, cancel := context.WithDeadlineCause(ctx, began.Add(s.timeout()), count.ErrAnswerDue)
	defer cancel()
	if err := s.noticeLoss(ctx, server); err != nil {
		return err
	}
	if err := s.putBack(ctx, server, s.known.restorationsOf(keys)); err != nil {
		return err
	}
	return s.askOnce(ctx, server, call, out)
}

func (s *Store) askOnce(ctx context.Context, server *server, call count.Call, out []count.Result) error {
	if server.node == nil {
		return server.ask(ctx, call, out)
	}
	deadline := time.Now().Add(s.timeout())
	err := server.ask(ctx, call, out)
	if !conn.IsRedirect(err) {
		return err
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return s.askAgain(ctx, call, out, err)
}

// forget drops what this instance has counted alone of counters that Redis has reset.
func (s *Store) forget(o *outage, reset count.Call) {
	for i := range reset.Ops {
		s.outbox.forget(s.keyOf(&reset.Ops[i]))
	}
	if o != nil {
		s.applyShare(o, reset, make([]count.Result, len(reset.Ops)))
	}
}

// callerGone is ctx.Err, but nil for a caller who stays for the failure mode's answer.
func callerGone(ctx context.Context) error {
	if err := ctx.Err(); err != nil && !errors.Is(context.Cause(ctx), count.ErrAnswerDue) {
		return err
	}
	return nil
}

// uncounted gives op the verdict v, unless it can never fit, which needs no counter to tell.
func uncounted(op *count.Op, v algo.Verdict) count.Result {
	result := count.Result{Verdict: v, Degraded: true, Uncounted: true, Size: op.Rule.Size}
	if op.Rule.NeverFits(op.Cost) {
		result.Verdict = op.Rule.Refusal(op.Cost)
	} else if v != algo.Allowed {
		result.RetryAfter = algo.Estimate
	}
	return result
}

// note counts and logs a decision made without Redis. It leaves out the keys,
// which may be credentials.
func (s *Store) note(call count.Call, out []count.Result, cause error) {
	if call.Verb != count.Take {
		return
	}
	s.degraded.Add(1)
	s.log.Warn(func() []slog.Attr {
		limits := make([]string, len(call.Ops))
		for i, op := range call.Ops {
			limits[i] = fmt.Sprintf("%s:%v:%v", cmp.Or(op.Space.Name, "default"), op.OnFailure, out[i].Verdict)
		}
		return []slog.Attr{
			slog.Bool("allowed", count.Passed(call.Ops, out)),
			slog.String("limits", strings.Join(limits, ",")),
			slog.String("cause", cause.Error()),
		}
	})
}
