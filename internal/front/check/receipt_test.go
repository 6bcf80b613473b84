package check

import (
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state/redisstate"
	"github.com/weir/weir/internal/state/sqlstate"
	"github.com/weir/weir/internal/testkit/dbtest"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/internal/web/request"
	"github.com/weir/weir/redisstore"
)

const (
	tokens  = "limits: {spend: {quota: 1000/month, unit: tokens, per: global}}"
	oneSlot = "limits: {jobs: {concurrency: 1, per: global}}"
	hold    = 5 * time.Minute
)

// fleet makes instances with one policy, clock and store.
type fleet struct {
	t       *testing.T
	policy  string
	redis   *redistest.Server
	cluster *redistest.Cluster // in place of one server
	region  string
	dataDir string
	db      *database.DB
	elapsed atomic.Int64
}

type instance struct {
	*receipts
	t *testing.T
}

func (f *fleet) storeURL() string {
	switch {
	case f.cluster != nil:
		return f.cluster.URL()
	case f.redis != nil:
		return f.redis.URL()
	default:
		return ""
	}
}

func (f *fleet) join() instance {
	f.t.Helper()
	p, err := policy.Parse("policy", []byte(f.policy))
	if err != nil {
		f.t.Fatal(err)
	}
	c := enforce.Config{Logger: slog.New(slog.DiscardHandler), Clock: func() time.Time {
		return time.Date(2030, 1, 10, 0, 0, 0, 0, time.UTC).Add(time.Duration(f.elapsed.Load()))
	}}
	if url := f.storeURL(); url != "" {
		s, err := redisstore.Open(f.t.Context(), url,
			redisstore.WithTimeout(testenv.Patience), redisstore.WithLogger(c.Logger), redisstore.WithRegion(f.region))
		if err != nil {
			f.t.Fatal(err)
		}
		f.t.Cleanup(func() { _ = s.Close() })
		c.Shared = s.Counts()
	}
	c.State = redisstate.Beside(c.Shared)
	if f.dataDir != "" {
		if f.db == nil {
			f.db = dbtest.Open(f.t, database.Config{Dir: f.dataDir})
		}
		c.State = sqlstate.NewData(f.db, f.dataDir)
	}
	e, err := enforce.New(p, c)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = e.Close() })
	if c.Shared != nil {
		testenv.Eventually(f.t, "the secret", func() bool { return e.Fleet().Sync(f.t.Context()) == nil })
	}
	rs := newReceipts(e)
	f.t.Cleanup(rs.backlog.close)
	return instance{rs, f.t}
}

// onBothStores gives test the instance that issues and the one that settles, which in memory are the same.
func onBothStores(t *testing.T, policy string, test func(t *testing.T, f *fleet, a, b instance)) {
	t.Run("memory", func(t *testing.T) {
		f := &fleet{t: t, policy: policy}
		only := f.join()
		test(t, f, only, only)
	})
	t.Run("redis", func(t *testing.T) {
		f := &fleet{t: t, policy: policy, redis: redistest.Start(t)}
		test(t, f, f.join(), f.join())
	})
}

// check returns "" for a refusal.
func (i instance) check(cost int64) (receipt string, remaining int64) {
	i.t.Helper()
	a := new(enforce.Admission)
	err := i.enforcer.Admit(i.t.Context(), &request.Request{
		Method: http.MethodGet, Path: "/", Can: request.Everything, Costs: map[string]int64{"tokens": cost}, Lease: hold,
	}, a)
	if err != nil {
		i.t.Fatal(err)
	}
	if a.Allowed {
		receipt = i.issue(i.t.Context(), a.Charges(), hold)
	}
	return receipt, a.Limits[0].Result.Remaining
}

func (i instance) settle(text string, cost int64) (repeated bool, err error) {
	r, err := i.read(i.t.Context(), text)
	if err != nil {
		return false, err
	}
	return i.receipts.settle(i.t.Context(), r, enforce.Outcome{Costs: map[string]int64{"tokens": cost}})
}

func (i instance) wantLeft(want int64) {
	i.t.Helper()
	if _, left := i.check(1); left+1 != want {
		i.t.Errorf("%d tokens were left, want %d", left+1, want)
	}
}

func TestReceiptCountsOnceWhereverItIsSent(t *testing.T) {
	onBothStores(t, tokens, func(t *testing.T, f *fleet, a, b instance) {
		a.check(500)
		text, _ := a.check(300)
		var group sync.WaitGroup
		var firsts atomic.Int64
		for n := range 32 {
			group.Go(func() {
				if repeated, err := [...]instance{a, b}[n%2].settle(text, 200); err != nil {
					t.Error(err)
				} else if !repeated {
					firsts.Add(1)
				}
			})
		}
		if group.Wait(); firsts.Load() != 1 {
			t.Errorf("%d settlements were the first", firsts.Load())
		}
		f.elapsed.Add(int64(hold - time.Millisecond))
		if repeated, err := b.settle(text, 0); !repeated || err != nil {
			t.Errorf("at the end of the hold: %v, %v", repeated, err)
		}
		b.wantLeft(300)
	})
}

