// Package memory keeps counters in this process: sharded, bounded, and swept as
// it is used, so that it needs no goroutine.
package memory

import (
	"hash/maphash"
	"math/bits"
	"time"

	"github.com/weir/weir/internal/algo"
	"github.com/weir/weir/internal/store"
)

// The default and the highest cap on keys.
const (
	DefaultMaxKeys = 1_000_000
	MaxKeys        = 1_000_000_000
)

const (
	maxShards = 256
	// minShardKeys keeps a shard large enough for eviction to have a real choice.
	minShardKeys = 2048
)

// Store is safe for concurrent use.
type Store struct {
	shards      []shard
	seeds       [2]maphash.Seed
	started     time.Time
	startMicros int64
}

// New returns a store that keeps at most maxKeys keys, beside those that hold slots.
func New(maxKeys int) *Store {
	shards := 1 << (bits.Len(uint(min(max(maxKeys/minShardKeys, 1), maxShards))) - 1)
	started := time.Now()
	s := &Store{
		shards:      make([]shard, shards),
		seeds:       [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		started:     started,
		startMicros: started.UnixMicro(),
	}
	for i := range s.shards {
		s.shards[i].maxKeys = maxKeys / shards
		s.shards[i].evictAt = maxKeys / shards
	}
	return s
}

// resolve turns store.OwnClock into the monotonic time, which is also the cheaper one to read.
func (s *Store) resolve(now int64) int64 {
	if now != store.OwnClock {
		return now
	}
	return s.startMicros + time.Since(s.started).Microseconds()
}

func (s *Store) idOf(space *store.Space, key string) id {
	return id{maphash.String(s.seeds[0], key) ^ space.Sum[0], maphash.String(s.seeds[1], key) ^ space.Sum[1]}
}

func (s *Store) shardOf(k id) int { return int(k.hi & uint64(len(s.shards)-1)) }

// Take is Apply for the common call: one op, of a kind other than Concurrency or Penalty.
// It leaves out the result's Charge.
func (s *Store) Take(space *store.Space, rule *algo.Rule, key string, cost, now int64, out *store.Result) {
	k := s.idOf(space, key)
	now = s.resolve(now)
	sh := &s.shards[s.shardOf(k)]

	sh.mu.Lock()
	e := sh.find(k)
	if e == nil || rule.Amount == 0 {
		sh.mu.Unlock()
		var results [1]store.Result
		ops := []store.Op{{Space: space, Rule: rule, Key: key, Cost: cost}}
		s.Apply(store.Call{Verb: store.Take, Now: now, Ops: ops}, results[:])
		*out = results[0]
		return
	}
	c := sh.counter(e)
	c.Advance(rule, now)
	if c.Fits(cost) {
		e.noteVerdict(algo.Allowed)
		out.Delay = c.Delay(now)
		c.Charge(cost, 0)
	} else {
		out.Verdict = rule.Refusal(cost)
		e.noteVerdict(out.Verdict)
	}
	out.Size, out.Standing = rule.Size, c.Standing(out.Verdict, cost, now)
	sh.used(now)
	sh.mu.Unlock()
}

// noteVerdict remembers, for eviction, who is being refused. It comes before the charge.
func (e *entry) noteVerdict(v algo.Verdict) {
	if v.Exceeded() {
		e.refusedAt = e.At + 1
	} else if e.refusedAt != 0 && e.Recovery() == 0 {
		e.refusedAt = 0
	}
}

// Stats are a store's figures.
type Stats struct {
	Keys    int
	Evicted int64 // keys that were dropped at the cap before they had recovered
}

// Stats adds up the shards.
func (s *Store) Stats() Stats {
	var total Stats
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		total.Keys += sh.len
		total.Evicted += sh.evicted
		sh.mu.Unlock()
	}
	return total
}
