package redis

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/redis/conn"
	"github.com/weir/weir/internal/testkit/redistest"
)

// eachKey runs Lua for each key that matches, but for the roster, which would tell the instance of a loss.
func (w *world) eachKey(pattern, lua string) {
	w.t.Helper()
	script := conn.NewScript(`for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
		if not key:find('instances$') then ` + lua + ` end
	end return 0`)
	w.must(w.stores[len(w.stores)-1].conn.Run(w.t.Context(), script, nil, []string{pattern}).Error())
}

// replicate makes the copy of a region's keys that lose goes back to.
func (w *world) replicate(region int) {
	w.eachKey(w.stores[region].prefix+"*", "redis.call('COPY', key, 'copy:' .. key)")
}

// loseFirst empties the first region's Redis but for what was replicated, and returns a function that puts back what
// its instance knew. The instance is replaced, so that nothing is put back before the test says so.
func (w *world) loseFirst() (putBack func()) {
	w.t.Helper()
	old := w.stores[0]
	restorations := old.known.restorationsSince(0, false)
	w.must(old.Close())
	w.eachKey(old.prefix+"*", "redis.call('DEL', key)")
	w.eachKey("copy:"+old.prefix+"*", "redis.call('RENAME', key, key:sub(6))")
	s := w.open(0, len(w.stores))
	w.stores[0] = s
	w.now += 100 * ms
	w.must(s.Seal(w.t.Context(), w.now))
	return func() { w.must(s.putBack(w.t.Context(), s.home, restorations)) }
}

func TestRegionsAgreeAfterAFailoverToAReplicaThatLagged(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	for when, want := range map[string]int64{"first": 127, "last": 127, "never": 111} {
		t.Run("its instance puts it back "+when, func(t *testing.T) {
			w := threeRegions(t, url)
			op := w.quota(900)
			w.take(0, op, 1)
			w.take(1, op, 2)
			w.pass(100 * time.Millisecond)
			w.replicate(0)
			w.take(0, op, 4)
			w.take(1, op, 8)
			w.pass(100 * time.Millisecond)
			w.take(0, op, 16) // which is not sent
			putBack := w.loseFirst()
			if when == "first" {
				putBack()
			}
			w.take(1, op, 32)
			w.pass(100 * time.Millisecond)
			if when == "last" {
				putBack()
			}
			w.take(0, op, 64)
			w.pass(600 * time.Millisecond)
			w.wantUsed(op, want)
		})
	}
}

func TestWhatALostRedisHadNotSentReachesEveryRegion(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	for _, peersFirst := range []bool{false, true} {
		w := threeRegions(t, url)
		op := w.quota(900)
		w.take(0, op, 10)
		w.take(1, op, 20)
		w.pass(100 * time.Millisecond)
		w.take(0, op, 5)
		putBack := w.loseFirst()
		if peersFirst {
			w.pass(100 * time.Millisecond)
			w.take(0, op, 1)
		}
		putBack()
		if !peersFirst {
			w.take(0, op, 1)
		}
		w.pass(600 * time.Millisecond)
		putBack()
		w.pass(600 * time.Millisecond)
		w.wantUsed(op, 36)
	}
}

func TestCountThatIsPutBackGivesWayToAPeersLaterRefund(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.quota(900)
	reserved := w.take(1, op, 100)
	w.pass(100 * time.Millisecond)
	w.take(0, op, 1)
	reserved.Cost = 10
	w.apply(1, count.Settle, reserved)
	w.pass(100 * time.Millisecond)
	w.loseFirst()()
	w.pass(600 * time.Millisecond)
	w.wantUsed(op, 11)
}

func TestExpiredCreditsStayExpiredAfterALoss(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.quota(1)
	op.Rule = algo.Balance(900, 100)
	w.take(1, op, 1)
	w.pass(100 * time.Millisecond)
	w.take(0, op, 2)
	w.pass(100 * time.Millisecond)
	w.take(1, op, 50)
	w.pass(100 * time.Millisecond)
	w.loseFirst()()
	w.pass(600 * time.Millisecond)
	w.wantUsed(op, 153)
}

func TestCountThatIsPutBackUndoesNoReset(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.quota(900)
	w.take(0, op, 10)
	w.pass(100 * time.Millisecond)
	w.apply(1, count.Reset, op)
	w.pass(100 * time.Millisecond)
	w.take(1, op, 3)
	w.loseFirst()()
	w.pass(600 * time.Millisecond)
	w.wantUsed(op, 3)
}

func TestLockoutThatIsPutBackReachesEveryRegion(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	guard := w.op(algo.Spec{Kind: algo.FixedWindow, Amount: 1, Window: time.Second})
	lockout := w.op(algo.Spec{Kind: algo.Penalty, Amount: 1, Window: time.Hour})
	lockout.Cost = 0
	w.apply(0, count.Take, guard, lockout)
	w.apply(0, count.Take, guard, lockout)
	w.loseFirst()()
	w.pass(time.Minute)
	if got := w.apply(1, count.Take, guard, lockout); got.RetryAfter < 58*60*second {
		t.Fatalf("got %+v", got)
	}
}

func TestRegionalCountThatIsPutBackIsNotSent(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.quota(900)
	op.Regional = true
	w.take(0, op, 10)
	w.loseFirst()()
	if sent := w.exchange(); sent != 0 || w.apply(0, count.Peek, op).Used != 10 {
		t.Fatalf("%d counts were sent, or the count was not put back", sent)
	}
}

// Instances keep offering what they know, whether or not anything was lost.
func TestChargeThatAResetForgaveIsNotPutBack(t *testing.T) {
	t.Parallel()
	w := threeRegions(t, redistest.Start(t).URL())
	op := w.quota(900)
	w.take(0, op, 10)
	w.pass(100 * time.Millisecond)
	w.apply(1, count.Reset, op)
	w.now += 10 * ms
	w.take(0, op, 3)
	w.pass(100 * time.Millisecond)
	s := w.stores[0]
	w.must(s.putBack(t.Context(), s.home, s.known.restorationsSince(0, false)))
	w.pass(100 * time.Millisecond)
	w.wantUsed(op, 0)
}
