package weir_test

import (
	"testing"
	"time"

	"github.com/weir/weir"
)

func acquire(t *testing.T, lim *weir.Limiter, key string, terms ...weir.Term) *weir.Permit {
	t.Helper()
	permit, err := lim.Acquire(t.Context(), key, terms...)
	if err != nil {
		t.Fatal(err)
	}
	return permit
}

func settle(t *testing.T, permit *weir.Permit, costs ...int64) {
	t.Helper()
	if err := permit.Settle(costs...); err != nil {
		t.Fatal(err)
	}
}

func TestASlotIsHeldUntilItIsReleased(t *testing.T) {
	onEveryPath(t, func(t *testing.T, path weir.Option) {
		lim := newLimiter(t, weir.Concurrency(1), path)
		first := acquire(t, lim, "a")
		time.Sleep(10 * time.Minute)
		refused := acquire(t, lim, "a")
		wantDecision(t, refused.Decision, weir.Decision{
			Reason: weir.ConcurrencyExceeded, Name: "default", Limit: 1, RetryAfter: time.Second, ResetAfter: time.Second,
		})
		refused.Release()
		wantLeft(t, lim, "a", 0)

		first.Release()
		wantLeft(t, lim, "a", 1)
		defer acquire(t, lim, "a").Release()
		first.Release()
		wantLeft(t, lim, "a", 0)
	})
}

func TestSettleCorrectsTheLimitsInOrder(t *testing.T) {
	onEveryPath(t, func(t *testing.T, path weir.Option) {
		lim := newLimiter(t, weir.TokenBucket(perMinute(100), 100), path)
		quota, log := weir.Quota(100, weir.Day, nil).Named("quota"), weir.SlidingLog(perMinute(100)).Named("log")
		slots := weir.Concurrency(1).Named("slots")
		permit := acquire(t, lim, "a",
			weir.Also(quota, "a", 10), weir.Cost(10), weir.Also(log, "a", 10), weir.Also(slots, "a", 1))
		settle(t, permit, 3, 40)
		settle(t, permit, 0, 0, 0)
		wantLeft(t, lim, "a", 97)
		wantLeft(t, lim, "a", 60, weir.Using(quota))
		wantLeft(t, lim, "a", 90, weir.Using(log))
		wantLeft(t, lim, "a", 1, weir.Using(slots))
	})
}

func TestAReleasedOrRefusedPermitSettlesNothing(t *testing.T) {
	onEveryPath(t, func(t *testing.T, path weir.Option) {
		lim := newLimiter(t, weir.FixedWindow(perMinute(10)), path)
		released, refused := acquire(t, lim, "a", weir.Cost(6)), acquire(t, lim, "a", weir.Cost(6))
		released.Release()
		settle(t, released, 0)
		settle(t, refused, 2)
		wantLeft(t, lim, "a", 4)
	})
}

func TestAWrongSettleKeepsTheChargeAndFreesTheSlot(t *testing.T) {
	lim, slots := newLimiter(t, weir.SlidingLog(weir.Per(10, time.Hour))), weir.Concurrency(1).Named("slots")
	permit := acquire(t, lim, "a", weir.Cost(6), weir.Also(slots, "a", 1))
	wantError(t, permit.Settle(-1), "final cost is -1")
	wantError(t, permit.Settle(1e12+1), "final cost is 1000000000001")
	wantError(t, permit.Settle(1, 1, 1), "3 costs")
	wantLeft(t, lim, "a", 4)
	wantLeft(t, lim, "a", 1, weir.Using(slots))
}
