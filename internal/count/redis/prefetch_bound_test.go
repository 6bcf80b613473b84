package redis

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/testkit/storetest"
)

// admission is a request that passed, and what the fleet held in shares just before.
type admission struct{ at, cost, outstanding int64 }

func unspentByAll(fleet []*prefetcher, op count.Op) (total int64) {
	for _, p := range fleet {
		total += unspent(p, op)
	}
	return total
}

// checkBound holds a bucket or sliding window to the bound over every span, and the rest to the limit itself.
func checkBound(t *testing.T, rule *algo.Rule, log []admission) {
	t.Helper()
	if rule.Kind == algo.TokenBucket {
		// Scaled by the window: the most by which a span that ends here exceeds its refill and its starting shares.
		var worst, last int64
		for i, a := range log {
			if i == 0 {
				worst, last = -a.outstanding*rule.Window, a.at
			}
			worst = max(worst-(a.at-last)*rule.Amount, -a.outstanding*rule.Window) + a.cost*rule.Window
			if last = a.at; worst > rule.Size*rule.Window {
				t.Fatalf("a span that ends at admission %d is %d past the bound", i, worst/rule.Window-rule.Size)
			}
		}
		return
	}
	if rule.Kind == algo.SlidingWindow {
		for i, first := range log {
			used := -first.outstanding
			for _, a := range log[i:] {
				if a.at < first.at+rule.Window {
					used += a.cost
				}
			}
			if used > rule.Size+rule.Size/32 {
				t.Fatalf("the window that starts at admission %d has %d of %d, beside its starting shares", i, used, rule.Size)
			}
		}
		return
	}
	window := rule.Window
	if rule.Kind == algo.Quota {
		window = (24 * time.Hour).Microseconds()
	}
	counts := map[int64]int64{}
	var opened int64
	for i, a := range log {
		if rule.Kind != algo.AnchoredWindow {
			opened = a.at - a.at%window
		} else if counts[opened] == 0 || a.at >= opened+window {
			opened = a.at
		}
		counts[opened] += a.cost
		used := counts[opened]
		if used > rule.Size {
			t.Fatalf("%v: admission %d makes %d of %d", rule.Kind, i, used, rule.Size)
		}
	}
}

func TestPrefetchSparesRedisFarBelowTheLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, kind := range prefetchKinds {
		op, fleet := r.op(kind, 1_000_000, time.Minute), []*prefetcher{r.instance(), r.instance(), r.instance()}
		r.pass(55 * time.Second) // so that a window may end on the way
		r.calls.Store(0)
		const decisions = 3 * 10_000
		for i := range decisions {
			if got := r.take(fleet[i%3], op); got.Verdict != algo.Allowed {
				t.Fatalf("%v: got %+v", kind, got)
			}
			if i%3 == 2 {
				r.pass(time.Millisecond)
			}
		}
		calls := r.calls.Load()
		t.Logf("%v: %d calls for %d decisions, %.2f%%", kind, calls, decisions, 100*float64(calls)/decisions)
		if calls > decisions/100 {
			t.Errorf("%v: more than 1%% reached Redis", kind)
		}
	}
}

func TestPrefetchAtTheLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, kind := range prefetchKinds {
		op, fleet := r.op(kind, 1000, 2*time.Second), []*prefetcher{r.instance(), r.instance(), r.instance()}
		if kind == algo.Quota {
			r.passToNext(24 * time.Hour)
			r.pass(-2 * time.Second)
		} else {
			r.passToNext(time.Minute)
		}
		r.calls.Store(0)
		var log []admission
		var exact, decisions int
		reference := storetest.Memory()
		for ms := range 3000 {
			for i, every := range []int{1, 2, 10} {
				if ms%every != 0 {
					continue
				}
				decisions++
				if held := unspentByAll(fleet, op); r.take(fleet[i], op).Verdict == algo.Allowed {
					log = append(log, admission{r.now.Load(), 1, held})
				}
				if r.take(reference, op).Verdict == algo.Allowed {
					exact++
				}
			}
			r.pass(time.Millisecond)
		}
		t.Logf("%v: admitted %d of %d, an exact limiter %d (%.1f%%); %.1f%% reached Redis", kind, len(log), decisions,
			exact, 100*float64(len(log))/float64(exact), 100*float64(r.calls.Load())/float64(decisions))
		checkBound(t, op.Rule, log)
		if exact == decisions || len(log)*100 < exact*95 {
			t.Errorf("%v: want the limit reached, and 95%% of it admitted", kind)
		}
	}
}

func TestPrefetchKeepsItsBound(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var fromShares, refused int
	for seed := range uint64(15) {
		dice := rand.New(rand.NewPCG(seed, 0))
		window := time.Duration(2+dice.IntN(8)) * time.Second
		op := r.op(prefetchKinds[seed%uint64(len(prefetchKinds))], 300+dice.Int64N(700), window)
		op.Prefetch = time.Duration(200+dice.IntN(3000)) * time.Millisecond
		other, never := r.op(algo.Quota, 1_000_000, 0), r.op(algo.Quota, 0, 0)
		var fleet []*prefetcher
		for range 2 + dice.IntN(3) {
			fleet = append(fleet, r.instance())
		}
		r.passToNext(24 * time.Hour)

		var log []admission
		var passed int64
		for range 40 {
			r.pass(time.Duration(dice.Int64N(int64(window) >> (2 * dice.IntN(6)))))
			place := dice.IntN(len(fleet))
			if dice.IntN(10) == 0 {
				fleet[place].close()
				fleet[place] = r.instance()
			}
			op.Cost, op.Shadow = 1+dice.Int64N(3), dice.IntN(8) == 0
			for range dice.IntN(120) {
				ops := []count.Op{op, other}
				if dice.IntN(40) == 0 {
					ops = append(ops, never)
				}
				held, calls := unspentByAll(fleet, op), r.calls.Load()
				out := r.apply(fleet[place], count.Take, ops...)
				if count.Passed(ops, out) {
					passed++
				}
				if want := count.Passed(ops, out) && out[0].Verdict == algo.Allowed; out[0].Charge.Made != want {
					t.Fatalf("seed %d: got %+v", seed, out)
				} else if !want {
					refused++
					continue
				}
				if r.calls.Load() == calls {
					fromShares++
				}
				final := op.Cost
				if dice.IntN(30) == 0 {
					final = dice.Int64N(op.Cost)
					r.settle(fleet[place], op, out[0], final)
				}
				log = append(log, admission{r.now.Load(), final, held})
			}
		}
		t.Logf("seed %d", seed)
		checkBound(t, op.Rule, log)
		for _, p := range fleet {
			p.close()
		}
		r.wantCharged(other, passed)
	}
	if fromShares < 2000 || refused < 2000 {
		t.Errorf("%d admitted from shares and %d refused: too few to show anything", fromShares, refused)
	}
}
