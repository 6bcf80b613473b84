package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/bench/internal/runner"
	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/testkit/testenv"
)

// roomy is a bucket that refuses nothing, and whose keys stay for the whole run.
func (f *fleet) roomy() count.Op {
	return f.limit("api", algo.Spec{Kind: algo.TokenBucket, Amount: 1, Window: time.Hour, Burst: 60_000})
}

func withKey(op count.Op, key int) count.Op {
	op.Key = "tenant-" + strconv.Itoa(1_000_000+key)
	return op
}

// measureLatency gives the same load to three joined regions and to three lone ones, in turns.
// The heavier load keeps a core busy by itself, so on a small machine the regions also wait for each other.
func measureLatency(r *runner.Runner) []row { return append(latencyAt(r, 200), latencyAt(r, 1000)...) }

func latencyAt(r *runner.Runner, load int) []row {
	const rounds = 5
	var joined, alone, ratios []float64
	for range rounds {
		alone = append(alone, p99(r, false, load))
		joined = append(joined, p99(r, true, load))
		ratios = append(ratios, joined[len(joined)-1]/alone[len(alone)-1])
	}
	ratio := median(ratios)
	return []row{
		{
			name:     fmt.Sprintf("p99 of a decision at %d a second, with peers and with none", load),
			measured: fmt.Sprintf("%.2f ms, %.2f ms", median(joined), median(alone)),
		},
		{
			"Their ratio, with the lowest and highest of five rounds",
			fmt.Sprintf("%.2f (%.2f–%.2f)", ratio, slices.Min(ratios), slices.Max(ratios)), "at most 1.10", ratio <= 1.1,
		},
	}
}

// p99 is in milliseconds, at so many requests a second in each region, over 1,000 keys.
func p99(r *runner.Runner, joined bool, load int) float64 {
	defer r.End()
	f := startFleet(r, joined)
	op := f.roomy()
	const seconds = 2
	took := make([]float64, seconds*load*len(names))
	offerToEach(200*time.Millisecond, load, func(region, i int) { f.take(region, withKey(op, i)) })
	offerToEach(seconds*time.Second, load, func(region, i int) {
		op := withKey(op, i%1000)
		began := time.Now()
		f.take(region, op)
		took[i*len(names)+region] = time.Since(began).Seconds() * 1000
	})
	slices.Sort(took)
	return took[len(took)*99/100]
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// measureTraffic counts the bytes on the links while one region is busy.
func measureTraffic(r *runner.Runner) []row {
	const length = 2 * time.Second
	f := startFleet(r, true)
	op := f.roomy()
	bytesASecond := func(load func()) float64 {
		before := f.relayed()
		began := time.Now()
		load()
		return float64(f.relayed()-before) / time.Since(began).Seconds()
	}
	time.Sleep(time.Second) // for the scripts to be loaded
	idle := bytesASecond(func() { time.Sleep(length) })
	perPeer := func(keys, requests int) float64 {
		load := func(i int) { f.take(0, withKey(op, i%keys)) }
		offer(4*roundTrip, requests, load)
		return (bytesASecond(func() { offer(length, requests, load) }) - idle) / float64(len(names)-1)
	}
	few := perPeer(10, 400)
	busier := perPeer(10, 3200)
	many := perPeer(80, 3200)
	return []row{
		{name: "Bytes a second on an idle link", measured: fmt.Sprintf("%.0f", idle/float64(len(f.links)))},
		{name: "More to each peer for 10 keys, at 400 requests a second", measured: fmt.Sprintf("%.0f", few)},
		{"With 8 times the requests", fmt.Sprintf("%.2fx", busier/few), "at most 1.25x", busier/few <= 1.25},
		{name: "With 8 times the requests and keys", measured: fmt.Sprintf("%.2fx", many/few)},
	}
}

// keyCost is what one charge to a new key costs, in the region that decides it and in one peer.
type keyCost struct {
	micros, peerMicros float64
	memory, peerMemory float64
	sent               float64
}

// measureRedis charges keys once each, so that nothing is merged.
func measureRedis(r *runner.Runner) []row {
	var rows []row
	for _, kind := range []algo.Kind{algo.TokenBucket, algo.Quota} {
		alone := chargeKeys(r, kind, false, false)
		joined := chargeKeys(r, kind, true, false)
		cut := chargeKeys(r, kind, true, true)
		add := func(name, format string, figures ...any) {
			rows = append(rows, row{name: fmt.Sprintf("`%v`: %s", kind, name), measured: fmt.Sprintf(format, figures...)})
		}
		add("Redis CPU a decision, with no region and with two peers", "%.1f µs, %.1f µs", alone.micros, joined.micros)
		add("a peer's CPU for a changed key", "%.1f µs", joined.peerMicros)
		add("bytes to a peer for a changed key", "%.0f", joined.sent)
		add("bytes of Redis a key: with no region, where it is charged, in a peer, and cut off",
			"%.0f, %.0f, %.0f, %.0f", alone.memory, joined.memory, joined.peerMemory, cut.memory)
	}
	return rows
}

func chargeKeys(r *runner.Runner, kind algo.Kind, joined, cut bool) keyCost {
	const (
		keys    = 16_000
		callers = 64
	)
	defer r.End()
	f := startFleet(r, joined)
	op := f.roomy()
	if kind == algo.Quota {
		op = f.quota("api", 60_000)
	}
	if cut {
		f.cutOff(0)
		defer f.mend()
	}
	before := keyCost{micros: f.redisMicros(0), peerMicros: f.redisMicros(1), sent: float64(f.relayed())}
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for key := caller; key < keys; key += callers {
				f.take(0, withKey(op, key))
			}
		})
	}
	running.Wait()
	if joined && !cut {
		testenv.Eventually(r, "the last key reaches the peers", func() bool { return f.allCount(withKey(op, keys-1), 1) })
		f.awaitLinks("the peers have acknowledged it all", func(peer count.RegionHealth) bool { return peer.Waiting == 0 })
	}
	time.Sleep(4 * roundTrip)
	return keyCost{
		micros:     (f.redisMicros(0) - before.micros) / keys,
		peerMicros: (f.redisMicros(1) - before.peerMicros) / keys,
		sent:       (float64(f.relayed()) - before.sent) / keys / float64(len(names)-1),
		peerMemory: f.flush(1) / keys,
		memory:     f.flush(0) / keys,
	}
}

// redisMicros is the processor time that a region's Redis has used.
func (f *fleet) redisMicros(region int) float64 {
	info, err := f.servers[region].Do("INFO", "cpu").ToString()
	must(f.t, err)
	return 1e6 * (f.field(info, "used_cpu_user") + f.field(info, "used_cpu_sys"))
}

// flush deletes a region's keys and returns the bytes that this frees. It is one
// script so that the clients' buffers cannot change between the two readings.
func (f *fleet) flush(region int) float64 {
	const script = `
		local before = redis.call('INFO', 'memory')
		redis.call('FLUSHALL', 'SYNC')
		return {before, redis.call('INFO', 'memory')}`
	infos, err := f.servers[region].Do("EVAL", script, "0").AsStrSlice()
	must(f.t, err)
	return f.field(infos[0], "used_memory") - f.field(infos[1], "used_memory")
}

func (f *fleet) field(info, name string) float64 {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	text, _, _ := strings.Cut(rest, "\r")
	value, err := strconv.ParseFloat(text, 64)
	must(f.t, err)
	return value
}
