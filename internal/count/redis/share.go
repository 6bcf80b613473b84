package redis

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/memory"
)

// outage is how one server's keys are decided while it is away, and until the fleet has caught up with it.
//
// Each counter starts from what was known of it. Every charge then counts as many times as there
// are instances, as if each of the others had served the same. So an instance gets its share of
// what remained and of any refill, and the fleet goes past the limit by less than a request each.
type outage struct {
	counts    *memory.Store
	instances int64
	regions   int64        // that share a global limit, since the others cannot hear this one meanwhile
	debts     atomic.Int64 // how many it has run up, so that it does not end before the latest is written
	announced atomic.Bool
	foreseen  foreseen
	marks     sync.Map // while the fleet catches up, a chargeID to the same charge's mark in counts
}

// chargeID names a charge that Redis made.
type chargeID struct {
	key  string
	mark int64
}

// outageOf returns the server's outage, and begins one if there is none.
func (s *Store) outageOf(server *server) *outage { return s.outageIn(&server.outage) }

func (s *Store) outageIn(place *atomic.Pointer[outage]) *outage {
	for {
		if o := place.Load(); o != nil {
			return o
		}
		place.CompareAndSwap(nil, &outage{
			counts: memory.New(memory.DefaultMaxKeys), instances: s.instances(), regions: s.sharingRegions(),
		})
	}
}

// slotOutages has the outage under which each slot of a Cluster was last served, until that ends.
// After a failover, the new primary goes on with it.
type slotOutages struct {
	any    atomic.Bool
	bySlot sync.Map
}

func (t *slotOutages) note(slot int, o *outage) {
	if slot != noSlot {
		t.bySlot.Store(slot, o)
		t.any.Store(true)
	}
}

func (t *slotOutages) end(o *outage) {
	t.bySlot.Range(func(slot, _ any) bool {
		t.bySlot.CompareAndDelete(slot, o)
		return true
	})
}

// outageAt returns the outage that decides a slot on server, or nil.
func (s *Store) outageAt(server *server, slot int) *outage {
	if server.outage.Load() == nil && s.slotOutages.any.Load() {
		if inherited, ok := s.slotOutages.bySlot.Load(slot); ok && server != s.home {
			server.outage.CompareAndSwap(nil, inherited.(*outage))
			signal(s.wake)
		}
	}
	return server.outage.Load()
}

// timeOf returns a call's time, on Redis's clock unless it has its own.
func (s *Store) timeOf(call count.Call) int64 {
	if call.Now == count.OwnClock {
		return s.known.now()
	}
	return call.Now
}

// applyShare carries out call on this instance's share.
func (s *Store) applyShare(o *outage, call count.Call, out []count.Result) {
	call.Now = s.timeOf(call)
	call.Weight = o.instances
	call.Regions = o.regions
	for i := range call.Ops {
		op := &call.Ops[i]
		if known, ok := s.known.find(s.keyOf(op), op.Rule.Kind); ok && op.Rule.Amount > 0 {
			o.counts.Seed(op, algo.State{
				Rule: cmp.Or(known.rule, op.Rule), At: known.At, Used: known.Used, Part: known.Part, Mark: known.Mark,
			}, call.Now)
		}
	}
	o.counts.Do(call, out)
}

// only returns the call with those of its ops that pick takes, and their places in it.
func only(call count.Call, pick func(i int) bool) (part count.Call, places []int) {
	part = count.Call{Verb: call.Verb, Now: call.Now}
	for i, op := range call.Ops {
		if pick(i) {
			part.Ops = append(part.Ops, op)
			places = append(places, i)
		}
	}
	return part, places
}

// decideAlone applies each op's failure mode, still all or nothing, and owes Redis what is served.
func (s *Store) decideAlone(server *server, o *outage, call count.Call, out []count.Result) {
	call.Now = s.timeOf(call)
	local, places := only(call, func(i int) bool { return call.Ops[i].OnFailure == count.FailLocal })
	for i := range call.Ops {
		op := &call.Ops[i]
		switch op.OnFailure {
		case count.FailLocal:
			continue
		case count.FailOpen:
			out[i] = uncounted(op, algo.Allowed)
		case count.FailClosed:
			out[i] = uncounted(op, algo.Unavailable)
		}
		if out[i].Verdict != algo.Allowed && !op.Shadow {
			local.Verb = count.Peek
		}
	}
	results := make([]count.Result, len(places))
	s.applyShare(o, local, results)
	for i, place := range places {
		out[place] = results[i]
		out[place].Degraded = true
		out[place].Charge.Local = true
	}
	if call.Verb == count.Take {
		s.oweServed(o, call, out)
	}
	if !server.breaker.isOpen() {
		signal(s.wake)
	}
}

