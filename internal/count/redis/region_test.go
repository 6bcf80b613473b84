package redis

import (
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/redis/conn"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

// everyKind has a limit of 90 that hardly recovers while a test runs.
var everyKind = []algo.Spec{
	{Kind: algo.TokenBucket, Amount: 1, Window: 24 * time.Hour, Burst: 90},
	{Kind: algo.LeakyBucket, Amount: 1, Window: time.Hour, MaxWait: 89 * time.Hour},
	{Kind: algo.SlidingWindow, Amount: 90, Window: time.Hour},
	{Kind: algo.SlidingLog, Amount: 90, Window: time.Hour},
	{Kind: algo.FixedWindow, Amount: 90, Window: time.Hour},
	{Kind: algo.AnchoredWindow, Amount: 90, Window: time.Hour},
	{Kind: algo.Quota, Amount: 90, Calendar: algo.Calendar{Period: algo.Month}},
}

func forEveryKind(t *testing.T, test func(w *world, op count.Op)) {
	url := redistest.Start(t).URL()
	for _, spec := range everyKind {
		t.Run(spec.Kind.String(), func(t *testing.T) {
			w := threeRegions(t, url)
			test(w, w.op(spec))
		})
	}
}

func TestRegionsApplyAChargeOnce(t *testing.T) {
	t.Parallel()
	forEveryKind(t, func(w *world, op count.Op) {
		w.take(0, op, 2)
		first := w.batch(0, 1)
		w.take(0, op, 3)
		second := w.batch(0, 1)
		w.take(2, op, 7)
		for _, batch := range []*Batch{second, first, second} {
			w.receive(1, batch)
		}
		w.settle()
		w.receive(1, first)
		w.wantUsed(op, 12)
	})
}

func TestRegionsSendALostBatchAgain(t *testing.T) {
	t.Parallel()
	forEveryKind(t, func(w *world, op count.Op) {
		w.take(0, op, 2)
		w.batch(0, 1)
		w.stores[0] = w.open(0, 3) // and its sender has died
		w.pass(600 * time.Millisecond)
		w.wantUsed(op, 2)
	})
}

func TestRegionsShareSettlements(t *testing.T) {
	t.Parallel()
	forEveryKind(t, func(w *world, op count.Op) {
		w.take(1, op, 4)
		w.pass(100 * time.Millisecond)
		charged := w.take(0, op, 10)
		w.pass(100 * time.Millisecond)
		charged.Cost = 3
		w.apply(0, count.Settle, charged)
		w.settle()
		w.wantUsed(op, 7)

		charged = w.take(2, op, 1)
		charged.Cost = 6
		w.apply(2, count.Settle, charged)
		w.settle()
		w.wantUsed(op, 13)
	})
}

func TestResetReachesEveryRegion(t *testing.T) {
	t.Parallel()
	forEveryKind(t, func(w *world, op count.Op) {
		w.take(0, op, 5)
		w.take(1, op, 6)
		w.pass(100 * time.Millisecond)
		w.take(1, op, 2)
		before := w.batch(1, 2)
		w.apply(2, count.Reset, op)
		w.receive(2, before)
		w.pass(100 * time.Millisecond)
		w.wantUsed(op, 0)
		w.take(0, op, 3)
		w.take(2, op, 1)
		w.pass(100 * time.Millisecond)
		w.wantUsed(op, 4)
	})
}

func TestPartitionLosesNothingAndKeepsToShares(t *testing.T) {
	t.Parallel()
	forEveryKind(t, func(w *world, op count.Op) {
		w.take(0, op, 30)
		w.settle()
		w.now += 2 * second
		for region := range w.stores {
			if passed := w.spend(region, op); passed != 20 {
				w.t.Fatalf("%s admitted %d of the 60 that remained", nameOf(region), passed)
			}
			w.batch(region, (region+1)%3)
		}
		if health := w.stores[0].Health().Regions[0]; !health.Silent || health.Lag != 2*time.Second {
			w.t.Fatalf("got %+v", health)
		}
		w.pass(30 * time.Second)
		w.wantUsed(op, 90)
	})
}

func TestAddedRegionLearnsTheCounts(t *testing.T) {
	t.Parallel()
	forEveryKind(t, func(w *world, op count.Op) {
		w.take(0, op, 5)
		w.take(1, op, 6)
		w.settle()
		w.urls = append(w.urls, w.urls[0])
		w.stores = []*Store{w.open(0, 4), w.open(1, 4), w.open(2, 4), w.open(3, 4)}
		w.pass(300 * time.Millisecond)
		w.wantUsed(op, 11)
	})
}

func TestCountsFromBeforeRegionsCarryOver(t *testing.T) {
	t.Parallel()
	forEveryKind(t, func(w *world, op count.Op) {
		named := w.stores[0]
		w.stores[0] = w.open(0, 1)
		w.take(0, op, 60)
		w.stores[0] = named
		w.take(1, op, 1)
		w.settle()
		w.wantUsed(op, 61)
		w.take(0, op, 1)
	})
}

func TestRegionalCountsAreNotSent(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	regional := w.quota(9)
	regional.Regional = true
	slots := w.op(algo.Spec{Kind: algo.Concurrency, Amount: 9})
	slots.Lease = second
	for _, op := range []count.Op{regional, slots} {
		if passed := w.spend(0, op); passed != 9 || w.exchange() != 0 {
			t.Fatalf("%v: %d passed, or counts were sent", op.Rule.Kind, passed)
		}
	}
}

func TestQuotaKeepsToAShareUntilEveryPeerAcknowledges(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	credits := w.quota(1)
	credits.Rule = algo.Balance(90, 0)
	lockout := w.op(algo.Spec{Kind: algo.Penalty, Amount: 1, Window: time.Hour})
	lockout.Cost = 0
	if passed := w.spend(0, credits); passed != 30 {
		t.Fatalf("%d passed", passed)
	}
	w.settle(0, 1)
	if got := w.apply(0, count.Take, credits); got.Verdict != algo.RateExceeded || got.RetryAfter != second {
		t.Fatalf("got %+v, want a wait of a second", got)
	}
	if got := w.apply(0, count.Take, credits, lockout); got.Verdict != algo.Allowed {
		t.Fatalf("a refusal for the share began a lockout: %+v", got)
	}
	total := int64(30)
	for range 20 {
		w.pass(600 * time.Millisecond)
		total += w.spend(0, credits)
	}
	if got := w.apply(0, count.Take, credits); total != 90 || got.Verdict != algo.CreditsExhausted {
		t.Fatalf("%d passed, and then %+v", total, got)
	}
}

func TestPrefetchKeepsToTheShare(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.quota(1)
	op.Rule = algo.Balance(900, 0)
	op.Prefetch = time.Second
	if passed := w.spend(0, op); passed != 300 {
		t.Fatalf("%d passed", passed)
	}
	if got := w.apply(0, count.Take, op); got.Verdict != algo.RateExceeded {
		t.Fatalf("the refusal is remembered as %+v", got)
	}
}

func TestRunOfEqualCallsKeepsToTheShare(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	call := count.Call{Verb: count.Take, Now: w.now, Ops: []count.Op{w.quota(9)}}
	var steps []step
	for range 5 {
		steps = appendSteps(steps, call)
	}
	answer, err := w.stores[0].runBatch(t.Context(), steps)
	w.must(err)
	for i := range steps {
		out := make([]count.Result, 1)
		w.must(answer.results(i, call, out))
		if i < 3 && out[0].Verdict != algo.Allowed || i >= 3 && out[0].RetryAfter != second {
			t.Errorf("call %d got %+v", i, out[0])
		}
	}
}

func TestLockoutReachesEveryRegion(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	guard := w.op(algo.Spec{Kind: algo.FixedWindow, Amount: 1, Window: time.Second})
	lockout := w.op(algo.Spec{Kind: algo.Penalty, Amount: 1, Window: time.Hour})
	lockout.Cost = 0
	w.apply(0, count.Take, guard, lockout)
	w.apply(0, count.Take, guard, lockout)
	w.pass(time.Minute)
	if got := w.apply(1, count.Take, guard, lockout); got.RetryAfter != 59*60*second {
		t.Fatalf("got %+v", got)
	}
	w.apply(2, count.Reset, lockout)
	w.settle()
	w.wantUsed(lockout, 0)
}

func TestCallerWithinItsRateIsNeverRefused(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.op(algo.Spec{Kind: algo.TokenBucket, Amount: 10, Window: time.Second, Burst: 1})
	for i := range 20 {
		w.take(i%3, op, 1)
		w.pass(90 * time.Millisecond)
		w.now += 10 * ms
	}
}

func TestBurstInEveryRegionIsRepaid(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	for _, kind := range []algo.Kind{algo.TokenBucket, algo.SlidingWindow, algo.FixedWindow, algo.AnchoredWindow} {
		t.Run(kind.String(), func(t *testing.T) {
			w := threeRegions(t, url)
			op := w.op(algo.Spec{Kind: kind, Amount: 5, Window: time.Minute, Burst: 5})
			var passed int64
			for range 12 * 3 {
				for region := range w.stores {
					passed += w.spend(region, op)
				}
				w.settle()
				w.pass(20 * time.Second)
			}
			if passed < 12*5-5 || passed > 12*5+3*5 {
				t.Fatalf("%d passed in 12 minutes, at 5 a minute", passed)
			}
		})
	}
}

func TestChargeOfAnotherPeriodLandsThereOrNowhere(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.quota(90)
	turn := op.Rule.Calendar.End(w.now)
	w.now = turn - 100*ms
	w.take(0, op, 5)
	w.take(1, op, 1)
	late := w.batch(0, 2)
	w.now = turn + 100*ms // where a's clock is ahead
	w.take(0, op, 7)
	early := w.batch(0, 1)
	w.receive(2, late)
	w.now = turn - 50*ms
	w.receive(1, early)
	if used := w.apply(1, count.Peek, op).Used; used > 6 {
		t.Fatalf("the old period counts %d", used)
	}
	w.pass(2 * time.Second)
	w.wantUsed(op, 7)
}

func TestCreditsSpentBeforeAnExpiryCountOnce(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.quota(1)
	op.Rule = algo.Balance(300, 0)
	w.take(0, op, 10)
	op.Rule = algo.Balance(300, 100)
	w.take(1, op, 4)
	w.settle()
	w.wantUsed(op, 104)
}

func TestDrainedRegionsShareGoesToTheOthers(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.quota(90)
	w.pass(2*time.Second, 0, 1)
	total := w.spend(0, op)
	w.must(w.stores[1].Drain(t.Context(), "c", true))
	for range 10 {
		w.pass(300*time.Millisecond, 0, 1)
		total += w.spend(0, op)
	}
	if health := w.stores[0].Health().Regions[1]; total != 90 || !health.Drained || health.Waiting != 1 {
		t.Fatalf("%d passed, with %+v", total, health)
	}
	w.must(w.stores[0].Drain(t.Context(), "c", false))
	w.pass(24 * time.Hour)
	w.wantUsed(op, 90)
	if w.stores[1].Health().Regions[1].Drained {
		t.Fatal("b has not heard that the drain has ended")
	}
}

func TestRegionThatLosesItsDataGetsItBackOnce(t *testing.T) {
	t.Parallel()
	for _, putBack := range []string{"never", "first", "last"} {
		t.Run("its instance puts it back "+putBack, func(t *testing.T) {
			losing := redistest.Start(t)
			others := redistest.Start(t).URL()
			w := newWorld(t, losing.URL(), others, others)
			op := w.quota(900)
			for region := range w.stores {
				w.take(region, op, 10<<region)
			}
			w.pass(300 * time.Millisecond)
			w.wantUsed(op, 70)
			restorations := w.stores[0].known.restorationsSince(0, false)
			w.must(w.stores[0].Close())
			w.must(losing.Do("FLUSHALL").Error())
			w.stores[0] = w.open(0, 3)
			restore := func(when string) {
				if when == putBack {
					w.must(w.stores[0].putBack(t.Context(), w.stores[0].home, restorations))
				}
			}
			w.now += 300 * ms
			w.batch(0, 1)
			restore("first")
			w.take(1, op, 1)
			w.pass(300 * time.Millisecond)
			restore("last")
			w.take(0, op, 2)
			w.pass(300 * time.Millisecond)
			w.wantUsed(op, 73)
			parts, err := w.stores[2].Parts(t.Context(), w.now, []count.Op{op})
			if want := map[string]int64{"a": 12, "b": 21, "c": 40}; err != nil || !maps.Equal(parts[0], want) {
				t.Fatalf("got %v, %v, want %v", parts, err, want)
			}
		})
	}
}

func TestRebuildFromASharedRecordCountsNothingTwice(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.quota(900)
	w.take(0, op, 10)
	w.pass(100*time.Millisecond, 0, 1)
	s := w.stores[2]
	w.batch(2, 0)
	now := time.UnixMicro(w.now)
	key, recorded := s.standingOf(&Recorded{
		Op: op, Used: 10, Size: 900, LastUse: now, Now: now, Ends: time.UnixMicro(op.Rule.Calendar.End(w.now)),
	})
	w.must(s.putBack(t.Context(), s.home, []write{recorded.recordedWrite(key, raise)}))
	w.take(2, op, 1)
	w.pass(600 * time.Millisecond)
	w.wantUsed(op, 11)
}

func TestOutageSpendsOnlyTheRegionsShareAndSendsIt(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)

	w := threeRegions(t, server.URL())
	op := w.quota(90)
	s := w.stores[0]
	outage := s.outageOf(s.home)
	out := make([]count.Result, 1)
	for range 50 {
		s.decideAlone(s.home, outage, count.Call{Verb: count.Take, Now: w.now, Ops: []count.Op{op}}, out)
	}
	testenv.Eventually(t, "it is written", func() bool { return !s.Health().CatchingUp && s.Health().Owed == 0 })
	w.settle()
	w.wantUsed(op, 30)
}

