package enforce

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

// A boost is an override that expires and has no numbers: it multiplies whatever rate its subject has, so it
// lifts no block. How many have been started is a quota in the store, as exact and as durable as any other.

// startTimeout bounds the start of a boost, during which no other can start for the same subject and limit.
const startTimeout = 10 * time.Second

var (
	startRule  = &algo.Rule{Kind: algo.Concurrency, Amount: 1, Size: 1}
	errNoBoost = problem.New(http.StatusForbidden, "no_boost", "This caller has no boost to start.")
)

// Boosts is what a subject may boost.
type Boosts struct {
	Subject string       `json:"subject"`
	Plan    string       `json:"plan"`
	Boosts  []BoostUsage `json:"boosts"`
}

// BoostUsage is a subject's boost under one limit.
type BoostUsage struct {
	Limit        string    `json:"limit"`
	Factor       float64   `json:"factor"`
	LastsSeconds float64   `json:"lasts_seconds"`
	PerMonth     int       `json:"per_month"`
	Remaining    int64     `json:"remaining"`
	Renews       time.Time `json:"renews"` // when the next month's can be started
	ActiveUntil  time.Time `json:"active_until,omitzero"`
}

// BoostStart asks for a boost. An empty Limit stands for the only one that the subject can boost.
type BoostStart struct{ Limit, By, Reason string }

// BoostCount is a subject's count of the month's boosts, just after it has started one.
type BoostCount struct {
	Op         count.Op
	Used       int64
	Time, Ends time.Time
}

// Boosts reads a subject's boosts, after it has started one if start is not nil.
func (e *Enforcer) Boosts(ctx context.Context, query Query, start *BoostStart) (*Boosts, *problem.Error) {
	ev, _, err := e.countersOf(query)
	if err != nil {
		return nil, err
	}
	boosts, err := ev.boosts(ctx, start)
	if err == nil && query.Limit != "" {
		isNamed := ev.Policy.SameLimit(query.Limit)
		boosts.Boosts = slices.DeleteFunc(boosts.Boosts, func(b BoostUsage) bool { return !isNamed(b.Limit) })
	}
	return boosts, err
}

// OwnBoosts is Boosts for a request's caller. It decides a as [Enforcer.OwnUsage] does.
func (e *Enforcer) OwnBoosts(
	ctx context.Context, req *request.Request, a *Admission, start *BoostStart,
) (*Boosts, *problem.Error) {
	ev, err := e.evaluateOwn(ctx, req, a)
	if ev == nil {
		return nil, err
	}
	boosts, err := ev.boosts(ctx, start)
	if err != nil && err.Status == http.StatusServiceUnavailable {
		e.logger.Warn("a caller's boost could not be read or started", "error", err)
		return nil, errUndecided // the cause is for operators
	}
	return boosts, err
}

// boostable is a limit that the caller may boost.
type boostable struct {
	limit *policy.Limit
	tier  *policy.Tier
}

func (ev *evaluation) boosts(ctx context.Context, start *BoostStart) (*Boosts, *problem.Error) {
	all := ev.boostables()
	if start != nil {
		chosen, err := chooseBoost(all, start.Limit)
		if err != nil {
			return nil, err
		}
		if err := ev.startBoost(ctx, chosen, start); err != nil {
			return nil, err
		}
	}
	boosts := &Boosts{Subject: ev.callerSubject().String(), Plan: ev.Plan, Boosts: []BoostUsage{}}
	for _, b := range all {
		op := ev.allowanceOp(b)
		left, err := ev.enforcer.applyOne(ctx, count.Peek, op)
		if err != nil {
			return nil, err
		}
		boost := b.tier.Boost
		usage := BoostUsage{
			Limit: b.limit.Name, Factor: boost.Factor(), LastsSeconds: boost.Lasts.Seconds(), PerMonth: boost.PerMonth,
			Remaining: max(0, left.Size-left.Used), Renews: ev.renewal(op),
		}
		if active := ev.boostOf(b.limit, b.tier); active != nil {
			usage.ActiveUntil = active.Expires
		}
		boosts.Boosts = append(boosts.Boosts, usage)
	}
	return boosts, nil
}

// boostables leaves out a limit that blocks the caller or lets it be, since a boost there would be spent for nothing.
func (ev *evaluation) boostables() (all []boostable) {
	if ev.caller().Nameless() {
		return nil
	}
	for _, limit := range ev.Policy.Limits {
		if limit.Shadow || limit.Secondary || !limit.HasBoost() || ev.ruledOut(limit) {
			continue
		}
		applied := Applied{Limit: limit}
		applied.Tier, _ = ev.overridden(limit, limit.TierFor(ev.Plan))
		ev.takeTerms(&applied)
		if t := applied.Tier; t.Boost != nil && t.Rule.Amount > 0 && ev.callerSubject().owns(ev.keyAttrs(t.Per)) {
			all = append(all, boostable{limit, t})
		}
	}
	return all
}