// oweServed puts in the outbox what a Take has charged without Redis, and the lockouts that it has begun.
func (s *Store) oweServed(o *outage, call count.Call, out []count.Result) {
	passed := count.Passed(call.Ops, out)
	for i := range call.Ops {
		op := &call.Ops[i]
		result := &out[i]
		switch kind := op.Rule.Kind; {
		case kind == algo.Concurrency: // a slot is this instance's to release
		case kind == algo.Penalty:
			// Only one that has all its time to run can be new. Any other is known, or owed already.
			if result.Verdict.Exceeded() && result.RetryAfter >= op.Rule.Window {
				s.owe(o, op, call.Now+result.RetryAfter, 1, call.Now)
			}
		case passed && result.Verdict == algo.Allowed:
			if result.Uncounted {
				result.Charge = count.Charge{Made: true, Local: true, Cost: op.Cost, Mark: firstMark(op.Rule, call.Now)}
			}
			if op.Cost > 0 {
				s.owe(o, op, result.Charge.Mark, op.Cost, call.Now)
			}
			if result.Uncounted && kind.IsBucket() {
				// Nothing held the caller back, and a debt for all of it could shut them out for days.
				s.outbox.capBucket(s.keyOf(op), op.Rule.Size)
			}
		}
	}
}

// owe adds amount to the debt of op's counter. The outage is nil if it has ended.
func (s *Store) owe(o *outage, op *count.Op, mark, amount, now int64) {
	if o == nil {
		s.outbox.owe(s.keyOf(op), op, mark, amount, now, op.Sharers(s.instances(), s.sharingRegions()))
		return
	}
	s.outbox.owe(s.keyOf(op), op, mark, amount, now, op.Sharers(o.instances, o.regions))
	o.debts.Add(1)
}

// firstMark returns the mark of a charge that is made now to an unused counter.
func firstMark(rule *algo.Rule, now int64) int64 {
	if rule.Kind == algo.AnchoredWindow {
		return nextStep(rule, now) // or each such charge would be a debt of its own
	}
	c := algo.Counter{State: &algo.State{Rule: rule}, Entries: new(algo.Entries)}
	c.Advance(rule, now)
	return c.Charge(1, 0)
}

// amendAlone settles or renews what was charged without Redis.
func (s *Store) amendAlone(server *server, call count.Call, out []count.Result) {
	clear(out)
	o := cmp.Or(server.outage.Load(), s.unusable.Load())
	if o != nil {
		s.applyShare(o, call, out)
	}
	if call.Verb != count.Settle {
		return
	}
	now := s.timeOf(call)
	for i := range call.Ops {
		op := &call.Ops[i]
		switch amount := op.Cost - op.Charge.Cost; {
		case op.Rule.Kind == algo.Concurrency:
		case amount > 0: // as in Redis, a higher cost is charged now
			s.owe(o, op, firstMark(op.Rule, now), amount, now)
		case amount < 0:
			s.owe(o, op, op.Charge.Mark, amount, now)
		}
	}
	if !server.breaker.isOpen() {
		signal(s.wake)
	}
}

// cannotRepay is true of the limits that admit no less later for having admitted too much now.
func cannotRepay(kind algo.Kind) bool {
	return lasts(kind) || kind == algo.SlidingLog || kind == algo.SlidingWindow || kind == algo.AnchoredWindow
}

// askWithinShare is a Take while the fleet catches up. What cannot repay must fit this instance's
// share, and then Redis decides. It returns errPastShare if the share has no room.
func (s *Store) askWithinShare(o *outage, call count.Call, out []count.Result, ask func() error) error {
	held, places := only(call, func(i int) bool {
		op := &call.Ops[i]
		// A lockout follows the op that it guards, so it is tried only with that.
		guarded := op.Rule.Kind != algo.Penalty || i > 0 && cannotRepay(call.Ops[i-1].Rule.Kind)
		return op.OnFailure == count.FailLocal && cannotRepay(op.Rule.Kind) && guarded
	})
	results := make([]count.Result, len(held.Ops))
	s.applyShare(o, held, results)
	if !count.Passed(held.Ops, results) {
		return errPastShare
	}
	err := ask()
	if err != nil || !count.Passed(call.Ops, out) {
		refund := refundOf(held, results)
		s.applyShare(o, refund, results[:len(refund.Ops)])
		return err
	}
	for i, place := range places {
		o.marks.Store(chargeID{s.keyOf(&held.Ops[i]), out[place].Charge.Mark}, results[i].Charge.Mark)
	}
	return nil
}