func TestReceiptAndSlotLastForTheHold(t *testing.T) {
	onBothStores(t, oneSlot, func(t *testing.T, f *fleet, a, b instance) {
		first, _ := a.check(1)
		f.elapsed.Add(int64(hold - time.Millisecond))
		if text, _ := b.check(1); text != "" {
			t.Fatal("the slot was free within the hold")
		}
		f.elapsed.Add(int64(time.Millisecond))
		second, _ := a.check(1)
		if _, err := b.settle(first, 1); second == "" || !errors.Is(err, errExpired) {
			t.Fatalf("after the hold the next got %q, and settling gave %v", second, err)
		}
		if text, _ := b.check(1); text != "" {
			t.Fatal("an expired receipt freed another's slot")
		}
		if _, err := b.settle(second, 1); err != nil {
			t.Fatal(err)
		}
		if text, _ := a.check(1); text == "" {
			t.Error("settling did not free the slot")
		}
	})
}

func TestReceiptOfAnotherFleetIsRefused(t *testing.T) {
	onBothStores(t, tokens, func(t *testing.T, _ *fleet, a, _ instance) {
		text, _ := (&fleet{t: t, policy: tokens}).join().check(100)
		if _, err := a.settle(text, 0); !errors.Is(err, errForeign) {
			t.Errorf("got %v", err)
		}
	})
}

func TestReceiptOutlivesItsIssuerAndItsPolicy(t *testing.T) {
	f := &fleet{t: t, policy: tokens, redis: redistest.Start(t)}
	old := f.join()
	text, _ := old.check(800)
	_ = old.enforcer.Close()
	f.policy = oneSlot
	if _, err := f.join().settle(text, 312); err != nil {
		t.Fatal(err)
	}
	f.policy = tokens
	f.join().wantLeft(688)
}

func TestOutage(t *testing.T) {
	f := &fleet{t: t, policy: tokens, redis: redistest.Start(t)}
	a, b := f.join(), f.join()
	testenv.Eventually(t, "a knows of b", func() bool { return a.enforcer.Health().Instances == 2 })
	before, _ := a.check(100)
	f.redis.Kill()
	for _, want := range []bool{false, true} {
		if repeated, err := b.settle(before, 0); repeated != want || err != nil {
			t.Errorf("a charge in Redis: %v, %v; want %v", repeated, err, want)
		}
	}
	during, _ := a.check(800)
	if _, err := b.settle(during, 312); !errors.Is(err, errElsewhere) {
		t.Errorf("on another instance: %v", err)
	}
	for _, want := range []bool{false, true} {
		if repeated, err := a.settle(during, 312); repeated != want || err != nil {
			t.Errorf("on its issuer: %v, %v; want %v", repeated, err, want)
		}
	}
	a.wantLeft(1000 - 100 - 2*312 - 1) // from what was known, with each of its charges counted for two instances
}

func TestSettlementWaitsForRedisAndCountsOnce(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		outage time.Duration
		left   int64
	}{
		"a slot":                     {"limits: {jobs: {concurrency: 9, per: global}}", 0, 8},
		"an estimate":                {tokens, 0, 1000 - 100 - 50 - 200},
		"an estimate, past its hold": {tokens, hold + lateWindow - time.Second, 1000 - 100 - 50 - 200},
		"an estimate, far too late":  {tokens, hold + lateWindow, 1000 - 100 - 50 - 300},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fleet{t: t, policy: c.policy, redis: redistest.Start(t)}
			a := f.join()
			b := f.join()
			a.check(100)
			earlier, _ := a.check(150)
			running, _ := a.check(300)
			if _, err := a.settle(earlier, 50); err != nil {
				t.Fatal(err)
			}
			f.redis.Do("SAVE")
			f.redis.Kill()
			if repeated, err := a.settle(earlier, 50); !repeated || err != nil {
				t.Errorf("what was settled before the outage gave %v, %v", repeated, err)
			}
			if _, err := b.settle(earlier, 50); err != nil { // b cannot tell yet that this is a retry
				t.Fatal(err)
			}
			for _, i := range []instance{a, b} {
				if _, err := i.settle(running, 200); err != nil {
					t.Fatal(err)
				}
			}
			f.elapsed.Add(int64(c.outage))
			f.redis.Restart()
			testenv.Eventually(t, "nothing waits", func() bool { return a.waiting()+b.waiting() == 0 })
			f.join().wantLeft(c.left)
		})
	}
}

func (i instance) waiting() int {
	i.backlog.mu.Lock()
	defer i.backlog.mu.Unlock()
	return len(i.backlog.waiting)
}

func TestRestartDoesNotRefundAgain(t *testing.T) {
	f := &fleet{t: t, policy: tokens, dataDir: t.TempDir()}
	old := f.join()
	old.check(500)
	text, _ := old.check(300)
	if _, err := old.settle(text, 0); err != nil {
		t.Fatal(err)
	}
	if err := old.enforcer.Close(); err != nil {
		t.Fatal(err)
	}
	next := f.join()
	if _, err := next.settle(text, 0); !errors.Is(err, errElsewhere) {
		t.Errorf("got %v", err)
	}
	next.wantLeft(500)
}
