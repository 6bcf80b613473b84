package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/bench/internal/runner"
	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/memory"
)

const (
	rateTime  = 20 * time.Second
	perSecond = 100
)

// measureRates runs every case at once, each on a key of its own.
func measureRates(r *runner.Runner) []row {
	f := startFleet(r, true)
	var cases []func() row
	for _, spec := range []algo.Spec{
		{Kind: algo.TokenBucket, Amount: perSecond, Window: time.Second, Burst: perSecond},
		{Kind: algo.SlidingWindow, Amount: perSecond, Window: time.Second},
		{Kind: algo.FixedWindow, Amount: perSecond, Window: time.Second},
	} {
		cases = append(cases,
			func() row { return f.overload(spec, len(names), "each region") },
			func() row { return f.overload(spec, 1, "one region") },
			func() row { return f.keepWithin(spec) })
	}
	rows := make([]row, len(cases))
	var running sync.WaitGroup
	for i, run := range cases {
		running.Go(func() { rows[i] = run() })
	}
	running.Wait()
	return rows
}

// overload offers three times the limit to each of the first regions, and the same requests to one limiter in memory.
func (f *fleet) overload(spec algo.Spec, regions int, where string) row {
	op := f.limit(where, spec)
	single := memory.New(memory.DefaultMaxKeys)
	var admitted, exact atomic.Int64
	offer(rateTime, 3*perSecond*regions, func(i int) {
		if f.apply(single, count.Take, op).Verdict == algo.Allowed {
			exact.Add(1)
		}
		if f.take(i%regions, op) {
			admitted.Add(1)
		}
	})
	ratio := float64(admitted.Load()) / float64(exact.Load())
	return row{
		fmt.Sprintf("`%v`: three times the limit in %s, against one limiter", spec.Kind, where),
		fmt.Sprintf("%.3f", ratio), "0.97 to 1.05", ratio >= 0.97 && ratio <= 1.05,
	}
}

// keepWithin spends 95% of the limit each second: half in one burst, and the rest evenly, from each region in turn.
func (f *fleet) keepWithin(spec algo.Spec) row {
	op := f.limit("within", spec)
	var asked, refused atomic.Int64
	ask := func(i int) {
		asked.Add(1)
		if !f.take(i%len(names), op) {
			refused.Add(1)
		}
	}
	for range rateTime / time.Second {
		for i := range perSecond / 2 {
			ask(i)
		}
		offer(time.Second, perSecond*45/100, ask)
		time.Sleep(time.Second / perSecond * 5) // so that a late request cannot crowd the next burst
	}
	return row{
		fmt.Sprintf("`%v`: refusals of a caller within the limit", spec.Kind),
		fmt.Sprintf("%d of %d", refused.Load(), asked.Load()), "0", refused.Load() == 0,
	}
}

func measureQuota(r *runner.Runner) []row {
	const size = 10_000
	f := startFleet(r, true)
	op := f.quota("quota", size)
	var admitted atomic.Int64
	offerToEach(5*time.Second, 1000, func(region, _ int) {
		if f.take(region, op) {
			admitted.Add(1)
		}
	})
	got := admitted.Load()
	return []row{{
		"A quota of 10,000, at 1,000 a second in each region", fmt.Sprint(got), "9,900 to 10,100",
		got >= size*99/100 && got <= size*101/100,
	}}
}

// measurePartition spends two quotas through a partition. One is too small to last.
func measurePartition(r *runner.Runner) []row {
	const small = 3000
	f := startFleet(r, true)
	ops := []count.Op{f.quota("large", 1_000_000), f.quota("small", small)}
	var admitted [2]atomic.Int64
	spend := func(region, _ int) {
		for i, op := range ops {
			if f.take(region, op) {
				admitted[i].Add(1)
			}
		}
	}
	offerToEach(time.Second, 100, spend)
	f.cutOff(0)
	offerToEach(30*time.Second, 100, spend)
	f.mend()
	mended := time.Now()
	large := admitted[0].Load()
	spent := admitted[1].Load()
	agree := func() bool { return f.allCount(ops[0], large) && f.allCount(ops[1], spent) }
	for !agree() && time.Since(mended) < 10*time.Second {
		time.Sleep(10 * time.Millisecond)
	}
	took := time.Since(mended)
	time.Sleep(time.Second) // what was held up must not count again
	return []row{
		{"Each region's count after a partition of 30 s", fmt.Sprint(f.counts(ops[0])), fmt.Sprint(large), agree()},
		{name: "Time until they agree", measured: took.Round(10 * time.Millisecond).String()},
		{"Admitted of a quota of 3,000 meanwhile", fmt.Sprint(spent), "at most 3,002", spent < small+int64(len(names))},
	}
}
