package redis_test

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/redisstore"
)

// hourlyWindow is one key of a sliding window of an hour, on a clock that the test sets.
type hourlyWindow struct {
	t     *testing.T
	srv   *redistest.Server
	store *redisstore.Store
	op    count.Op
}

// noon is the time from which an hourlyWindow's tests count.
var noon = time.Date(2030, 1, 30, 12, 0, 0, 0, time.UTC)

func newHourlyWindow(t *testing.T, amount int64, options ...redisstore.Option) *hourlyWindow {
	rule, err := algo.NewRule(algo.Spec{Kind: algo.SlidingWindow, Amount: amount, Window: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	srv := redistest.Start(t)
	op := count.Op{Space: count.NewSpace("api", rule, ""), Rule: rule, Key: "k"}
	return &hourlyWindow{t, srv, connect(t, srv.URL(), options...), op}
}

func (w *hourlyWindow) apply(verb count.Verb, at time.Duration, cost int64, charge count.Charge) count.Result {
	w.t.Helper()
	op := w.op
	op.Cost = cost
	op.Charge = charge
	out := make([]count.Result, 1)
	call := count.Call{Verb: verb, Now: noon.Add(at).UnixMicro(), Ops: []count.Op{op}}
	if err := w.store.Counts().Apply(w.t.Context(), call, out); err != nil {
		w.t.Fatal(err)
	}
	return out[0]
}

func (w *hourlyWindow) take(at time.Duration, cost int64) count.Result {
	w.t.Helper()
	return w.apply(count.Take, at, cost, count.Charge{})
}

// wantLeft asks Redis itself.
func (w *hourlyWindow) wantLeft(at time.Duration, want int64) {
	w.t.Helper()
	if got := w.apply(count.Peek, at, 0, count.Charge{}); got.Remaining != want || got.Degraded {
		w.t.Errorf("at %v: got %+v, want %d left in Redis", at, got, want)
	}
}

func (w *hourlyWindow) format1Key() string { return "weir:1{k}api:" + w.op.Space.Fingerprint }

// storeFormat1 writes the counts of the hour from noon and of the one before, as they stood at a time.
func (w *hourlyWindow) storeFormat1(at time.Duration, used, previous uint32) {
	value := binary.LittleEndian.AppendUint64(nil, math.Float64bits(float64(noon.Add(at).UnixMicro())))
	value = binary.LittleEndian.AppendUint32(value, used)
	value = binary.LittleEndian.AppendUint32(value, previous)
	value = binary.LittleEndian.AppendUint64(value, math.Float64bits(float64(noon.Add(time.Hour).UnixMicro())))
	w.srv.Do("SET", w.format1Key(), string(value))
}

func TestASlidingWindowsValueStaysSmall(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		amount, estimate, cost int64
		requests, bytes        int
	}{
		"one request":      {1_000_000, 1, 1, 1, 24},
		"far below it":     {1_000_000, 1, 1, 1500, 24 + 7*16},
		"at the limit":     {1_000_000, 1000, 1000, 1500, 24 + 31*16},
		"refunded, widely": {algo.MaxAmount, algo.MaxAmount / 10, 1e8, 300, 32 + 63*16},
	} {
		t.Run(name, func(t *testing.T) {
			w := newHourlyWindow(t, c.amount)
			for i := range c.requests {
				at := time.Duration(i) * time.Hour / 1000
				w.apply(count.Settle, at, c.cost, w.take(at, c.estimate).Charge)
			}
			if size, _ := w.srv.Do("STRLEN", w.format1Key()+"#2").AsInt64(); size != int64(c.bytes) {
				t.Errorf("the value has %d bytes, want %d", size, c.bytes)
			}
		})
	}
}

func TestASlidingWindowGoesOnFromFormat1(t *testing.T) {
	w := newHourlyWindow(t, 100)
	w.storeFormat1(30*time.Minute, 32, 64)
	w.wantLeft(30*time.Minute, 100-32-64/2)
	w.take(30*time.Minute, 6)
	w.storeFormat1(40*time.Minute, 90, 64) // an older instance goes on by itself
	w.wantLeft(45*time.Minute, 100-32-64/4-6)
	w.wantLeft(75*time.Minute, 100-32/2-6)
	w.wantLeft(90*time.Minute, 100)

	w.apply(count.Reset, 45*time.Minute, 0, count.Charge{})
	w.wantLeft(45*time.Minute, 100)
}

func TestOneChargeInFormat1CountsForExactlyAWindow(t *testing.T) {
	w := newHourlyWindow(t, 1)
	w.storeFormat1(10*time.Minute, 1, 0)
	if got := algo.Duration(w.take(20*time.Minute, 1).RetryAfter); got != 50*time.Minute {
		t.Errorf("the wait is %v, want 50m", got)
	}
}

func TestAChargeInFormat1IsRefunded(t *testing.T) {
	w := newHourlyWindow(t, 100)
	w.storeFormat1(30*time.Minute, 32, 64)
	own := w.take(time.Hour, 5) // its mark is a multiple of the window too
	w.wantLeft(time.Hour, 100-32-5)

	// Such a charge has the end of its window as its mark.
	w.apply(count.Settle, time.Hour, 0, count.Charge{Made: true, Cost: 64, Mark: noon.UnixMicro()})
	w.wantLeft(time.Hour, 100-32-5)
	w.apply(count.Settle, time.Hour, 10, count.Charge{Made: true, Cost: 30, Mark: noon.Add(time.Hour).UnixMicro()})
	w.wantLeft(time.Hour, 100-12-5)
	w.apply(count.Settle, time.Hour, 0, own.Charge)
	w.wantLeft(time.Hour, 100-12)
}

func TestASlidingWindowLeavesAValueThatIsNotItsOwn(t *testing.T) {
	w := newHourlyWindow(t, 100)
	zeros := strings.Repeat("\x00", 40)
	for _, value := range []string{"x", strings.Repeat("\xff", 24), zeros, zeros + "x"} {
		w.srv.Do("SET", w.format1Key()+"#2", value)
		got := w.take(0, 1)
		if now, _ := w.srv.Do("GET", w.format1Key()+"#2").ToString(); !got.Degraded || now != value {
			t.Errorf("%q became %q, with the answer %+v", value, now, got)
		}
	}
}

func TestASlidingWindowIsCountedThroughAnOutage(t *testing.T) {
	w := newHourlyWindow(t, 100, redisstore.WithTimeout(300*time.Millisecond))
	early := w.take(0, 30)
	w.take(10*time.Minute, 20)

	w.srv.Pause()
	if got := w.take(20*time.Minute, 51); got.Verdict == algo.Allowed || got.Remaining != 50 {
		t.Errorf("got %+v, want a refusal with 50 left", got)
	}
	w.apply(count.Settle, 20*time.Minute, 25, early.Charge)
	served := w.take(20*time.Minute, 55)
	w.apply(count.Settle, 21*time.Minute, 15, served.Charge)
	if served.Verdict != algo.Allowed || !served.Degraded {
		t.Errorf("got %+v, want it served without Redis", served)
	}
	w.srv.Resume()
	caughtUp(t, w.store)

	w.wantLeft(30*time.Minute, 100-25-20-15)
	w.wantLeft(time.Hour, 100-20-15)
	w.wantLeft(80*time.Minute-time.Microsecond, 100-15)
	w.wantLeft(81*time.Minute, 100)
}

func TestALostSlidingWindowCountsUntilItsLatestChargeEnds(t *testing.T) {
	w := newHourlyWindow(t, 100, redisstore.WithTimeout(300*time.Millisecond))
	w.take(0, 30)
	w.take(10*time.Minute, 70)

	w.srv.Kill()
	w.take(20*time.Minute, 1)
	w.srv.Restart()
	caughtUp(t, w.store)

	w.wantLeft(time.Hour, 0)
	w.wantLeft(70*time.Minute, 100)
}
