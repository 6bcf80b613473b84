package main

import (
	"slices"

	"github.com/weir/weir"
)

// The other cases use a token bucket. These set each other algorithm beside the peers that have it:
// GCRA, in throttled and redis_rate, is a leaky bucket that refuses. No peer has a sliding log.
func algorithmScenarios() []scenario {
	fixed := func(n numbers) weir.Limit { return weir.FixedWindow(weir.Per(int64(n.size), n.window)) }
	sliding := func(n numbers) weir.Limit { return weir.SlidingWindow(weir.Per(int64(n.size), n.window)) }
	// A leaky bucket admits one request at a time, so only its refusals can be measured at full speed.
	leaky := func(n numbers) weir.Limit { return weir.LeakyBucket(weir.Per(1, n.refill)) }
	refusing := func(sc scenario) scenario {
		sc.refused, sc.limit = true, tight
		return sc
	}
	return []scenario{
		algorithmInMemory("sliding window", sliding, "httprate"),
		algorithmInMemory("fixed window", fixed, "go-limiter", "ulule"),
		refusing(algorithmInMemory("leaky bucket, refused", leaky, "throttled")),
		algorithmOnRedis("sliding window", sliding, "redis_rate"),
		algorithmOnRedis("fixed window", fixed, "ulule"),
		refusing(algorithmOnRedis("leaky bucket, refused", leaky, "redis_rate")),
	}
}

func algorithmInMemory(name string, limit func(numbers) weir.Limit, peers ...string) scenario {
	open := func(t *trial) decider { return weirDecider(t, newLimiter(t, limit(t.limit))) }
	return scenario{
		name: name + ", in memory, 100,000 keys", keys: 100_000, callers: 1,
		contenders: beside(open, inMemory, peers), rows: []row{show(speed)},
	}
}

func algorithmOnRedis(name string, limit func(numbers) weir.Limit, peers ...string) scenario {
	open := func(t *trial) decider { return weirDecider(t, newLimiter(t, limit(t.limit), withRedis(t))) }
	return onRedisWith(name+", on Redis, 64 callers", 10_000, 64, beside(open, onRedis, peers), show(speed))
}

func beside(openWeir func(*trial) decider, all []contender, peers []string) []contender {
	chosen := slices.DeleteFunc(slices.Clone(all), func(c contender) bool { return !slices.Contains(peers, c.name) })
	return append([]contender{{"Weir", openWeir}}, chosen...)
}
