package count

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/count/algo"
)

// Hold is what an admitted request was charged. It renews the request's slots
// until it is settled. It is safe for concurrent use.
type Hold struct {
	engine *Engine
	ops    []Op

	mu      sync.Mutex
	settled bool
	renewal *time.Timer
}

// Acquire is Apply with Take, for a request that is settled later.
// The hold is nil if the request was refused.
func (e *Engine) Acquire(ctx context.Context, ops []Op, out []Result) (*Hold, error) {
	// A holder in this process cannot die and leave its slot behind.
	lease := int64(algo.Forever)
	if e.Store.Shared() {
		lease = e.lease().Microseconds()
	}
	for i := range ops {
		ops[i].Lease = lease
	}
	if err := e.Apply(ctx, Take, ops, out); err != nil || !Passed(ops, out) {
		return nil, err
	}
	h := &Hold{engine: e, ops: slices.Clone(ops)}
	for i := range h.ops {
		h.ops[i].Charge = out[i].Charge
	}
	if e.Store.Shared() && slices.ContainsFunc(h.ops, holdsSlot) {
		h.scheduleRenewal()
	}
	return h, nil
}

func (e *Engine) lease() time.Duration { return cmp.Or(e.Lease, DefaultLease) }

func holdsSlot(op Op) bool {
	return op.Rule.Kind == algo.Concurrency && op.Charge.Made && op.Charge.Cost > 0
}

// scheduleRenewal leaves time for two more tries before the lease ends.
func (h *Hold) scheduleRenewal() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.settled {
		h.renewal = time.AfterFunc(h.engine.lease()/4, h.renew)
	}
}

func (h *Hold) renew() {
	slots := slices.DeleteFunc(slices.Clone(h.ops), func(op Op) bool { return !holdsSlot(op) })
	out := make([]Result, len(slots))
	err := h.engine.Apply(context.Background(), Renew, slots, out)
	if err != nil || slices.ContainsFunc(out, func(r Result) bool { return r.Verdict == algo.Allowed }) {
		h.scheduleRenewal()
	}
}

// Settle releases the slots and corrects the first len(costs) ops to those costs.
// The other ops keep their charge. Only the first call does anything, and a nil
// hold does nothing.
//
// It takes no context, because the request's has often ended by now. The store's
// own deadline bounds it.
func (h *Hold) Settle(costs ...int64) error {
	if h == nil || !h.finish() {
		return nil
	}
	return h.engine.Settle(h.ops, costs)
}

// Settle is Hold.Settle for ops whose Charge the caller kept. The caller must
// see to it that they are settled only once.
func (e *Engine) Settle(ops []Op, costs []int64) error {
	due := AppendDue(make([]Op, 0, 4), ops, costs)
	if len(due) == 0 {
		return nil
	}
	return e.Apply(context.Background(), Settle, due, make([]Result, len(due)))
}

// AppendDue appends the ops that settling to costs would change, each with its final cost.
func AppendDue(due, ops []Op, costs []int64) []Op {
	for i, op := range ops {
		op.Cost = op.Charge.Cost
		if i < len(costs) {
			op.Cost = costs[i]
		}
		counts := op.Rule.Kind != algo.Concurrency && op.Rule.Kind != algo.Penalty
		if holdsSlot(op) || counts && op.Charge.Made && op.Cost != op.Charge.Cost {
			due = append(due, op)
		}
	}
	return due
}

// finish reports whether this is the first call.
func (h *Hold) finish() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.renewal != nil {
		h.renewal.Stop()
	}
	first := !h.settled
	h.settled = true
	return first
}
