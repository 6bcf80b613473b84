package redis_test

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/redisstore"
)

// These tests are of what package gate's cannot reach: Clusters, newcomers, and users with fewer rights.

func monthly(n int64) weir.Limit {
	zone, _ := time.LoadLocation(testenv.NoonZone())
	return weir.Quota(n, weir.Month, zone).Named("monthly")
}

func passes(t *testing.T, lim *weir.Limiter, key string, n int) (allowed int) {
	t.Helper()
	for range n {
		if allow(t, lim, key).Allowed {
			allowed++
		}
	}
	return allowed
}

func TestIdleInstanceNoticesAnOutage(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t)
	s := connect(t, srv.URL(), redisstore.WithTimeout(100*time.Millisecond))
	srv.Pause()
	testenv.Eventually(t, "the outage is noticed", func() bool { return !s.Stats().Available })
	srv.Resume()
	caughtUp(t, s)
}

func TestInstancesAreCountedAndANewcomerIsTold(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t)
	first := connect(t, srv.URL())
	passes(t, limiter(t, first, monthly(5)), "k", 5)
	connect(t, srv.URL(), redisstore.WithPrefix("other:"))
	connect(t, srv.URL()+"/1")

	late := connect(t, srv.URL())
	testenv.Eventually(t, "the newcomer is told", func() bool {
		return late.Counts().Health().Keys == 1 && first.Stats().Instances == 2 && late.Stats().Instances == 2
	})
	_ = first.Close()
	testenv.Eventually(t, "it is alone", func() bool { return late.Stats().Instances == 1 })
	srv.Kill()
	if got := passes(t, limiter(t, late, monthly(5)), "k", 5); got != 0 {
		t.Errorf("%d passed of a quota that was spent before the instance started", got)
	}
}

func TestUserOfTheEarlierACLStillSharesAndCounts(t *testing.T) {
	srv := redistest.Start(t)
	grantDocumented(t, []*redistest.Server{srv}, leastACL)
	srv.Do("ACL", "SETUSER", "weir", "-publish", "-subscribe", "-unsubscribe", "resetchannels")
	var log testenv.Buffer
	brief := redisstore.WithTimeout(500 * time.Millisecond)
	a := connect(t, asWeir(srv.URL()), brief, redisstore.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	b := connect(t, asWeir(srv.URL()), brief)
	testenv.Eventually(t, "they count each other", func() bool { return a.Stats().Instances == 2 })
	lim := limiter(t, a, monthly(20))
	passes(t, lim, "k", 10)

	srv.Pause()
	if got := passes(t, lim, "k", 10); got != 5 {
		t.Errorf("%d passed, want half of the 10 that remained", got)
	}
	srv.Resume()
	caughtUp(t, a, b)
	left := remaining(t, limiter(t, b, monthly(20)), "k")
	if left != 5 || strings.Count(log.String(), "allow PUBLISH") != 1 {
		t.Errorf("%d are left, and the log has:\n%s", left, &log)
	}
}

func TestClusterNodeIsPaidWhatItIsOwed(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, redistest.Options{})
	s := connect(t, cluster.URL(), redisstore.WithTimeout(500*time.Millisecond))
	lim, node := limiter(t, s, monthly(10)), cluster.Nodes()[1]
	var keys []string
	for i := range 40 {
		keys = append(keys, keyOnNode(cluster, i%3, "owed"+strconv.Itoa(i)+"-"))
		passes(t, lim, keys[i], 4)
	}

	node.Pause()
	for _, key := range keys {
		passes(t, lim, key, 3)
	}
	node.Resume()
	caughtUp(t, s)
	node.Do("FLUSHALL")
	for _, key := range keys {
		if left := remaining(t, lim, key); left != 3 {
			t.Errorf("%s has %d left, want 3", key, left)
		}
	}
}