func TestTrafficGrowsWithKeysAndNotWithRequests(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.op(everyKind[0])
	var sizes []int
	for _, requests := range []int{1, 40} {
		for i := range 5 * requests {
			op.Key = strconv.Itoa(i % 5)
			w.take(0, op, 1)
		}
		batch := w.batch(0, 1)
		sizes = append(sizes, batch.Counts, batch.Bytes)
		w.receive(1, batch)
		w.settle()
	}
	if sizes[0] != 5 || sizes[2] != 5 || sizes[1] != sizes[3] {
		t.Fatalf("got counts and bytes of %v", sizes)
	}
	w.now += 100 * ms
	if batch := w.batch(0, 1); batch != nil {
		t.Fatalf("an idle link has %+v", batch)
	}
}

func TestExpiredTalliesAreDropped(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	w := threeRegions(t, server.URL())
	op := w.quota(90)
	w.take(0, op, 1)
	w.batch(0, 1)
	keys := tallyKeys(w.stores[0].prefix, noSlot, "b", "c")
	w.must(server.Do("ZADD", keys[2], "1", w.stores[0].keyOf(&op)).Error())
	w.batch(0, 1)
	if left, err := server.Do(append([]string{"EXISTS"}, keys...)...).AsInt64(); left != 0 || err != nil {
		t.Fatalf("%d keys are left: %v", left, err)
	}
}

