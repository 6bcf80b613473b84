package redis

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/testkit/redistest"
)

// A count from before its region had peers has no tally. Any verb may be the first to find it so.
func TestEveryVerbWorksOnACountWithNoTally(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	verbs := map[string]count.Verb{
		"take": count.Take, "peek": count.Peek, "settle": count.Settle, "renew": count.Renew, "reset": count.Reset,
		"force": force, "restore": restore, "fill": fill, "raise": raise,
	}
	specs := slices.Concat(everyKind, []algo.Spec{
		{Kind: algo.Concurrency, Amount: 90}, {Kind: algo.Penalty, Amount: 1, Window: time.Hour},
	})
	w := newWorld(t, url, url)
	alone := w.open(0, 1)
	for _, spec := range specs {
		for name, verb := range verbs {
			if verb == count.Renew && spec.Kind != algo.Concurrency || verb >= fill && spec.Kind != algo.Quota {
				continue
			}
			t.Run(spec.Kind.String()+"/"+name, func(t *testing.T) {
				w.t = t
				// A store with no peers shows what the verb should leave.
				want := usedAfter(w, alone, alone, spec, verb, name+" alone")
				if got := usedAfter(w, alone, w.stores[0], spec, verb, name); got != want {
					t.Errorf("%d are used, want %d", got, want)
				}
			})
		}
	}
}

// usedAfter has one store begin a count and another apply verb to it, and returns the count.
func usedAfter(w *world, first, then *Store, spec algo.Spec, verb count.Verb, key string) int64 {
	w.t.Helper()
	op := w.op(spec)
	op.Key = key
	op.Lease = time.Minute.Microseconds()
	apply := func(s *Store, verb count.Verb) count.Result {
		text, err := s.runOnce(w.t.Context(), batchID{}, []step{{Op: op, verb: verb, now: w.now, endsCall: true}})
		w.must(err)
		out := make([]count.Result, 1)
		w.must(decode(text, count.Call{Verb: verb, Now: w.now, Ops: []count.Op{op}}, out))
		return out[0]
	}
	if spec.Kind == algo.Penalty {
		op.Charge.Mark = w.now + time.Hour.Microseconds()
		apply(first, force)
	} else {
		op.Cost = 5
		op.Charge = apply(first, count.Take).Charge
	}
	op.Cost = 1
	if verb >= restore {
		op.Lease = then.known.now() + time.Hour.Microseconds() // when what is put back expires
	}
	apply(then, verb)
	return apply(then, count.Peek).Used
}
