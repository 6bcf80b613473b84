package memory

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
)

const (
	// grace is how long a recovered key stays. It spares a returning caller an
	// insert, and keeps a clock that steps back from earning an interval twice.
	grace = 30_000_000

	// Each new key, and each sweepEvery uses, pays for a look at sweepStep places.
	sweepEvery = 256
	sweepStep  = 8

	// evictShare is the part of a full shard, one in so many, that is dropped in
	// one go. It spreads the cost of ranking every key over many newcomers.
	evictShare = 32
)

// shard is a part of the keys, behind one lock that all its methods need.
// It fills two cache lines, so that neighbours do not contend.
type shard struct {
	mu sync.Mutex
	table
	uses    uint
	cursor  int // where the sweep goes on
	maxKeys int
	// evictAt is maxKeys, or more while held slots and balances alone fill the shard.
	evictAt int
	evicted int64
	entries map[id]*algo.Entries
	// savedUses is what uses was when the quota counts were last saved.
	savedUses uint
	// lostZero says that a quota count went back to 0 and was dropped before that was saved.
	lostZero bool
	_        [7]byte
}

// insert adds a key, making room first. It invalidates pointers to entries.
func (s *shard) insert(e *entry, entries *algo.Entries, now int64) {
	s.sweep(now)
	if s.len >= s.evictAt {
		s.evict(now)
	}
	s.add(e)
	if entries != nil {
		s.keep(e.id, entries)
	}
}

func (s *shard) keep(k id, entries *algo.Entries) {
	if s.entries == nil {
		s.entries = make(map[id]*algo.Entries)
	}
	s.entries[k] = entries
}

// used notes one use. It invalidates pointers to entries.
func (s *shard) used(now int64) {
	s.uses++
	if s.uses%sweepEvery == 0 {
		s.sweep(now)
	}
}

func (s *shard) sweep(now int64) {
	for range min(sweepStep, len(s.places)) {
		s.cursor++
		if s.cursor >= len(s.places) {
			s.cursor = 0
		}
		if e := &s.places[s.cursor]; s.tags[s.cursor] != 0 && e.At+grace < now && e.recovered(now-grace) {
			s.drop(s.cursor)
		}
	}
	s.shrink()
}

func (e *entry) recovered(now int64) bool { return e.At+e.Retention() <= now }

func (s *shard) drop(place int) {
	if e := &s.places[place]; e.Rule.Kind.HasEntries() || e.Rule.Kind == algo.SlidingWindow {
		delete(s.entries, e.id)
	} else if e.Used == 0 && e.unsaved() {
		s.lostZero = true
	}
	s.remove(place)
}

// evict makes room: it drops every recovered key, and then those that are missed least.
func (s *shard) evict(now int64) {
	for place := range s.all {
		if s.places[place].recovered(now) {
			s.drop(place)
		}
	}
	batch := max(1, s.maxKeys/evictShare)
	if excess := s.len - (s.maxKeys - batch); excess > 0 {
		victims := s.leastMissed(excess, now)
		for _, place := range victims {
			s.drop(place)
		}
		s.evicted += int64(len(victims))
	}
	s.evictAt = max(s.maxKeys, s.len+batch)
}

// candidate is a key that may be evicted.
type candidate struct {
	worth float64
	// lot breaks ties evenly over the table. Emptying one end of it would leave
	// the rest too full to take new keys.
	lot   uint32
	place int
}

func (a candidate) compare(b candidate) int {
	if a.worth != b.worth {
		return cmp.Compare(a.worth, b.worth)
	}
	return cmp.Compare(a.lot, b.lot)
}

// leastMissed returns the places of up to n keys: first those with the least
// share used, then those refused longest ago, and never one that holds a slot or a balance.
// Among quotas, the size that has the most keys goes before all others, since a flood is of one size.
func (s *shard) leastMissed(n int, now int64) []int {
	flooded := s.commonestQuota()
	// Few keys are sorted: once n are known, any that is worth more is passed over.
	cheapest := make([]candidate, 0, 2*n)
	bar := candidate{worth: math.Inf(1)}
	trim := func() {
		slices.SortFunc(cheapest, candidate.compare)
		if len(cheapest) >= n {
			cheapest = cheapest[:n]
			bar = cheapest[n-1]
		}
	}
	for place := range s.all {
		e := &s.places[place]
		c := candidate{s.worth(e, now), uint32(e.id.lo), place}
		if e.Rule.Kind == algo.Quota && e.Rule.Size != flooded {
			c.worth += 1 + math.MaxUint32 // more than any refusal is worth
		}
		if c.compare(bar) < 0 {
			cheapest = append(cheapest, c)
			if len(cheapest) == 2*n {
				trim()
			}
		}
	}
	trim()
	places := make([]int, len(cheapest))
	for i, c := range cheapest {
		places[i] = c.place
	}
	return places
}

// commonestQuota returns the size of quota that most keys have, or 0 in a shard of other kinds.
func (s *shard) commonestQuota() (size int64) {
	keys := map[int64]int{}
	for place := range s.all {
		rule := s.places[place].Rule
		if rule.Kind != algo.Quota {
			return 0
		}
		keys[rule.Size]++
		if keys[rule.Size] > keys[size] {
			size = rule.Size
		}
	}
	return size
}

func (s *shard) worth(e *entry, now int64) float64 {
	switch {
	case e.Rule.Kind == algo.Concurrency || e.IsBalance():
		return math.Inf(1)
	case count.IsCheckMark(e.Rule):
		return s.shareUsed(e, now) - 1 // marks outlast most counts, and must not push them out
	case e.Note != 0:
		return 1 + float64(e.Note)
	default:
		return s.shareUsed(e, now)
	}
}

func (s *shard) shareUsed(e *entry, now int64) float64 {
	c := s.counter(e, e.Rule, now, 0)
	c.Advance(e.Rule, now)
	return min(1, 1-float64(c.Room())/float64(e.Rule.Size))
}

// counter returns e with what it needs to be advanced to now under rule, and charged up to cost.
func (s *shard) counter(e *entry, rule *algo.Rule, now, cost int64) algo.Counter {
	if !e.NeedsEntries(rule, now, cost) {
		return algo.Counter{State: &e.State}
	}
	entries := s.entries[e.id]
	if entries == nil { // a sliding window has none until its second group
		entries = new(algo.Entries)
		s.keep(e.id, entries)
	}
	return algo.Counter{State: &e.State, Entries: entries}
}