func TestClusterFindsWhatADeadInstanceNeverAnnounced(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redistest.StartSharded(t).URL(), redistest.Start(t).URL())
	op := w.quota(90)
	op.Key = conn.Tag(2 * sweptSlots)
	w.take(0, op, 5)
	w.stores[0] = w.open(0, 2)
	w.exchange()
	w.settle()
	w.wantUsed(op, 5)
}

func TestClustersNextSenderFindsWhatWasLeft(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redistest.StartSharded(t).URL(), redistest.Start(t).URL())
	op := w.quota(90)
	op.Key = conn.Tag(conn.Slots - 1)
	w.take(0, op, 5)
	w.batch(0, 1)
	w.stores[0] = w.open(0, 2)
	w.pass(600 * time.Millisecond)
	w.wantUsed(op, 5)
}

func TestClusterTellsAnAddedRegionEverything(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redistest.StartSharded(t).URL(), redistest.Start(t).URL())
	op := w.quota(90)
	w.take(0, op, 5)
	w.settle()
	w.urls = append(w.urls, w.urls[1])
	w.stores = []*Store{w.open(0, 3), w.open(1, 3), w.open(2, 3)}
	w.pass(300 * time.Millisecond)
	for range conn.Slots / retoldSlots {
		w.receive(2, w.batch(0, 2))
	}
	w.wantUsed(op, 5)
}

