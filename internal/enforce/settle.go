package enforce

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/cost/meter"
	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/policy"
)

// Charge is all that is needed to settle one op, whatever has become of the policy.
type Charge struct {
	Op          count.Op // Op.Space.Name is the limit's CountsName
	Unit        string
	CountStatus []int
	HasFree     bool // CountStatus is all but a few, from free_status
	Estimated   bool // refunded if the upstream fails
	Account     Account
	Model       string // under cost: llm
	ServiceTier string // that the call asked for

	untold             bool // its Use waits for the final cost
	tokens, toldTokens tokens
}

// Outcome is how a request ended.
type Outcome struct {
	Status int              // 0 if it is not known, and then nothing is refunded
	Costs  map[string]int64 // final costs, by a limit's name or unit
	Usage  *llm.Usage       // for [Enforcer.Settle]: what a model call has used
	// Unanswered means that Status is the proxy's own, since the upstream got the request and gave no response.
	Unanswered bool

	// What the front has read of the response, as [Judgement.Metered] asks.
	Header http.Header
	Body   *meter.Reading
	LLM    *llm.Reading
	Cut    bool // the response was not sent to its end
}

// charges returns a charge for each op of an allowed request, in the order of appendOps,
// and then one for each unlimited tier that is recorded.
func (a *Admission) charges() []Charge {
	if !a.Allowed {
		return nil
	}
	charges := make([]Charge, 0, len(a.Limits))
	for i := range a.Limits {
		applied := &a.Limits[i]
		if applied.Tier.Unlimited {
			continue
		}
		charges = append(charges, a.chargeOf(applied, a.at))
		if applied.inFlight != nil {
			log := applied.inFlightOp()
			log.Charge = applied.inFlightCharge
			charges = append(charges, Charge{Op: log})
		}
		if applied.hasPenalty() {
			charges = append(charges, Charge{Op: applied.penalty()})
		}
	}
	for i := range a.Limits {
		if applied := &a.Limits[i]; applied.Tier.Unlimited && applied.recorded {
			charges = append(charges, a.chargeOf(applied, a.at))
		}
	}
	return charges
}

// Charges returns what can still be corrected, for a front that calls [Enforcer.Settle] in place of Finish.
func (a *Admission) Charges() []Charge {
	return slices.DeleteFunc(a.charges(), func(c Charge) bool { return !c.Counts() })
}

// NeedsEnd reports whether the request holds a slot, or has a charge that its outcome may change.
func (a *Admission) NeedsEnd() bool { return a.hold != nil || a.untold }

// Finish ends a request: it releases its slots and corrects its costs. Only the first call counts.
func (a *Admission) Finish(ctx context.Context, o Outcome) {
	if a.place != nil {
		a.place.Leave()
	}
	_ = a.fleetHold.Settle() // if the store is down, the slots come back when their leases end
	if a.Allowed && !a.settled && (a.NeedsEnd() || len(o.Costs) > 0) {
		if a.LLM != nil {
			a.noteUsed(&o)
		}
		charges := a.charges()
		noteTokens(a.Policy, charges, a.Used)
		costs := finalCosts(charges, o.Status, byCountsName(a.Policy, a.trueCosts(&o)))
		a.enforcer.tellSettlement(ctx, Settlement{charges, costs, o.Status, a.settle(charges, costs)})
		if a.LLM != nil && a.LLM.Background {
			a.awaitResult(charges, &o)
		}
	}
	if a.fetches != "" {
		a.settleFetched(ctx, o.LLM)
	}
	a.settled = true
}

// settle releases the slots, and corrects the charges to costs.
func (a *Admission) settle(charges []Charge, costs []int64) (err error) {
	a.settled = true
	if a.hold != nil {
		err = a.hold.Settle(costs...)
	} else {
		err = a.enforcer.engine.Settle(opsOf(charges), costs)
	}
	if a.told {
		a.told = false
		a.enforcer.tellFinalCosts(charges, costs, err)
	}
	return err
}

// Responded notes that the upstream has begun its answer, which is the latency that the queue learns from.
func (a *Admission) Responded() {
	if a.place != nil {
		a.place.Responded()
	}
}

// Settle is Finish for charges that the front has kept. The front must see to it that this happens once.
func (e *Enforcer) Settle(ctx context.Context, charges []Charge, o Outcome) error {
	noteTokens(e.Policy(), charges, o.Usage)
	costs := e.costsAfter(charges, &o)
	err := e.engine.Settle(opsOf(charges), costs)
	e.tellFinalCosts(charges, costs, err)
	e.tellSettlement(ctx, Settlement{charges, costs, o.Status, err})
	return err
}

// Due returns the ops that [Enforcer.Settle] would send to the store.
func (e *Enforcer) Due(charges []Charge, o Outcome) []count.Op {
	return count.AppendDue(nil, opsOf(charges), e.costsAfter(charges, &o))
}

func (e *Enforcer) costsAfter(charges []Charge, o *Outcome) []int64 {
	return finalCosts(charges, o.Status, e.withHeaders(o.Header, e.withUsage(charges, o)))
}

// byCountsName returns costs with each renamed limit's also under the name that its charges have.
func byCountsName(p *policy.Policy, costs map[string]int64) map[string]int64 {
	for _, limit := range p.Renamed {
		if cost, given := costs[limit.Name]; given {
			costs = maps.Clone(costs)
			costs[limit.CountsName()] = cost
		}
	}
	return costs
}

func opsOf(charges []Charge) []count.Op {
	ops := make([]count.Op, len(charges))
	for i := range charges {
		ops[i] = charges[i].Op
	}
	return ops
}

func finalCosts(charges []Charge, status int, given map[string]int64) []int64 {
	costs := make([]int64, len(charges))
	for i := range charges {
		costs[i] = charges[i].finalCost(status, given)
	}
	return costs
}

func (c *Charge) finalCost(status int, given map[string]int64) int64 {
	if c.isInFlight() {
		return 0
	}
	if status != 0 && !policy.Counts(c.CountStatus, status) {
		return 0
	}
	if cost, ok := costFor(given, c.Op.Space.Name, c.Unit); ok {
		return min(cost, algo.MaxAmount)
	}
	if c.Estimated && status >= http.StatusBadRequest {
		return 0
	}
	return c.Op.Charge.Cost
}
