package weir_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestWaitPacesConcurrentCallers(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		limit weir.Limit
		want  []time.Duration
	}{
		"bucket": {weir.TokenBucket(perMinute(60), 2), []time.Duration{0, 0, s, 2 * s, 3 * s}},
		"window": {weir.FixedWindow(weir.Per(2, s)), []time.Duration{0, 0, s, s, 2 * s}},
		"queue":  {weir.LeakyQueue(perMinute(60), 2*s), []time.Duration{0, s, 2 * s, 3 * s, 4 * s}},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryPath(t, func(t *testing.T, path weir.Option) {
				lim, start, passed := newLimiter(t, c.limit, path), time.Now(), make(chan time.Duration)
				for range c.want {
					go func() {
						if err := lim.Wait(t.Context(), "a"); err != nil {
							t.Error(err)
						}
						passed <- time.Since(start)
					}()
				}
				var got []time.Duration
				for range c.want {
					got = append(got, <-passed)
				}
				if !slices.Equal(got, c.want) {
					t.Errorf("passed at %v, want %v", got, c.want)
				}
			})
		})
	}
}

func wantWait(
	ctx context.Context, t *testing.T, lim *weir.Limiter, took time.Duration, want error, terms ...weir.Term,
) {
	t.Helper()
	start := time.Now()
	if err := lim.Wait(ctx, "a", terms...); !errors.Is(err, want) || time.Since(start) != took {
		t.Errorf("got %v after %v, want %v after %v", err, time.Since(start), want, took)
	}
}

func TestWaitGivesUpAtOnceWhenItCannotPass(t *testing.T) {
	onEveryPath(t, func(t *testing.T, path weir.Option) {
		lim := newLimiter(t, weir.TokenBucket(perMinute(1), 2), path)
		wantWait(t.Context(), t, lim, 0, weir.ErrNeverAllowed, weir.Cost(3))
		wantWait(t.Context(), t, lim, 0, weir.ErrNeverAllowed, weir.Using(weir.TokenBucket(perMinute(0), 0)))

		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		wantWait(ctx, t, lim, 0, nil, weir.Cost(2))
		wantWait(ctx, t, lim, 0, context.DeadlineExceeded, weir.Cost(2))
		wantWait(ctx, t, lim, time.Minute, nil)
	})
}

func TestACancelledWaitIsNotCharged(t *testing.T) {
	onEveryPath(t, func(t *testing.T, path weir.Option) {
		lim := newLimiter(t, weir.TokenBucket(perMinute(1), 1), path)
		allow(t, lim, "a")
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Second, cancel)
		wantWait(ctx, t, lim, 10*time.Second, context.Canceled)
		time.Sleep(50 * time.Second)
		wantWait(ctx, t, lim, 0, context.Canceled)
		wantLeft(t, lim, "a", 1)
	})
}

func TestAWaiterThatLeavesAQueueForfeitsItsTurn(t *testing.T) {
	onEveryPath(t, func(t *testing.T, path weir.Option) {
		lim := newLimiter(t, weir.LeakyQueue(perMinute(1), time.Hour), path)
		allow(t, lim, "a")
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Second, cancel)
		wantWait(ctx, t, lim, 10*time.Second, context.Canceled)
		wantWait(t.Context(), t, lim, 110*time.Second, nil)
	})
}
