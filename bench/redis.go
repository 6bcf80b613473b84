package main

import (
	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/weir/weir"
	"github.com/weir/weir/redisstore"
)

var onRedis = []contender{
	{"Weir", func(t *trial) decider { return weirDecider(t, newWeir(t, withRedis(t))) }},
	{"redis_rate", openRedisRate},
	{"ulule", openUluleOnRedis},
}

var threeLimits = []contender{
	{"Weir", openWeirThree},
	{"three redis_rate calls", openRedisRateThree},
}

func withRedis(t *trial) weir.Option {
	store, err := redisstore.Open(t.ctx, t.redis.URL())
	t.check(err)
	t.Cleanup(func() { store.Close() })
	return weir.WithStore(store)
}

// goRedis returns a client with a connection for each caller, so that none waits for the pool.
func goRedis(t *trial) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: t.redis.Addr(), PoolSize: t.callers})
	t.Cleanup(func() { client.Close() })
	// Dial them all now, and not while the clock runs.
	for range t.callers {
		conn := client.Conn()
		defer conn.Close()
		t.check(conn.Ping(t.ctx).Err())
	}
	return client
}

func openRedisRate(t *trial) decider {
	lim := redis_rate.NewLimiter(goRedis(t))
	limit := redis_rate.Limit{Rate: 1, Period: t.limit.refill, Burst: t.limit.size}
	return func(key string) (bool, error) {
		result, err := lim.Allow(t.ctx, key, limit)
		return err == nil && result.Allowed > 0, err
	}
}

func openUluleOnRedis(t *trial) decider {
	store, err := ululeredis.NewStore(goRedis(t))
	t.check(err)
	return ululeDecider(t, store)
}

func openWeirThree(t *trial) decider {
	lim := newWeir(t, withRedis(t))
	second, third := tokenBucket(t.limit).Named("b"), tokenBucket(t.limit).Named("c")
	return func(key string) (bool, error) {
		d, err := lim.Allow(t.ctx, key, weir.Also(second, key, 1), weir.Also(third, key, 1))
		if d.Degraded {
			return false, errDegraded
		}
		return d.Allowed, err
	}
}

func openRedisRateThree(t *trial) decider {
	decide := openRedisRate(t)
	return func(key string) (bool, error) {
		for _, limit := range [...]string{"", "b:", "c:"} {
			if allowed, err := decide(limit + key); !allowed {
				return false, err
			}
		}
		return true, nil
	}
}
