package enforce

import (
	"context"
	"slices"
)

// Refund gives back all that an allowed request was charged, because none of it reached the upstream.
// The quota headers then show the refund. Finish must still be called.
func (a *Admission) Refund(ctx context.Context) {
	a.enforcer.tellSettlement(ctx, a.refund())
}

// refund settles every charge at zero. A leaky bucket keeps a turn if it has already given out a later one.
func (a *Admission) refund() Settlement {
	if a.place != nil {
		a.place.Cancel()
	}
	charges := a.charges()
	costs := make([]int64, len(charges))
	err := a.settle(charges, costs)
	for i := range a.Limits {
		result := &a.Limits[i].Result
		if result.Charge.Made {
			result.Remaining = min(result.Remaining+result.Charge.Cost, result.Size)
		}
	}
	return Settlement{Charges: charges, Costs: costs, Err: err}
}

// ShowFree makes the quota headers show the refund that a status will earn under free_status.
// It reports whether there is one. Call it once at most.
func (a *Admission) ShowFree(status int) (free bool) {
	if a.settled {
		return false
	}
	for i := range a.Limits {
		applied := &a.Limits[i]
		result := &applied.Result
		if result.Charge.Made && slices.Contains(applied.Limit.FreeStatus, status) {
			result.Used = max(0, result.Used-result.Charge.Cost)
			result.Remaining = max(0, result.Size-result.Used)
			applied.room += result.Charge.Cost
			free = true
		}
	}
	return free
}
