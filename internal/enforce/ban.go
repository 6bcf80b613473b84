package enforce

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
)

// countRefusal charges Weir's own answer to the limits that have count_refusals. It takes the error
// of a decision, and returns it unless one of those limits refuses the request first.
func (e *Enforcer) countRefusal(ctx context.Context, a *Admission, err *problem.Error) *problem.Error {
	switch {
	case err == nil && a.Allowed:
		return nil
	case err == nil:
		e.countRefusalByLimit(context.WithoutCancel(ctx), a) // a caller who hangs up is counted all the same
		return nil
	case err == errUndecided, err == ErrBodyNeeded:
		return err
	default:
		return e.countError(context.WithoutCancel(ctx), a, err)
	}
}

// countRefusalByLimit leaves out a limit that refused the request itself, or a ban would never end.
func (e *Enforcer) countRefusalByLimit(ctx context.Context, a *Admission) {
	var ops []count.Op
	for i := range a.Limits {
		applied := &a.Limits[i]
		counts := applied.Limit.CountRefusals && !applied.Tier.Unlimited && applied.Result.Verdict == algo.Allowed
		if counts && policy.Counts(applied.Limit.CountStatus, a.Refusal().Status) {
			op := applied.Op
			op.Shadow = true // each counts if it fits, whatever the others do
			ops = append(ops, op)
		}
	}
	if ops != nil {
		_ = e.engine.Apply(ctx, count.Take, ops, make([]count.Result, len(ops))) // it fails only once closed
	}
}

// countError judges a request that met an error, such as a 401, by the limits that count its status.
func (e *Enforcer) countError(ctx context.Context, a *Admission, err *problem.Error) *problem.Error {
	v := e.current.Load()
	counts := func(l *policy.Limit) bool { return l.CountRefusals && policy.Counts(l.CountStatus, err.Status) }
	if v.policy != a.Policy || !slices.ContainsFunc(v.policy.Limits, counts) {
		return err
	}
	found := a.Limits
	a.Limits = nil
	ev := e.evaluate(v, &a.Judgement)
	for _, limit := range ev.candidates(nil) {
		if counts(limit) && len(a.Limits) < policy.MaxLimits-1 {
			_ = ev.apply(limit) // one that cannot judge the request does not count it
		}
	}
	if e.charge(ctx, a) == nil && !a.Allowed {
		return nil
	}
	charges := a.charges()
	_ = a.settle(charges, finalCosts(charges, err.Status, nil)) // it is no longer in flight
	a.Allowed = false
	a.Delay = 0
	a.Limits = found
	return err
}