func TestBucketIsNotChargedWhatItEarnedBackInTheOutage(t *testing.T) {
	srv, now := redistest.Start(t), time.Unix(2e9, 0)
	s := connect(t, srv.URL())
	lim := limiter(t, s, weir.TokenBucket(weir.Per(1, time.Minute), 10), weir.WithClock(func() time.Time { return now }))
	srv.Kill()
	for range 100 {
		now = now.Add(time.Minute)
		passes(t, lim, "k", 1)
	}
	passes(t, lim, "k", 3)
	srv.Restart()
	caughtUp(t, s)
	if left := remaining(t, lim, "k"); left != 6 {
		t.Errorf("%d are left, want 6", left)
	}
}

func TestAnchoredWindowKeepsItsEndThroughAnOutage(t *testing.T) {
	srv := redistest.Start(t)
	now := time.Unix(2e9, 0)
	clock := weir.WithClock(func() time.Time { return now })
	hourly := weir.AnchoredWindow(weir.Per(20, time.Hour))
	a, b := pair(t, srv.URL())
	first := limiter(t, a, hourly, clock)
	second := limiter(t, b, hourly, clock)
	passes(t, first, "before", 10)

	srv.Pause()
	now = now.Add(10 * time.Minute)
	if got := passes(t, first, "before", 10); got != 5 {
		t.Errorf("%d passed, want half of the 10 that remained", got)
	}
	if d := allow(t, first, "before"); d.RetryAfter != 50*time.Minute {
		t.Errorf("in the outage, the wait is %v, want 50m", d.RetryAfter)
	}
	passes(t, first, "during", 2)
	now = now.Add(10 * time.Minute)
	passes(t, second, "during", 3)
	srv.Resume()
	caughtUp(t, a, b)

	for key, want := range map[string]string{"before": "4 40m0s", "during": "14 50m0s"} {
		if d := allow(t, second, key); fmt.Sprint(d.Remaining, d.ResetAfter) != want {
			t.Errorf("a window that opened %s the outage has %d left for %v, want %s", key, d.Remaining, d.ResetAfter, want)
		}
	}
}

// pair returns two instances that know of each other.
func pair(t *testing.T, url string) (a, b *redisstore.Store) {
	t.Helper()
	brief := redisstore.WithTimeout(500 * time.Millisecond)
	a = connect(t, url, brief)
	b = connect(t, url, brief)
	testenv.Eventually(t, "they count each other", func() bool {
		return a.Stats().Instances == 2 && b.Stats().Instances == 2
	})
	return a, b
}

// catchingUp returns an instance that has Redis back, and waits for another that stopped in the outage.
func catchingUp(t *testing.T, srv *redistest.Server) *redisstore.Store {
	t.Helper()
	s, other := pair(t, srv.URL())
	srv.Do("CONFIG", "SET", "maxmemory", "1")
	testenv.Eventually(t, "both notice", func() bool { return !s.Stats().Available && !other.Stats().Available })
	_ = other.Close()
	srv.Do("CONFIG", "SET", "maxmemory", "0")
	testenv.Eventually(t, "Redis is back", func() bool { return s.Stats().Available })
	return s
}

