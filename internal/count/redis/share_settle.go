package redis

import (
	"slices"
	"sync"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
)

// Foresee tells this instance's shares of a settlement that cannot be made until Redis is back, so that its slots and
// refunds serve meanwhile. It owes Redis nothing. When the settlement is made, those shares do not count it again.
func (s *Store) Foresee(now int64, ops []count.Op) {
	for _, op := range ops {
		slot := slotOfKey(s.conn, s.keyOf(&op))
		server, _ := s.serverOf(slot) // a slot with no server has its outage at home
		if o := s.outageAt(server, slot); o != nil {
			o.foreseen.add(s.settlementOf(&op))
			s.correctShare(o, count.Call{Verb: count.Settle, Now: now, Ops: []count.Op{op}})
		}
	}
}

// settleShare tells this instance's share of a settlement of what Redis charged, which is on its way there.
func (s *Store) settleShare(o *outage, call count.Call) {
	call.Ops = slices.DeleteFunc(slices.Clone(call.Ops), func(op count.Op) bool {
		return o.foreseen.take(s.settlementOf(&op))
	})
	s.correctShare(o, call)
}

// correctShare changes the marks of the call's ops.
func (s *Store) correctShare(o *outage, call count.Call) {
	for i := range call.Ops {
		op := &call.Ops[i]
		key := s.keyOf(op)
		mark, inShare := o.marks.Load(chargeID{key, op.Charge.Mark})
		switch kind := op.Rule.Kind; {
		case inShare:
			op.Charge.Mark = mark.(int64)
		case kind.HasEntries():
			op.Charge.Mark = algo.SeedMark
		case kind == algo.SlidingWindow && op.Charge.Mark > s.timeOf(call):
			// The share started with all that Redis had counted in its newest group.
			known, _ := s.known.find(key, kind)
			op.Charge.Mark = known.Mark
		}
	}
	s.applyShare(o, call, make([]count.Result, len(call.Ops)))
}

// settlementID is equal for settlements that have the same effect.
type settlementID struct {
	chargeID
	charged, final int64
}

func (s *Store) settlementOf(op *count.Op) settlementID {
	return settlementID{chargeID{s.keyOf(op), op.Charge.Mark}, op.Charge.Cost, op.Cost}
}

// foreseen counts the settlements that a share has had before they were made.
type foreseen struct {
	mu   sync.Mutex
	byID map[settlementID]int
}

func (f *foreseen) add(id settlementID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byID == nil {
		f.byID = map[settlementID]int{}
	}
	f.byID[id]++
}

// take reports whether id was foreseen, and then forgets it.
func (f *foreseen) take(id settlementID) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byID[id] == 0 {
		return false
	}
	f.byID[id]--
	return true
}
