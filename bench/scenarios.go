package main

import (
	"runtime"
	"slices"
	"time"
)

// scenario is one case: a load, the limiters that take it, and the rows that it adds to the table of ratios.
type scenario struct {
	name      string
	keys      int
	keySuffix string // follows each key, which is an IPv4 address
	callers   int
	refused   bool // every measured decision is a refusal
	// remote marks decisions that cross a socket. They are slow enough to time one by one, for p99.
	remote bool
	redis  bool // each measurement gets a new Redis server

	contenders []contender // Weir comes first
	against    string      // the peer in the ratios; if empty, the best one in each row
	rows       []row
}

// contender is one limiter. It is opened anew for each measurement.
type contender struct {
	name string
	open func(t *trial) decider
}

// decider decides one request. The scenario's callers share it.
type decider func(key string) (allowed bool, err error)

// numbers are a limit in the terms of both kinds of limiter: a bucket that holds
// size and gains one each refill, or a window that allows size.
type numbers struct {
	size           int
	refill, window time.Duration
}

var (
	// roomy refills so slowly that no key recovers, so no limiter can drop its state.
	// Size times refill is near the most that the peers' 64-bit nanoseconds hold.
	roomy = numbers{size: 500_000_000, refill: 10 * time.Second, window: time.Hour}
	// tight is used up by the first request.
	tight = numbers{size: 1, refill: time.Hour, window: time.Hour}
)

func scenarios() []scenario {
	return slices.Concat(memoryScenarios(), httpScenarios(), gateScenarios(), redisScenarios())
}

// withRefusals returns each scenario, followed by its twin in which every request is refused.
func withRefusals(allowed ...scenario) []scenario {
	var all []scenario
	for _, sc := range allowed {
		twin := sc
		twin.name, twin.refused, twin.rows = sc.name+", refused", true, []row{show(speed)}
		sc.name += ", allowed"
		all = append(all, sc, twin)
	}
	return all
}

func memoryScenarios() []scenario {
	memory := func(name string, keys, callers int, rows ...row) scenario {
		return scenario{name: "memory, " + name, keys: keys, callers: callers, contenders: inMemory, rows: rows}
	}
	cores := runtime.GOMAXPROCS(0)
	return withRefusals(
		memory("one key, one goroutine", 1, 1, faster(1.2), atMost(0, allocations)),
		memory("one key, all cores", 1, cores, show(speed)),
		memory("100,000 keys, one goroutine", 100_000, 1, faster(1.5), atMost(96, heapPerKey)),
		memory("100,000 keys, all cores", 100_000, cores, faster(1.5)),
	)
}

func httpScenarios() []scenario {
	return withRefusals(scenario{
		name: "httplimit, 10,000 addresses", keys: 10_000, keySuffix: ":50000", callers: 1,
		contenders: middlewares, rows: []row{show(speed), show(allocations)},
	})
}

func redisScenarios() []scenario {
	redis := func(name string, keys, callers int, rows ...row) scenario {
		return scenario{
			name: "Redis, " + name, keys: keys, callers: callers, remote: true, redis: true,
			contenders: onRedis, against: "redis_rate", rows: append(rows, show(p99)),
		}
	}
	three := redis("three limits, 64 callers", 10_000, 64, show(speed))
	three.contenders, three.against = threeLimits, ""
	return slices.Concat(
		[]scenario{
			redis("1 caller, 10,000 keys", 10_000, 1, faster(0.85)),
			redis("64 callers, 10,000 keys", 10_000, 64, faster(2), show(redisPerKey), show(redisCPU)),
			redis("512 callers, 10,000 keys", 10_000, 512, faster(3), show(redisCPU)),
		},
		withRefusals(redis("512 callers, one key", 1, 512, faster(10))),
		[]scenario{three},
	)
}
