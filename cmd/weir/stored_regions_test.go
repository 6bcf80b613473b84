//go:build unix

package main

import (
	"log/slog"
	"testing"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/testkit/testenv"
)

// regionPair is two regions in one Redis, each under its own prefix. They exchange counts only when they are told
// to, since regions that do it by themselves go by Redis's clock.
type regionPair struct {
	*testing.T
	stores map[string]*redis.Store
}

var peerOf = map[string]string{"eu": "us", "us": "eu"}

func openRegionPair(t *testing.T, url string) regionPair {
	p := regionPair{t, map[string]*redis.Store{}}
	for name, peer := range peerOf {
		store, err := redis.Open(t.Context(), url, redis.Config{
			Timeout: testenv.Patience, Prefix: name + ":", Logger: slog.New(slog.DiscardHandler),
			Region: name, Peers: []redis.Peer{{Name: peer}}, ManualRegions: true,
		})
		must(t, err)
		t.Cleanup(func() { _ = store.Close() })
		p.stores[name] = store
	}
	return p
}

func (p regionPair) exchange() {
	now := storedAt.UnixMicro()
	for _, from := range []string{"eu", "us", "eu", "us"} {
		must(p.T, p.stores[from].Seal(p.Context(), now))
		batch, err := p.stores[from].BatchFor(p.Context(), now, peerOf[from])
		must(p.T, err)
		if batch != nil {
			must(p.T, p.stores[peerOf[from]].Receive(p.Context(), now, batch))
		}
	}
}

// apply has a region apply a cost to a limit of each kind that regions share.
func (p regionPair) apply(region string, verb count.Verb, cost int64) map[algo.Kind]count.Result {
	results := map[algo.Kind]count.Result{}
	for _, kind := range []algo.Kind{
		algo.SlidingWindow, algo.TokenBucket, algo.SlidingLog, algo.FixedWindow, algo.AnchoredWindow, algo.Quota,
	} {
		rule, err := algo.NewRule(algo.Spec{
			Kind: kind, Amount: 100, Burst: 100, Window: time.Hour, Calendar: algo.Calendar{Period: algo.Month},
		})
		must(p.T, err)
		op := count.Op{Space: count.NewSpace("api", rule, ""), Rule: rule, Key: "tenant=acme", Cost: cost}
		out := make([]count.Result, 1)
		call := count.Call{Verb: verb, Now: storedAt.UnixMicro(), Ops: []count.Op{op}}
		must(p.T, p.stores[region].Apply(p.Context(), call, out))
		results[kind] = out[0]
	}
	return results
}

func (p regionPair) wantUsed(region string, want int64) {
	p.Helper()
	for kind, result := range p.apply(region, count.Peek, 1) {
		if result.Used != want || result.Degraded {
			p.Errorf("%v in %s: got %+v, want %d used", kind, region, result, want)
		}
	}
}

// Both regions had heard of 7. Then eu charged 5 and us 3, which only their tallies can tell the other.
func TestStoredTalliesAreSentOnce(t *testing.T) {
	t.Parallel()
	p := openRegionPair(t, redisWith(t, stored+"regions.txt").URL())
	p.wantUsed("eu", 12)
	p.wantUsed("us", 10)
	p.exchange()
	p.wantUsed("eu", 15)
	p.wantUsed("us", 15)
}
