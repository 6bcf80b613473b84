package check

import (
	"slices"
	"testing"

	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

func (i instance) mustSettle(receipt string, cost int64) (repeated bool) {
	i.t.Helper()
	repeated, err := i.settle(receipt, cost)
	if err != nil {
		i.t.Fatal(err)
	}
	return repeated
}

func TestSlotThatIsSettledInAnOutageIsFree(t *testing.T) {
	t.Parallel()
	f := &fleet{t: t, policy: oneSlot, redis: redistest.Start(t)}
	a := f.join()
	running, _ := a.check(1)
	f.redis.Kill()
	a.mustSettle(running, 1)
	for i, want := range []bool{true, false} {
		if receipt, _ := a.check(1); (receipt != "") != want {
			t.Errorf("request %d after the settlement was allowed: %v, want %v", i+1, !want, want)
		}
	}
}

func TestShareCountsAWaitingSettlementOnce(t *testing.T) {
	t.Parallel()
	f := &fleet{t: t, policy: tokens, redis: redistest.Start(t)}
	a := f.join()
	a.check(500)
	running, _ := a.check(300)
	f.redis.Kill()
	a.mustSettle(running, 200)
	a.wantLeft(1000 - 500 - 200)

	waiting := a.backlog.waiting[0]
	if err := a.enforcer.Settle(t.Context(), waiting.receipt.charges, waiting.outcome); err != nil { // as a drain does
		t.Fatal(err)
	}
	a.wantLeft(1000 - 500 - 200 - 1)
}

func TestLateSettlementsLeaveTheBacklogWhileRedisIsAway(t *testing.T) {
	t.Parallel()
	f := &fleet{t: t, policy: tokens, redis: redistest.Start(t)}
	a := f.join()
	running, _ := a.check(300)
	f.redis.Kill()
	a.mustSettle(running, 200)
	if a.waiting() != 1 {
		t.Fatal("the settlement does not wait")
	}
	f.elapsed.Add(int64(hold + lateWindow))
	testenv.Eventually(t, "nothing waits", func() bool { return a.waiting() == 0 })
}

func TestDeadPrimaryHoldsUpNoSettlementOnAnother(t *testing.T) {
	t.Parallel()
	f := &fleet{t: t, policy: tokens, cluster: redistest.StartCluster(t, redistest.Options{})}
	a, b := f.join(), f.join()

	earlier, _ := a.check(100)
	r, err := a.read(t.Context(), earlier)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := a.take(t.Context(), r.claim(hold)); err != nil { // as the earlier release claims it
		t.Fatal(err)
	}
	if !a.mustSettle(earlier, 0) {
		t.Error("the earlier release's claim was not seen")
	}

	others := slices.DeleteFunc(f.cluster.Nodes(), func(node *redistest.Server) bool {
		keys, _ := node.Do("KEYS", "*}spend:*").AsStrSlice()
		return len(keys) > 0
	})
	others[0].Kill()
	const requests = 30 // enough for some of the receipts' own keys to be on the dead primary
	for range requests {
		receipt, _ := a.check(10)
		if a.mustSettle(receipt, 1) || !b.mustSettle(receipt, 1) {
			t.Fatal("a receipt did not count exactly once")
		}
	}
	a.wantLeft(1000 - 100 - requests)
}