func chooseBoost(all []boostable, name string) (boostable, *problem.Error) {
	if name != "" {
		all = slices.DeleteFunc(slices.Clone(all), func(b boostable) bool { return !b.limit.IsNamed(name) })
	}
	switch len(all) {
	case 0:
		return boostable{}, errNoBoost
	case 1:
		return all[0], nil
	}
	return boostable{}, problem.Invalid("Several limits can be boosted; name one, as in limit=%s.", all[0].limit.Name)
}

// startBoost spends nothing while a boost is running, so it can be repeated.
func (ev *evaluation) startBoost(ctx context.Context, b boostable, start *BoostStart) *problem.Error {
	if ev.boostOf(b.limit, b.tier) != nil {
		return nil
	}
	// A caller who hangs up must not leave the boost counted and not begun.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
	defer cancel()
	e := ev.enforcer
	turn := ev.boostOp(b.limit, "/boost-start", startRule)
	turn.Lease = 2 * startTimeout.Microseconds()
	held, err := e.applyOne(ctx, count.Take, turn)
	if err != nil {
		return err
	}
	if held.Verdict != algo.Allowed {
		return problem.New(http.StatusConflict, "boost_starting", "Another request is starting this boost. Ask again.")
	}
	defer e.giveBack(ctx, turn, held)
	if err := e.fleet.Sync(ctx); err != nil { // another instance may just have started it
		return StoreError(err)
	}
	ev.overrides = e.overridesOf(e.current.Load())
	if ev.boostOf(b.limit, b.tier) != nil {
		return nil
	}
	return ev.spendBoost(ctx, b, start)
}

func (ev *evaluation) spendBoost(ctx context.Context, b boostable, start *BoostStart) *problem.Error {
	e := ev.enforcer
	allowance := ev.allowanceOp(b)
	spent, err := e.applyOne(ctx, count.Take, allowance)
	if err != nil {
		return err
	}
	if spent.Verdict != algo.Allowed {
		return problem.New(http.StatusForbidden, "boosts_used_up", "This month's boosts of %q are used up. More come at %s.",
			b.limit.Name, ev.renewal(allowance).Format(time.RFC3339))
	}
	now := e.Now().UTC()
	err = stateError(e.fleet.Set(ctx, state.Override{
		Limit: b.limit.Name, Subject: ev.callerSubject().String(), Numbers: policy.Numbers{Boost: true},
		Reason: cmp.Or(start.Reason, "a boost: "+b.tier.Boost.String()), By: start.By,
		Created: now, Expires: now.Add(b.tier.Boost.Lasts),
	}))
	if err != nil {
		e.giveBack(ctx, allowance, spent)
		return err
	}
	ev.overrides = e.overridesOf(e.current.Load())
	for _, o := range *e.observers.Load() {
		if o.Boosted != nil {
			o.Boosted(ctx, BoostCount{Op: allowance, Used: spent.Used, Time: now, Ends: ev.renewal(allowance)})
		}
	}
	return nil
}

// boostOf returns the caller's boost that is running, or nil.
func (ev *evaluation) boostOf(limit *policy.Limit, tier *policy.Tier) *state.Override {
	if ev.overrides == nil {
		return nil
	}
	subject := ev.callerSubject()
	for _, boost := range ev.overrides.boosts[boostKey{limit.Name, subject}] {
		if boost.InForce(ev.enforcer.Now()) && subject.owns(ev.keyAttrs(tier.Per)) {
			return boost
		}
	}
	return nil
}

type boostKey struct {
	limit   string
	subject Subject
}

// allowanceOp counts a caller's boosts by the calendar month, in UTC.
func (ev *evaluation) allowanceOp(b boostable) count.Op {
	perMonth := int64(b.tier.Boost.PerMonth)
	monthly := algo.Spec{Kind: algo.Quota, Amount: perMonth, Calendar: algo.Calendar{Period: algo.Month}}
	rule, _ := algo.NewRule(monthly) // the policy has checked the amount
	return ev.boostOp(b.limit, "/boosts", rule)
}

func (ev *evaluation) renewal(allowance count.Op) time.Time {
	return time.UnixMicro(allowance.Rule.Calendar.End(ev.enforcer.Now().UnixMicro())).UTC()
}

func (ev *evaluation) boostOp(limit *policy.Limit, suffix string, rule *algo.Rule) count.Op {
	return count.Op{
		Space: count.NewSpace(limit.CountsName()+suffix, rule, "caller"), Rule: rule,
		Key: ev.callerSubject().String(), Cost: 1, OnFailure: count.FailClosed,
	}
}

// applyOne fails unless the store itself has answered.
func (e *Enforcer) applyOne(ctx context.Context, verb count.Verb, op count.Op) (count.Result, *problem.Error) {
	results := make([]count.Result, 1)
	if err := e.engine.Apply(ctx, verb, []count.Op{op}, results); err != nil {
		return results[0], StoreError(err)
	}
	if results[0].Degraded || results[0].Uncounted {
		return results[0], problem.Unavailable("The store does not answer, so boosts cannot be counted.")
	}
	return results[0], nil
}

func (e *Enforcer) giveBack(ctx context.Context, op count.Op, taken count.Result) {
	op.Charge = taken.Charge
	op.Cost = 0
	_, _ = e.applyOne(context.WithoutCancel(ctx), count.Settle, op) // the store keeps trying
}