// The regions run on their own timers here, and the first has two instances.
func TestRegionsOnEveryKindOfRedis(t *testing.T) {
	t.Parallel()
	urls := []string{
		redistest.StartCluster(t, redistest.Options{}).URL(), redistest.Start(t).URL(), redistest.StartSharded(t).URL(),
	}
	var stores []*Store
	for _, region := range []int{0, 0, 1, 2} {
		c := Config{
			Timeout: testenv.Patience, Prefix: DefaultPrefix, Region: nameOf(region), Logger: slog.New(slog.DiscardHandler),
		}
		for peer, url := range urls {
			if peer != region {
				c.Peers = append(c.Peers, Peer{nameOf(peer), url})
			}
		}
		s, err := Open(t.Context(), urls[region], c)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = s.Close() })
		stores = append(stores, s)
	}
	w := &world{t: t, stores: stores, now: count.OwnClock}
	ops := make([]count.Op, 20)
	for i := range ops {
		ops[i] = w.quota(1)
		ops[i].Rule = algo.Balance(900, 0)
		ops[i].Key = strconv.Itoa(i)
	}
	for round := range int64(2) {
		for instance := range w.stores {
			for _, op := range ops {
				w.take(instance, op, 1)
			}
		}
		testenv.Eventually(t, "every region has every charge", func() bool {
			for instance, s := range w.stores {
				wrong := func(op count.Op) bool { return w.apply(instance, count.Peek, op).Used != 4+3*round }
				behind := func(r count.RegionHealth) bool { return r.Silent || r.Waiting > 0 }
				if slices.ContainsFunc(ops, wrong) || slices.ContainsFunc(s.Health().Regions, behind) {
					return false
				}
			}
			return true
		})
		_ = w.stores[0].Close() // it was the sender, so the other takes over
		w.stores = w.stores[1:]
	}
}

func TestACountOutlivesItsPeriodIfTheCalendarMayChange(t *testing.T) {
	srv := redistest.Start(t)
	w := threeRegions(t, srv.URL())
	op := w.quota(90)
	op.Rule = new(*op.Rule)
	op.Rule.Calendar.MayChange = true
	w.apply(0, count.Take, op)
	least := w.apply(1, count.Take, op).Reset + op.Rule.Calendar.Shortest() - time.Minute.Microseconds()
	kept := func() (n int) {
		keys, _ := srv.Do("KEYS", "*").AsStrSlice()
		for _, key := range keys {
			if millis, _ := srv.Do("PTTL", key).AsInt64(); millis*1000 > least {
				n++
			}
		}
		return n
	}
	before := kept()
	w.settle(0, 1, 2)
	if after := kept(); before < 2 || after != before {
		t.Errorf("%d keys outlived the period, and %d after the peers' charges came", before, after)
	}
}
