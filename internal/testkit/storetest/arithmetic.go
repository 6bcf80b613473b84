package storetest

import "github.com/weir/weir/internal/count/algo"

func arithmetic() timelines {
	all := timelines{
		"a bucket of one refuses until its token is back": {
			{0, take(bucket(1, 2*second, 1)), "allowed left=0 retry=0s reset=2s"},
			{1500 * ms, take(bucket(1, 2*second, 1)), "rate_limit_exceeded retry=500ms"},
			{2500 * ms, take(bucket(1, 2*second, 1)), "allowed"},
		},
		"a bucket allows at the first microsecond that it is full": {
			{0, take(bucket(3, second, 1)), "allowed reset=333.334ms"},
			{333_333 * µs, take(bucket(3, second, 1)), "refused retry=1µs"},
			{333_334 * µs, take(bucket(3, second, 1)), "allowed"},
		},
		"a bucket starts full and holds no more than its burst": {
			{0, take(bucket(1, second, 5)), "allowed size=5 left=4 reset=1s"},
			{hour, take(bucket(1, second, 5)).times(5), "allowed"},
			{hour, take(bucket(1, second, 5).costing(3)), "refused left=0 retry=3s"},
		},
		"a bucket is exact when a token takes under a millisecond": {
			{0, take(bucket(6000, second, 6000).costing(6000)), "allowed"},
			{166 * µs, take(bucket(6000, second, 6000)), "refused retry=1µs"},
			{167 * µs, take(bucket(6000, second, 6000)), "allowed"},
			{334 * µs, take(bucket(6000, second, 6000)), "allowed"},
			{500 * µs, take(bucket(6000, second, 6000)), "allowed left=0"},
			{second, take(bucket(6000, second, 6000).costing(5997)), "allowed left=0"},
			{second, take(bucket(6000, second, 6000)), "refused retry=167µs"},
		},
		"a bucket of a billion a month is exact": {
			{0, take(bucket(1e9, 30*day, 1e9).costing(1e9)), "allowed left=0 reset=720h0m0s"},
			{2591 * µs, take(bucket(1e9, 30*day, 1e9)), "refused retry=1µs"},
			{27*day - µs, peek(bucket(1e9, 30*day, 1e9)), "allowed left=899999999"},
			{27 * day, take(bucket(1e9, 30*day, 1e9)), "allowed left=899999999 reset=72h0m0.002592s"},
		},
		"a log counts requests of one microsecond apart": {
			{0, take(logged(2, minute)).times(2), "allowed"},
			{0, take(logged(2, minute)), "refused retry=1m0s"},
		},
		"a log waits for as many entries as the cost needs": {
			{0, take(logged(6, minute)), "allowed"},
			{10 * second, take(logged(6, minute).costing(2)), "allowed"},
			{20 * second, take(logged(6, minute).costing(3)), "allowed left=0"},
			{30 * second, take(logged(6, minute).costing(1)), "refused retry=30s"},
			{30 * second, take(logged(6, minute).costing(3)), "refused retry=40s"},
			{30 * second, take(logged(6, minute).costing(4)), "refused retry=50s"},
		},
		"a sliding window passes a caller who is slower than one a second": {
			{900 * ms, take(sliding(1, second)), "allowed left=0 reset=1s"},
			{2000 * ms, take(sliding(1, second)), "allowed"},
			{3100 * ms, take(sliding(1, second)), "allowed"},
			{4600 * ms, take(sliding(1, second)), "allowed"},
			{5600 * ms, take(sliding(1, second)), "allowed"},
			{6600*ms - µs, take(sliding(1, second)), "refused retry=1µs"},
		},
		"a sliding window of one a day asks for no more than a day": {
			{5 * hour, take(sliding(1, day)), "allowed"},
			{5 * hour, take(sliding(1, day)), "refused retry=24h0m0s"},
			{29 * hour, take(sliding(1, day)), "allowed"},
		},
		"a sliding window does not reopen at the boundary": {
			{59900 * ms, take(sliding(100, minute).costing(100)), "allowed"},
			{60 * second, take(sliding(100, minute)), "refused retry=59.9s"},
			{119900*ms - µs, take(sliding(100, minute)), "refused retry=1µs"},
			{119900 * ms, take(sliding(100, minute)), "allowed left=99"},
		},
		"a sliding window's group holds a 32nd of the amount, and leaves with its first charge": {
			{0, take(sliding(320, minute).costing(4)), "allowed reset=1m0s"},
			{1 * second, take(sliding(320, minute).costing(6)), "allowed reset=59s"},
			{1 * second, take(sliding(320, minute).costing(1)), "allowed reset=1m0s"},
			{2 * second, take(sliding(320, minute).costing(309)), "allowed left=0"},
			{2 * second, take(sliding(320, minute).costing(10)), "refused retry=58s"},
			{2 * second, take(sliding(320, minute).costing(11)), "refused retry=59s"},
			{2 * second, take(sliding(320, minute).costing(12)), "refused retry=1m0s"},
			{minute, peek(sliding(320, minute)), "allowed left=10"},
		},
		"a sliding window's group spans an eighth of the window": {
			{0, take(sliding(1000, 8*second)), "allowed"},
			{second, take(sliding(1000, 8*second)), "allowed reset=7s"},
			{second + µs, take(sliding(1000, 8*second)), "allowed reset=8s"},
			{8 * second, peek(sliding(1000, 8*second)), "left=999"},
		},
		"a sliding window of a trillion a month is exact": {
			{0, take(sliding(1e12, 30*day).costing(1e12 - 1)), "allowed left=1"},
			{day, take(sliding(1e12, 30*day)), "allowed left=0"},
			{30*day - µs, take(sliding(1e12, 30*day)), "refused retry=1µs"},
			{30 * day, peek(sliding(1e12, 30*day)), "allowed left=999999999999"},
		},
		"a fixed window is aligned to the epoch, not to the first request": {
			{59 * second, take(fixed(2, minute)).times(2), "allowed reset=1s"},
			{minute - µs, take(fixed(2, minute)), "refused retry=1µs"},
			{minute, take(fixed(2, minute)), "allowed left=1 reset=1m0s"},
		},
		"a leaky bucket spaces requests and saves no burst": {
			{0, take(leaky(10, second, 0)), "allowed size=1 delay=0s"},
			{40 * ms, take(leaky(10, second, 0)), "refused retry=60ms"},
			{hour, take(leaky(10, second, 0)), "allowed"},
			{hour, take(leaky(10, second, 0)), "refused retry=100ms"},
		},
		"a leaky bucket makes later requests wait out a cost": {
			{0, take(leaky(10, second, 0).costing(11)), "cost_exceeds_limit"},
			{0, take(leaky(10, second, 0).costing(5)), "allowed"},
			{0, take(leaky(10, second, 0)), "refused retry=500ms"},
		},
		"a leaky bucket delays up to its longest wait": {
			{0, take(leaky(1, second, 2500*ms)), "allowed size=3 left=2 delay=0s"},
			{0, take(leaky(1, second, 2500*ms)), "allowed left=1 delay=1s"},
			{0, take(leaky(1, second, 2500*ms)), "allowed left=0 delay=2s"},
			{0, take(leaky(1, second, 2500*ms)), "refused retry=500ms delay=0s"},
			{500 * ms, take(leaky(1, second, 2500*ms)), "allowed delay=2.5s"},
		},
		"a bucket earns nothing twice when the clock steps back": {
			{20 * second, take(bucket(1, second, 20).costing(20)), "allowed"},
			{30 * second, take(bucket(1, second, 20).costing(10)), "allowed left=0"},
			{20 * second, take(bucket(1, second, 20)), "refused retry=11s"},
			{30 * second, take(bucket(1, second, 20)), "refused retry=1s"},
			{31 * second, take(bucket(1, second, 20)), "allowed left=0"},
		},
		"a window does not open twice when the clock steps back": {
			{65 * second, take(fixed(1, minute), sliding(1, minute), logged(1, minute)), "allowed; allowed; allowed"},
			{55 * second, take(fixed(1, minute), sliding(1, minute), logged(1, minute)), "retry=1m5s; retry=1m10s; retry=1m10s"},
			{65 * second, take(fixed(1, minute), sliding(1, minute), logged(1, minute)), "retry=55s; retry=1m0s; retry=1m0s"},
		},
	}

	var spaced []row
	for at := 0 * second; at < 20*second; at += 2 * second {
		spaced = append(spaced, row{at, take(logged(10, minute)), "allowed"})
	}
	all["a log waits for its oldest entry, not for a whole window"] = append(spaced,
		row{20 * second, take(logged(10, minute)), "refused retry=40s"},
		row{minute - µs, take(logged(10, minute)), "refused retry=1µs"},
		row{minute, take(logged(10, minute)), "allowed left=0 reset=2s"},
	)

	for _, l := range everyKind(1) {
		all[l.Kind.String()+" of one allows one for each key"] = []row{
			{0, take(l), "allowed charged size=1 left=0"},
			{0, take(l), "refused uncharged left=0"},
			{0, take(l.by("another")), "allowed"},
		}
		all[l.Kind.String()+" never fits a cost above its capacity"] = []row{
			{0, take(l.costing(2)), "cost_exceeds_limit uncharged left=1 retry=0s"},
			{0, take(l.costing(1<<63 - 1)), "cost_exceeds_limit uncharged left=1 retry=0s"},
			{0, take(l), "allowed"},
		}
		all[l.Kind.String()+" counts nothing for a cost of 0"] = []row{
			{0, take(l.costing(0)).times(2), "allowed left=1 reset=0s"},
		}
	}
	for _, l := range everyKind(0) {
		all[l.Kind.String()+" of 0 blocks"] = []row{
			{0, take(l), "blocked uncharged size=0 left=0 retry=0s"},
			{0, take(l.costing(0)), "blocked"},
		}
	}
	return all
}

