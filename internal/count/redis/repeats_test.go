package redis_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
)

func TestRunsOfEqualCallsAreAnsweredAsIfMadeOneByOne(t *testing.T) {
	srv := redistest.Start(t)
	s := connect(t, srv.URL())
	now := time.Now()
	clock := weir.WithClock(func() time.Time { return now })
	random := rand.New(rand.NewPCG(1, 2))
	for _, limit := range []weir.Limit{
		weir.TokenBucket(weir.Per(7, time.Minute), 20),
		weir.SlidingWindow(weir.Per(20, time.Minute)),
		weir.FixedWindow(weir.Per(20, time.Minute)),
		weir.AnchoredWindow(weir.Per(20, time.Minute)),
		weir.SlidingLog(weir.Per(20, time.Minute)),
		weir.Quota(20, weir.Day, time.UTC),
	} {
		shared := limiter(t, s, limit, clock)
		model, err := weir.New(limit, clock)
		if err != nil {
			t.Fatal(err)
		}
		for range 3 {
			now = now.Add(time.Duration(random.IntN(50_000)) * time.Millisecond)
			callers := pause(t, srv, s)
			// Two callers take the lanes, so that the rest share one batch, in order.
			callers.join(func() { _, _ = shared.Peek(t.Context(), "other") })
			callers.join(func() { _, _ = shared.Peek(t.Context(), "other") })
			for range 4 {
				key, cost := string(rune('a'+random.IntN(2))), weir.Cost([]int64{0, 1, 2, 3, 3, 21}[random.IntN(6)])
				for range 1 + random.IntN(8) {
					want := allow(t, model, key, cost)
					callers.join(func() {
						if got, err := shared.Allow(t.Context(), key, cost); err != nil || got != want {
							t.Errorf("%v: got %+v, %v, want %+v", limit, got, err, want)
						}
					})
				}
			}
			srv.Resume()
			callers.Wait()
		}
	}
}
