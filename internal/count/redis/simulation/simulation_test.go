// Package simulation holds counting across regions to its stated bounds. It has only tests.
//
// A [world] runs the real store and its scripts on a real Redis, with a clock that it sets. It carries the
// regions' batches itself, so a seed decides every delay, loss, partition and crash. Each [caller] is then
// judged by its promises, against an [exact] limiter that saw the same requests.
//
//	go test ./internal/count/redis/simulation -seeds 100     # many more runs
//	go test ./internal/count/redis/simulation -seed 37 -v    # one of them again, with its figures
package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 1, "how many seeds each test runs")
)

func eachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
	}
}

// start is when traffic begins. The regions have heard each other by then.
const start = time.Second

// threeRegions are 80 ms apart, there and back.
var threeRegions = network{regions: 3, delay: 40 * ms, jitter: 10 * ms}

// rates are the rates that can repay, at about 20 a second.
var rates = []limit{
	bucket(20, time.Second, 20), bucket(20, time.Second, 3), bucket(20, time.Second, 1),
	rate(algo.LeakyBucket, 20, time.Second), rate(algo.SlidingWindow, 20, time.Second),
	rate(algo.FixedWindow, 20, time.Second), rate(algo.AnchoredWindow, 20, time.Second),
}

func (l limit) String() string { return fmt.Sprintf("%v of %d", l.kind, l.atOnce()) }

func TestRatesWhileConnected(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, threeRegions)
		busy := span{start, start + 6*time.Second}
		for _, l := range rates {
			w.add("within "+l.String(), l, w.within(l, busy), neverRefused)
			w.add("hammered "+l.String(), l, w.everywhere(busy, 20), repays, admitsAtLeast(busy, 0.97))
		}
		w.add("all in one region", bucket(50, time.Second, 5), w.steady(busy, 1, 100), decidesExactly(span{}))
		w.add("moving load", bucket(1000, time.Second, 100), w.moving(span{start, 3 * time.Second}, 1250, 400*ms),
			repays, admitsAtLeast(always, 0.97))
		w.add("one burst in one region", bucket(100, time.Minute, 20), burst(start, 0, 20), neverRefused)
		w.add("a burst everywhere is repaid", bucket(10, time.Second, 20),
			merge(burst(start, 0, 30), burst(start, 1, 30), burst(start, 2, 30), w.everywhere(busy, 10)),
			repays, admits(always, 0.97, 1.05))
		w.add("a window's excess is repaid", rate(algo.FixedWindow, 5, 500*ms), w.everywhere(busy, 20),
			repays, admits(always, 0.97, 1.17)) // two windows' worth can still be owed, of twelve
		w.run(busy.to)
	})
}

// TestTheLongRun is long enough to show a rate that is a few percent too high.
func TestTheLongRun(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, threeRegions)
		busy := span{start, start + 20*time.Second}
		for _, l := range []limit{bucket(15, time.Second, 4), rate(algo.SlidingWindow, 15, time.Second)} {
			w.add(l.String(), l, w.everywhere(busy, 45), repays, admits(busy, 0.97, 1.05))
		}
		w.run(busy.to)
	})
}

func TestUnequalLinks(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, network{regions: 4, delay: 5 * ms, farther: 150 * ms, jitter: 40 * ms, repeats: 0.05})
		busy := span{start, start + 4*time.Second}
		for _, l := range rates {
			w.add("within "+l.String(), l, w.within(l, busy), neverRefused)
		}
		w.run(busy.to)
	})
}

func TestQuotasWhileConnected(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, threeRegions)
		busy := span{start, start + 4*time.Second}
		var staggered []request
		for i := range 9 {
			at := start + time.Duration(i)*70*ms + w.upTo(70*ms)
			staggered = merge(staggered, burst(at, i%3, 350-30*i))
		}
		w.add("staggered bursts", quota(1000), staggered, cannotOverspend, countsAgree, partsAgree)
		w.add("hammered", quota(100), w.everywhere(busy, 40), cannotOverspend, getsItAll, countsAgree, partsAgree)
		w.add("all in one region", quota(100), w.steady(busy, 2, 50), cannotOverspend, getsItAll, countsAgree)
		w.add("one at a time", quota(4), oneEach(busy, time.Second), neverRefused, countsAgree)
		w.add("far from its end", quota(10_000), w.anywhere(busy, 50), neverRefused, countsAgree)
		w.add("credits", credits(100), w.everywhere(busy, 30), cannotOverspend, getsItAll, countsAgree)
		w.add("a log", rate(algo.SlidingLog, 20, time.Second), w.everywhere(busy, 20), cannotOverspend)
		w.addQuotas(busy)
		w.addTallies(busy)

		w.addLockout(start, 2*time.Second, span{start, start + w.lag()}, busy)

		regional := w.add("regional", quota(10), w.everywhere(busy, 5), admits(always, 3, 3))
		regional.ops[0].Regional = true

		refill := merge(w.everywhere(span{start, 2 * time.Second}, 20), w.everywhere(span{3 * time.Second, busy.to}, 20))
		reset := w.add("reset", quota(10), refill, admits(always, 2, 2.4))
		w.at(2500*ms, func() { w.apply(1, count.Reset, reset.ops) })
		w.run(busy.to)
	})
}