func TestRefundReachesTheShareWhileTheFleetCatchesUp(t *testing.T) {
	t.Parallel()
	s := catchingUp(t, redistest.Start(t))
	rate := weir.Per(5, time.Hour)
	for _, limit := range []weir.Limit{monthly(5), weir.SlidingLog(rate), weir.SlidingWindow(rate)} {
		lim := limiter(t, s, limit)
		for i := range 10 {
			permit, err := lim.Acquire(t.Context(), "k")
			if err != nil || !permit.Allowed {
				t.Fatalf("request %d got %+v, %v, though all before it were refunded", i, permit, err)
			}
			if err := permit.Settle(0); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestWhatIsWrittenAfterAnOutageIsToldToAll(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t)
	var fleet []*redisstore.Store
	for range 4 {
		fleet = append(fleet, connect(t, srv.URL()))
	}
	srv.Do("CONFIG", "SET", "maxmemory", "1")
	testenv.Eventually(t, "nobody listens", func() bool {
		channels, _ := srv.Do("PUBSUB", "CHANNELS").AsStrSlice()
		return len(channels) == 0
	})
	for i, s := range fleet {
		passes(t, limiter(t, s, monthly(10)), strconv.Itoa(i), 1)
	}
	srv.Do("CONFIG", "SET", "maxmemory", "0")
	caughtUp(t, fleet...)
	for _, s := range fleet {
		testenv.Eventually(t, "each is told", func() bool { return s.Counts().Health().Keys >= len(fleet) })
	}
}

func TestWaitForWritesFollowsTheWaitForRestorations(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t)
	s, other := pair(t, srv.URL())
	srv.Kill()
	testenv.Eventually(t, "both notice", func() bool { return !s.Stats().Available && !other.Stats().Available })
	_ = other.Close()
	srv.Restart()
	testenv.Eventually(t, "Redis is back", func() bool { return s.Stats().Available })
	beats := timesRun(t, srv, "zrange")
	testenv.Eventually(t, "several heartbeats", func() bool { return timesRun(t, srv, "zrange") > beats+3 })
	if !s.Counts().Health().CatchingUp {
		t.Error("it gave the others no time to write what they served")
	}
	caughtUp(t, s)
}

func TestWriteThatRedisRefusesDoesNotProlongTheOutage(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t)
	srv.Do("ACL", "SETUSER", "weir", "on", ">secret", "+@all", "~*", "&*")
	var log testenv.Buffer
	s := connect(t, "redis://weir:secret@"+srv.Addr(), redisstore.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	srv.Do("ACL", "SETUSER", "weir", "resetkeys", "~weir:fleet:*", "~weir:1{probe}*")
	passes(t, limiter(t, s, monthly(10)), "k", 1)
	testenv.Eventually(t, "the outage ends", func() bool { return !s.Counts().Health().CatchingUp })
	if strings.Count(log.String(), "refuses some of what is owed") != 1 {
		t.Errorf("the log has:\n%s", &log)
	}
	srv.Do("ACL", "SETUSER", "weir", "~*")
	caughtUp(t, s)
	if left := remaining(t, limiter(t, s, monthly(10)), "k"); left != 9 {
		t.Errorf("%d are left, want 9", left)
	}
}

func TestKeyThatHoldsSomethingElseIsStillLimited(t *testing.T) {
	srv := redistest.Start(t)
	s := connect(t, srv.URL())
	lim := limiter(t, s, weir.TokenBucket(weir.Per(1, time.Minute), 10))
	passes(t, lim, "k", 1)
	srv.Do("SET", keysLike(t, srv, "weir:1{k}*")[0], "not a counter")
	served := 1
	for range 20 {
		served += passes(t, lim, "k", 1)
		caughtUp(t, s)
	}
	if served != 10 {
		t.Errorf("%d were served of 10", served)
	}
	// One for the heartbeats, one for the batches, and one for all that was written late.
	if records := keysLike(t, srv, "weir:fleet:*"); len(records) > 3 {
		t.Errorf("Redis keeps %v", records)
	}
}

func TestOpenBucketIsNotChargedForAWholeOutage(t *testing.T) {
	srv := redistest.Start(t)
	s := connect(t, srv.URL())
	lim := limiter(t, s, weir.TokenBucket(weir.Per(1, time.Hour), 10), weir.WithFailureMode(weir.FailOpen))
	srv.Kill()
	passes(t, lim, "k", 1000)
	srv.Restart()
	caughtUp(t, s)
	// Each write charges at most ten, and one may have been sealed before the outage was noticed.
	if d := allow(t, lim, "k"); d.Allowed || d.RetryAfter > 11*time.Hour {
		t.Errorf("got %+v, want a wait for 1 to 11 tokens, and not for 991", d)
	}
}

func TestInstanceTellsItsLastNewsAsItStops(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t)
	stays := connect(t, srv.URL())
	const instances = 40
	for i := range instances {
		s := connect(t, srv.URL())
		for key := range 60 { // more messages than may go at once
			passes(t, limiter(t, s, monthly(10)), fmt.Sprint(i, "-", key), 1)
		}
		_ = s.Close()
	}
	testenv.Eventually(t, "all was told", func() bool { return stays.Counts().Health().Keys == 60*instances })
}
