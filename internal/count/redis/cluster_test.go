package redis_test

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/count/redis/conn"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/redisstore"
)

// TestCluster's parts share a Cluster, which is slow to start. Those that break it come last.
func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, redistest.Options{})
	for _, part := range []struct {
		name string
		run  func(*testing.T, *redistest.Cluster)
	}{
		{"slots are Redis's", testSlotsAreRedis},
		{"a wrong URL is named", testWrongClusterURL},
		{"batches span slots", testBatchesSpanSlots},
		{"a refusal refunds the other slots", testRefusalRefundsOtherSlots},
		{"several slots never admit too much", testSlotsNeverAdmitTooMuch},
		{"redirects are followed", testRedirectsAreFollowed},
		{"a redirected call that is cut off counts once", testCutOffRedirectCountsOnce},
		{"a node is down", testNodeIsDown},
	} {
		t.Run(part.name, func(t *testing.T) { part.run(t, cluster) })
	}
}

// keyOnNode returns a key that starts with name and is counted on the ith node.
func keyOnNode(cluster *redistest.Cluster, i int, name string) string {
	for n := 0; ; n++ {
		if key := name + strconv.Itoa(n); cluster.NodeOf(key) == cluster.Nodes()[i] {
			return key
		}
	}
}

func testSlotsAreRedis(t *testing.T, cluster *redistest.Cluster) {
	for _, key := range []string{"", "123456789", "a{b}c", "{}b", "{}{b}", "{{b}}", "}{b}", "{b", "\xff\x00"} {
		if got, want := conn.Slot([]byte(key)), cluster.Slot(key); got != want {
			t.Errorf("%q is in slot %d, want %d", key, got, want)
		}
	}
}

func testWrongClusterURL(t *testing.T, cluster *redistest.Cluster) {
	grantDocumented(t, cluster.Nodes(), leastACL)
	for url, want := range map[string]string{cluster.URL() + "/1": "cluster mode", asWeir(cluster.URL()): "NOPERM"} {
		if _, err := redisstore.Open(t.Context(), url); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", url, err, want)
		}
	}
}

func testBatchesSpanSlots(t *testing.T, cluster *redistest.Cluster) {
	lim := limiter(t, connect(t, cluster.URL()), bucketOf(1000))
	for _, node := range cluster.Nodes() {
		node.Do("SCRIPT", "FLUSH")
	}
	var callers sync.WaitGroup
	for caller := range int64(100) {
		callers.Go(func() {
			key, cost := "span"+strconv.FormatInt(caller, 10), caller+1
			for n := int64(1); n <= 5; n++ {
				if d, err := lim.Allow(t.Context(), key, weir.Cost(cost)); d.Degraded || d.Remaining != 1000-n*cost {
					t.Errorf("request %d of cost %d got %+v, %v", n, cost, d, err)
				}
			}
		})
	}
	callers.Wait()
}

func testRefusalRefundsOtherSlots(t *testing.T, cluster *redistest.Cluster) {
	s, key, other := connect(t, cluster.URL()), keyOnNode(cluster, 0, "refund"), keyOnNode(cluster, 1, "refund")
	clock, rate := weir.WithClock(func() time.Time { return time.Unix(2e9, 0) }), weir.Per(3, time.Hour)
	for name, limit := range map[string]weir.Limit{
		"bucket": weir.TokenBucket(rate, 3), "sliding": weir.SlidingWindow(rate), "log": weir.SlidingLog(rate),
		"fixed": weir.FixedWindow(rate), "leaky": weir.LeakyBucket(rate), "quota": weir.Quota(3, weir.Month, nil),
		"slots": weir.Concurrency(3),
	} {
		lim, tight := limiter(t, s, limit, clock), bucketOf(1).Named(name)
		allow(t, limiter(t, s, tight, clock), other)
		before := remaining(t, lim, key)
		for range 4 {
			permit, err := lim.Acquire(t.Context(), key, weir.Also(tight, other, 1))
			if err != nil || permit.Allowed || permit.Degraded || permit.RetryAfter != day {
				t.Fatalf("%s: got %+v, %v; want the other limit's refusal", name, permit, err)
			}
		}
		if after := remaining(t, lim, key); after != before {
			t.Errorf("%s: refused requests took it from %d to %d", name, before, after)
		}
	}
}

func testSlotsNeverAdmitTooMuch(t *testing.T, cluster *redistest.Cluster) {
	s := connect(t, cluster.URL())
	tenant, user := limiter(t, s, bucketOf(50)), limiter(t, s, bucketOf(4))
	var admitted [20]atomic.Int64
	var callers sync.WaitGroup
	for caller := range 40 {
		callers.Go(func() {
			for range 5 {
				d, _ := tenant.Allow(t.Context(), "tenant", weir.Also(bucketOf(4), "user"+strconv.Itoa(caller/2), 1))
				if d.Allowed {
					admitted[caller/2].Add(1)
				}
			}
		})
	}
	callers.Wait()
	var total int64
	for i := range admitted {
		n, left := admitted[i].Load(), remaining(t, user, "user"+strconv.Itoa(i))
		if total += n; n+left != 4 {
			t.Errorf("a user with a limit of 4 was admitted %d times, and has %d left", n, left)
		}
	}
	if left := remaining(t, tenant, "tenant"); total == 0 || total+left != 50 {
		t.Errorf("a tenant with a limit of 50 was admitted %d times, and has %d left", total, left)
	}
}