func quotas() timelines {
	monthly, weekly := quota(1, algo.Month, "UTC", 0), quota(1, algo.Week, "UTC", 0)
	newYork, santiago := quota(1, algo.Day, "America/New_York", 0), quota(1, algo.Day, "America/Santiago", 0)
	return timelines{
		"a month ends at midnight, and February may have a leap day": {
			{on("2024-01-31T23:59:59Z"), take(monthly), "allowed reset=1s"},
			{on("2024-02-01T00:00:00Z"), take(monthly), "allowed reset=696h0m0s"},
			{on("2024-02-29T00:00:00Z"), take(monthly), "quota_exceeded retry=24h0m0s"},
			{on("2025-02-01T00:00:00Z"), take(monthly), "allowed reset=672h0m0s"},
		},
		"a floor is written even by a free request, and ends with its period": {
			{0, take(quota(9, algo.Day, "UTC", 0).above(6).costing(0)), "allowed left=3"},
			{0, take(quota(9, algo.Day, "UTC", 0).above(2)), "allowed left=2"},
			{day, take(quota(9, algo.Day, "UTC", 0)), "allowed left=8"},
		},
		"a balance never starts afresh": {
			{0, take(quota(2, algo.Never, "UTC", 0).costing(2)), "allowed left=0 reset=0s"},
			{9000 * day, take(quota(2, algo.Never, "UTC", 0)), "credits_exhausted retry=0s"},
			{9000 * day, take(quota(3, algo.Never, "UTC", 0)), "allowed left=0"},
		},
		"a week starts on Monday": {
			{on("2024-01-07T23:00:00Z"), take(weekly), "allowed reset=1h0m0s"},
			{on("2024-01-08T00:00:00Z"), take(weekly), "allowed reset=168h0m0s"},
		},
		"daylight saving makes days of 23 and 25 hours": {
			{on("2024-03-10T00:00:00-05:00"), take(newYork), "allowed reset=23h0m0s"},
			{on("2024-11-03T00:00:00-04:00"), take(newYork), "allowed reset=25h0m0s"},
			{on("2024-11-03T23:30:00-05:00"), take(newYork), "refused retry=30m0s"},
		},
		"a day with no midnight starts when its date first shows": {
			{on("2024-09-07T23:30:00-04:00"), take(santiago), "allowed reset=30m0s"},
			{on("2024-09-08T01:00:00-03:00"), take(santiago), "allowed reset=23h0m0s"},
		},
		"a start day of 31 is the last day of a shorter month": {
			{on("2024-02-28T00:00:00Z"), take(quota(1, algo.Month, "UTC", 31)), "allowed reset=24h0m0s"},
			{on("2024-02-29T00:00:00Z"), take(quota(1, algo.Month, "UTC", 31)), "allowed reset=744h0m0s"},
		},
		"a caller's new billing day makes the next period long, and never short": {
			{on("2024-01-20T00:00:00Z"), take(billedOn(17)), "allowed reset=672h0m0s"},
			{on("2024-01-30T00:00:00Z"), take(billedOn(29)), "refused retry=432h0m0s"},
			{on("2024-02-17T00:00:00Z"), take(billedOn(29)).as("a"), "allowed reset=984h0m0s"},
			{on("2024-02-18T00:00:00Z"), settle("a", 0), ""},
			{on("2024-02-28T00:00:00Z"), take(billedOn(29)), "allowed reset=720h0m0s"},
			{on("2024-02-29T00:00:00Z"), take(billedOn(29)), "refused retry=696h0m0s"},
			{on("2024-03-29T00:00:00Z"), take(billedOn(29)), "allowed reset=744h0m0s"},
		},
		"a period that lacks only a few days is not made long": {
			{on("2024-01-20T00:00:00Z"), take(billedOn(17)), "allowed"},
			{on("2024-02-17T00:00:00Z"), take(billedOn(15)), "allowed reset=648h0m0s"},
		},
		"a period in use runs to its end when the start day changes": {
			{on("2024-01-10T00:00:00Z"), take(monthly), "allowed"},
			{on("2024-01-31T00:00:00Z"), take(quota(1, algo.Month, "UTC", 15)), "refused retry=24h0m0s"},
			{on("2024-02-01T00:00:00Z"), take(quota(1, algo.Month, "UTC", 15)), "allowed reset=336h0m0s"},
		},
	}
}
