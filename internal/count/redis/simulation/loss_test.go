package simulation

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/testkit/testenv"
)

// loss empties the Redis of some regions.
type loss struct {
	at      time.Duration
	regions []int
	// forget are those of them whose instance is replaced too, so that it has nothing to put back.
	forget []int
	// recorded has the new instances rebuild from a record, which is recordLag behind.
	recorded bool
}

const recordLag = 200 * ms

// lose plans a loss. The world's clock stands still until the instances have put back what they can.
func (w *world) lose(l loss) {
	w.at(l.at, func() {
		emptied := time.Now()
		for _, region := range l.regions {
			if slices.Contains(l.forget, region) {
				w.must(w.stores[region].Close())
			}
			const empty = "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end return 0"
			w.must(w.server.Do("EVAL", empty, "0", regionName(region)+":*").Error())
		}
		for _, region := range l.regions {
			if slices.Contains(l.forget, region) {
				w.restart(region, l.recorded)
				continue
			}
			testenv.Eventually(w.t, "the counts are put back", func() bool {
				health := w.stores[region].Health()
				return health.LastLoss.After(emptied) && health.Available && !health.CatchingUp
			})
		}
	})
}

func (w *world) restart(region int, recorded bool) {
	store := w.open(region)
	w.stores[region] = store
	w.must(store.Seal(w.t.Context(), w.clock(region)))
	if recorded {
		counts := func(_ context.Context, each func(redis.Recorded) error) error { return w.record(region, each) }
		rebuilder := store.NewRebuilder(redis.Record{Available: func() bool { return true }, Counts: counts})
		w.must(rebuilder.Run(w.t.Context()))
		rebuilder.Close()
	}
}

// record gives each caller's count as the fleet's record has it.
func (w *world) record(region int, each func(redis.Recorded) error) error {
	now := time.UnixMicro(w.clock(region))
	for _, c := range w.callers {
		op := c.ops[0]
		err := each(redis.Recorded{
			Op: op, Used: spent(c.admitted, span{0, w.now - recordLag}), Size: c.amount,
			LastUse: now.Add(-recordLag), Ends: time.UnixMicro(op.Rule.Calendar.End(now.UnixMicro())), Now: now,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// countsAgreeWithin says that every region has the same count, at most so far below and above the true total.
func countsAgreeWithin(below, above int64) promise {
	return func(t *testing.T, c *caller) {
		total := spent(c.admitted, always)
		first := c.used(0)
		for region := range c.regions {
			if used := c.used(region); used != first || used < total-below || used > total+above {
				t.Errorf("%s counts %d and %s %d, and the true total is %d",
					regionName(region), used, regionName(0), first, total)
			}
		}
	}
}

func TestLossOfData(t *testing.T) {
	t.Parallel()
	const at, plenty = 2500 * ms, 100_000
	all := []int{0, 1, 2}
	apart := []cut{{span: span{1500 * ms, 3 * time.Second}, side: []int{0}, holds: true}}
	for name, c := range map[string]struct {
		losses []loss
		cuts   []cut
		// missed is how long a stretch of all the regions' charges nothing may remember.
		missed time.Duration
	}{
		"in one region":          {losses: []loss{{at: at, regions: all[:1]}}},
		"in one that is cut off": {losses: []loss{{at: at, regions: all[:1]}}, cuts: apart},
		"in all at once":         {losses: []loss{{at: at, regions: all}}},
		"in all, while cut off":  {losses: []loss{{at: at, regions: all}}, cuts: apart},
		"in one after another":   {losses: []loss{{at: at, regions: all[:1]}, {at: at + 60*ms, regions: all[1:]}}},
		"in one after another, while cut off": {
			losses: []loss{{at: at - 500*ms, regions: all[:1]}, {at: at, regions: all[1:]}}, cuts: apart,
		},
		"again, after the record was used": {
			losses: []loss{{at: 1200 * ms, regions: all, forget: all, recorded: true}, {at: at, regions: all[:1]}},
			cuts:   apart, missed: 2 * recordLag,
		},
		"with its instance":         {losses: []loss{{at: at, regions: all[:1], forget: all[:1]}}, missed: 300 * ms},
		"in all, with one instance": {losses: []loss{{at: at, regions: all, forget: all[:1]}}, missed: time.Second},
		"in all, with only the record left": {
			losses: []loss{{at: at, regions: all, forget: all, recorded: true}}, missed: 2 * recordLag,
		},
		"in one that is cut off, with only the record left": {
			losses: []loss{{at: at, regions: all[:1], forget: all[:1], recorded: true}}, cuts: apart, missed: time.Second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // an instance takes up to a second to notice a loss
			eachSeed(t, func(t *testing.T, seed uint64) {
				n := threeRegions
				n.cuts = c.cuts
				n.repeats = 0.05
				w := newWorld(t, seed, n)
				const perSecond, estimate = 30, 10
				missed := int64(perSecond * c.missed / time.Second)
				for name, s := range map[string]span{"busy": {start, 3500 * ms}, "idle since": {start, at}} {
					promises := []promise{countsAgreeWithin(missed, 0)}
					if missed == 0 {
						promises = append(promises, partsAgree)
					}
					w.add(name+" quota", quota(plenty), w.anywhere(s, perSecond), promises...)
				}
				w.add("credits", credits(plenty), w.anywhere(span{start, 3500 * ms}, perSecond), countsAgreeWithin(missed, 0))
				// A refund that had yet to be sent is missed.
				settled := w.estimated(w.anywhere(span{start, 3500 * ms}, perSecond), estimate, estimate)
				w.add("settled credits", credits(plenty), settled, countsAgreeWithin(missed*estimate, 10*estimate))
				for _, l := range c.losses {
					w.lose(l)
				}
				w.run(4500 * ms)
			})
		})
	}
}