func testRedirectsAreFollowed(t *testing.T, cluster *redistest.Cluster) {
	grantDocumented(t, cluster.Nodes(), leastACL, clusterACL)
	s, key, to := connect(t, asWeir(cluster.URL())), keyOnNode(cluster, 0, "move"), cluster.Nodes()[1]
	lim, second := limiter(t, s, bucketOf(10)), weir.Also(bucketOf(20), key, 1)
	wantExact(t, allow(t, lim, key, second), 9)

	for _, record := range keysLike(t, cluster.Nodes()[0], "weir:fleet:*}[A-Z2-7]*") {
		cluster.Nodes()[0].Do("DEL", record) // so that the slot has only the two counts
	}
	migration := cluster.Migrate(cluster.Slot(key), to)
	migration.MoveKeys(1)
	split := make(chan weir.Decision, 1)
	go func() {
		d, _ := lim.Allow(t.Context(), key, second)
		split <- d
	}()
	testenv.Eventually(t, "the split keys get TRYAGAIN", func() bool {
		stats, _ := cluster.Nodes()[0].Do("INFO", "errorstats").ToString()
		atTarget, _ := to.Do("INFO", "errorstats").ToString()
		return strings.Contains(stats+atTarget, "TRYAGAIN")
	})
	migration.MoveKeys(1)
	wantExact(t, <-split, 8)

	to.Do("SCRIPT", "FLUSH")
	wantExact(t, allow(t, lim, key, second), 7) // ASK, then NOSCRIPT
	migration.Finish()
	wantExact(t, allow(t, lim, key, second), 6)
}

// The new owner is stopped while the call is on its way, and runs it after the failure mode has served it.
func testCutOffRedirectCountsOnce(t *testing.T, cluster *redistest.Cluster) {
	to := cluster.Nodes()[1]
	for _, redirect := range []string{"ASK", "MOVED"} {
		key := keyOnNode(cluster, 0, redirect)
		s := connect(t, cluster.URL(), redisstore.WithTimeout(300*time.Millisecond), redisstore.WithPrefix(redirect))
		lim := limiter(t, s, bucketOf(10))
		allow(t, lim, key)
		caughtUp(t, s)
		migration := cluster.Migrate(cluster.Slot(key), to)
		migration.MoveKeys(100)
		if redirect == "MOVED" {
			migration.Finish()
		}
		to.Pause()
		d := allow(t, lim, key)
		to.Resume()
		if redirect == "ASK" {
			migration.Finish()
		}
		caughtUp(t, s)
		if left := remaining(t, lim, key); !d.Allowed || !d.Degraded || left != 8 {
			t.Errorf("after %s got %+v, and two requests left %d of 10", redirect, d, left)
		}
	}
}

func testNodeIsDown(t *testing.T, cluster *redistest.Cluster) {
	lost, kept, down := keyOnNode(cluster, 0, "down"), keyOnNode(cluster, 2, "down"), cluster.Nodes()[0]
	down.Kill()
	s, late := connect(t, cluster.URL()+","+cluster.Nodes()[1].Addr()), connect(t, cluster.URL())
	lim := limiter(t, s, bucketOf(10))
	wantExact(t, allow(t, lim, kept), 9)
	for _, want := range []bool{true, false} {
		if d := allow(t, lim, kept, weir.Also(bucketOf(1), lost, 1)); d.Allowed != want || !d.Degraded {
			t.Fatalf("got %+v, want allowed to be %v by the local count", d, want)
		}
	}
	wantExact(t, allow(t, lim, kept), 7)
	if stats := s.Stats(); stats.Available || stats.Degraded != 2 {
		t.Errorf("got %+v, want an outage with two decisions in it", stats)
	}

	// One permit holds a slot in Redis and one in this process, and gives each back to its place.
	slots := limiter(t, s, weir.Concurrency(1))
	for range 2 {
		permit, err := slots.Acquire(t.Context(), lost, weir.Also(weir.Concurrency(1), kept, 1))
		if err != nil || !permit.Allowed {
			t.Fatalf("got %+v, %v", permit, err)
		}
		if err := permit.Settle(); err != nil {
			t.Fatal(err)
		}
	}

	down.Restart()
	testenv.Eventually(t, "the node is back", func() bool { return s.Stats().Available })
	if left := remaining(t, limiter(t, late, bucketOf(10)), kept); left != 7 {
		t.Errorf("a store that knew only the node that was down sees %d left, want 7", left)
	}
}
