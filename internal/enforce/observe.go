package enforce

import (
	"slices"

	"github.com/weir/weir/internal/policy"
)

// ReachedQueue reports whether capacity had a say in the request, which it has once the limits have passed it.
func (a *Admission) ReachedQueue() bool { return a.Queued && (a.Allowed || a.Shed != "") }

// Delayed reports whether an allowed request had to wait, for a leaky bucket or in the queue.
func (a *Admission) Delayed() bool {
	waited := a.Waited > 0
	for i := range a.Limits {
		waited = waited || a.Limits[i].Enforced() && a.Limits[i].Result.Delay > 0
	}
	return waited && a.Allowed
}

// PlanLabel is Plan for figures that must stay few: plans that the policy lacks are all "(other)".
func (j *Judgement) PlanLabel() string {
	declared := func(p *policy.Plan) bool { return p.Name == j.Plan }
	if j.Plan == policy.Anonymous || slices.ContainsFunc(j.Policy.Plans, declared) {
		return j.Plan
	}
	return "(other)"
}
