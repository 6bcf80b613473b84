package memory

import (
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
)

func TestAFloodEvictsNoQuotaOrLockoutOfAnotherLimit(t *testing.T) {
	const maxKeys = 1000
	for _, kind := range append(rateKinds, algo.Penalty) {
		s := New(maxKeys)
		monthly := newLimit(t, s, algo.Quota, 100_000, 0)
		monthly.take("tenant", 4000)
		lockouts := newLimit(t, s, algo.Penalty, 1, time.Hour)
		lockouts.lockOut("guesser")

		// Each address uses its whole limit and is refused, which makes it as hard to evict as it can be.
		perAddress := newLimit(t, s, kind, 1, time.Hour)
		for i := range 5 * maxKeys {
			if address := strconv.Itoa(i); kind == algo.Penalty {
				perAddress.lockOut(address)
			} else if !perAddress.allows(address) || perAddress.allows(address) {
				t.Fatalf("%v: address %d is not limited to 1", kind, i)
			}
		}
		if used := monthly.apply(count.Peek, "tenant", 1).Used; used != 4000 {
			t.Errorf("after a flood of %v keys, %d of the quota is used, want 4000", kind, used)
		}
		if kind != algo.Penalty && !lockouts.remembers("guesser") {
			t.Errorf("a flood of %v keys lifted a lockout", kind)
		}
		if keys := s.Health().Keys; keys > maxKeys+3 {
			t.Errorf("%d keys are kept after a flood of %v keys, with a cap of %d", keys, kind, maxKeys)
		}
	}
}

// lockOut trips l, a penalty, behind a bucket that is empty.
func (l *limit) lockOut(key string) {
	rule := &algo.Rule{Kind: algo.TokenBucket, Amount: 1, Window: time.Hour.Microseconds(), Size: 1}
	ops := []count.Op{{Space: count.NewSpace("guard", rule, ""), Rule: rule, Cost: 1}, l.op}
	ops[1].Key = key
	l.Do(count.Call{Verb: count.Take, Ops: ops[:1]}, make([]count.Result, 1))
	l.Do(count.Call{Verb: count.Take, Ops: ops}, make([]count.Result, 2))
}
