package main

import (
	"errors"
	"net/http/httptest"
	"sync"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
)

var inMemory = []contender{
	{"Weir", func(t *trial) decider { return weirDecider(t, newWeir(t)) }},
	{"x/time/rate", openTimeRate},
	{"go-limiter", openGoLimiter},
	{"throttled", openThrottled},
	{"ulule", func(t *trial) decider { return ululeDecider(t, ululememory.NewStore()) }},
	{"httprate", openHTTPRate},
}

var errDegraded = errors.New("a decision was made without Redis; is the machine busy?")

func tokenBucket(n numbers) weir.Limit { return weir.TokenBucket(weir.Per(1, n.refill), int64(n.size)) }

func newWeir(t *trial, options ...weir.Option) *weir.Limiter {
	return newLimiter(t, tokenBucket(t.limit), options...)
}

func newLimiter(t *trial, limit weir.Limit, options ...weir.Option) *weir.Limiter {
	lim, err := weir.New(limit, options...)
	t.check(err)
	return lim
}

func weirDecider(t *trial, lim *weir.Limiter) decider {
	return func(key string) (bool, error) {
		d, err := lim.Allow(t.ctx, key)
		if d.Degraded {
			return false, errDegraded
		}
		return d.Allowed, err
	}
}

func openTimeRate(t *trial) decider {
	var limiters sync.Map
	return func(key string) (bool, error) {
		lim, ok := limiters.Load(key)
		if !ok {
			lim, _ = limiters.LoadOrStore(key, rate.NewLimiter(rate.Every(t.limit.refill), t.limit.size))
		}
		return lim.(*rate.Limiter).Allow(), nil
	}
}

func openGoLimiter(t *trial) decider {
	store, err := memorystore.New(&memorystore.Config{Tokens: uint64(t.limit.size), Interval: t.limit.window})
	t.check(err)
	t.Cleanup(func() { _ = store.Close(t.ctx) })
	return func(key string) (bool, error) {
		_, _, _, allowed, err := store.Take(t.ctx, key)
		return allowed, err
	}
}

func openThrottled(t *trial) decider {
	store, err := memstore.NewCtx(0) // unbounded, which spares it its LRU list
	t.check(err)
	quota := throttled.RateQuota{MaxRate: throttled.PerDuration(1, t.limit.refill), MaxBurst: t.limit.size - 1}
	lim, err := throttled.NewGCRARateLimiterCtx(store, quota)
	t.check(err)
	lim.SetMaxCASAttemptsLimit(1 << 30) // by default it gives up on a contended key
	return func(key string) (bool, error) {
		limited, _, err := lim.RateLimitCtx(t.ctx, key, 1)
		return !limited, err
	}
}

func ululeDecider(t *trial, store ulule.Store) decider {
	lim := ulule.New(store, ulule.Rate{Limit: int64(t.limit.size), Period: t.limit.window})
	return func(key string) (bool, error) {
		state, err := lim.Get(t.ctx, key)
		return !state.Reached, err
	}
}

// httprate decides only for an HTTP request. With its headers turned off it writes to neither argument.
func openHTTPRate(t *trial) decider {
	lim := httprate.NewRateLimiter(t.limit.size, t.limit.window, httprate.WithResponseHeaders(httprate.ResponseHeaders{}))
	w, r := httptest.NewRecorder(), newRequest()
	return func(key string) (bool, error) { return !lim.OnLimit(w, r, key), nil }
}
