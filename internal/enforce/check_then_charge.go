package enforce

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/count"
)

// refuseIfSpent refuses an allowed request that checked a limit with nothing left, in which a cost of 0 still fits.
func (a *Admission) refuseIfSpent() {
	spent := false
	for i := range a.Limits {
		applied := &a.Limits[i]
		result := &applied.Result
		if a.statesCost(applied) && applied.Op.Cost == 0 && applied.room == 0 && !result.Uncounted {
			result.Verdict = applied.Op.Rule.Refusal(1)
			result.RetryAfter = result.Reset
			spent = spent || applied.Enforced()
		}
	}
	if spent {
		a.refund()
		a.Allowed = false
	}
}

// CheckOrCharge follows Admit for a request that [request.Request.ChecksFirst]. It marks the counters that an allowed
// request checked, and charges a marked counter what the request says it cost, if Admit did not.
func (a *Admission) CheckOrCharge(ctx context.Context) {
	var checked, uncharged []count.Op
	for i := range a.Limits {
		switch applied := &a.Limits[i]; {
		case !a.statesCost(applied):
		case applied.Op.Cost == 0 && a.Allowed:
			checked = append(checked, applied.Op)
		case applied.Op.Cost > 0 && (!a.Allowed || applied.WouldRefuse()):
			uncharged = append(uncharged, applied.Op)
		}
	}
	a.enforcer.engine.MarkChecked(ctx, checked)
	if charged := a.enforcer.engine.ChargeChecked(ctx, uncharged); len(charged) > 0 {
		a.tellReported(charged)
	}
}

// tellReported tells of a request that turned out to be a report of what was used, and was charged to these ops.
func (a *Admission) tellReported(charged []count.Op) {
	for i := range a.Limits {
		applied := &a.Limits[i]
		_, given := costFor(a.Request.Costs, applied.Limit.Name, applied.Limit.Unit)
		if !applied.recorded || !given {
			continue
		}
		c := a.chargeOf(applied, a.at)
		u := c.use(0)
		u.Correction = true
		if !a.Allowed { // otherwise it has been told of, as uncounted
			u.Amount = applied.Op.Cost
			u.Uncounted = applied.Op.Cost
		}
		isCharged := slices.ContainsFunc(charged, func(op count.Op) bool { return op.Space == applied.Op.Space })
		if isCharged && !applied.Tier.Unlimited {
			u.Uncounted -= applied.Op.Cost
		}
		a.enforcer.tellUse(u)
	}
}

// statesCost reports whether the limit is counted at a cost that came with the request.
func (a *Admission) statesCost(applied *Applied) bool {
	_, given := costFor(a.Request.Costs, applied.Limit.Name, applied.Limit.Unit)
	return given && !applied.Tier.Unlimited
}