func TestAPartition(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, seed uint64) {
		apart := span{2 * time.Second, 8 * time.Second}
		n := threeRegions
		n.cuts = []cut{{span: apart, side: []int{0}}}
		w := newWorld(t, seed, n)
		noticed := span{apart.from + time.Second, apart.to}
		healed := span{apart.to, apart.to + 5*time.Second}
		busy := span{start, healed.to}

		w.add("a quota", quota(1000), w.everywhere(span{1500 * ms, 10 * time.Second}, 80),
			cannotOverspend, getsItAll, countsAgree, partsAgree)
		w.add("a bucket", bucket(60, time.Second, 30), w.everywhere(busy, 50),
			sharesRate, eachSideGetsItsPart, admits(healed, 0.9, 1.1))
		for _, l := range rates[1:] {
			w.add(l.String(), l, w.everywhere(busy, 15),
				sharesRate, addsUpToTheRate(noticed), admitsAtLeast(noticed, 0.5), admitsAtLeast(healed, 0.9))
		}
		w.add("a log", rate(algo.SlidingLog, 20, time.Second), w.everywhere(busy, 10), cannotOverspend)
		w.add("a quiet caller", bucket(60, time.Second, 30), w.anywhere(busy, 5), neverRefused)
		w.addTallies(span{start, 9 * time.Second})
		w.addLockout(apart.from+100*ms, time.Hour, span{0, apart.to + 2*w.lag()}, busy)
		w.run(busy.to)
	})
}

func TestFaults(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, seed uint64) {
		busy := span{start, start + 4*time.Second}
		w := newWorld(t, seed, faultyNetwork(rand.New(rand.NewPCG(seed, 1)), 3+int(seed%4), busy))
		t.Logf("%+v", w.network)
		w.addQuotas(busy)
		w.addTallies(busy)
		w.add("a log", rate(algo.SlidingLog, 20, 2*time.Second), w.anywhere(busy, 30), cannotOverspend)
		for _, l := range rates {
			w.add(l.String(), l, w.anywhere(busy, 40), sharesRate)
		}
		w.run(busy.to)
	})
}

// TestManyRegions is short, since a run's cost grows with the square of its regions.
func TestManyRegions(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, seed uint64) {
		regions := 20 - int((seed+13)%14) // 20 for the first seed, and down to 7
		w := newWorld(t, seed, network{
			regions: regions, delay: 20 * ms, jitter: 10 * ms, loss: 0.02, repeats: 0.02,
			cuts:    []cut{{span: span{300 * ms, 700 * ms}, side: []int{0, 1, 2}}},
			crashes: []crash{{span{400 * ms, 600 * ms}, 3}},
		})
		busy := span{150 * ms, 800 * ms}
		w.add("a quota", quota(100), w.anywhere(busy, 500), cannotOverspend, countsAgree, partsAgree)
		w.add("credits", credits(300), w.estimated(w.anywhere(busy, 200), 5, 5), cannotOverspend, countsAgree)
		w.add("a bucket", bucket(20, time.Second, 5), w.anywhere(busy, 500), sharesRate)
		w.run(busy.to)
	})
}

// faultyNetwork has every fault, and all of them end within s.
func faultyNetwork(random *rand.Rand, regions int, s span) network {
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(d.Milliseconds())) * ms }
	sometime := func(longest time.Duration) span {
		from := s.from + upTo(s.length()-longest)
		return span{from, from + interval + upTo(longest-interval)}
	}
	n := network{
		regions: regions, delay: 5*ms + upTo(60*ms), farther: upTo(80 * ms), jitter: upTo(80 * ms), skew: upTo(20 * ms),
		loss: 0.2 * random.Float64(), repeats: 0.1 * random.Float64(),
	}
	for range 2 {
		n.cuts = append(n.cuts, cut{
			span: sometime(2500 * ms), side: random.Perm(regions)[:1+random.IntN(regions-1)],
			oneWay: random.IntN(3) == 0, holds: random.IntN(2) == 0,
		})
		n.crashes = append(n.crashes, crash{sometime(time.Second), random.IntN(regions)})
	}
	return n
}

// addQuotas adds callers who run out of what cannot be repaid.
func (w *world) addQuotas(s span) {
	w.add("a small quota", quota(60), w.anywhere(s, 50), cannotOverspend, countsAgree, partsAgree)
	w.add("refunded credits", credits(400), w.estimated(w.anywhere(s, 40), 10, 10), cannotOverspend, countsAgree)
	daily := limit{kind: algo.Quota, amount: 40, ends: s.from + 2*time.Second}
	w.add("a period that ends", daily, w.anywhere(s, 50), cannotOverspend, countsAgree)
}

// addTallies adds a caller of each algorithm whose costs are settled up and down, and never recover.
func (w *world) addTallies(s span) {
	const plenty = 100_000
	for _, l := range []limit{
		bucket(1, time.Hour, plenty), rate(algo.SlidingLog, plenty, time.Hour),
		rate(algo.FixedWindow, plenty, time.Hour), rate(algo.AnchoredWindow, plenty, time.Hour), quota(plenty),
	} {
		w.add("settled "+l.kind.String(), l, w.estimated(w.anywhere(s, 10), 10, 20), neverRefused, countsAgree)
	}
	// This one is small enough to be kept in many groups.
	sliding := rate(algo.SlidingWindow, 4000, time.Minute)
	w.add("settled sliding_window", sliding, w.estimated(w.anywhere(s, 10), 30, 35), neverRefused, countsAgree)
}

// addLockout adds a caller who is locked out in the first region, and then tries them all.
func (w *world) addLockout(at, lasts time.Duration, unknown, tries span) {
	l := bucket(100, time.Second, 10)
	l.lockout = lasts
	requests := merge(burst(at, 0, 11), w.anywhere(span{at + 200*ms, tries.to}, 8))
	w.add("locked out", l, requests, decidesExactly(unknown))
}
