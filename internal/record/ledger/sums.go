package ledger

import (
	"hash/maphash"
	"sync"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
)

const (
	shardCount = 32
	// slotSeconds divides every time zone's offset, so that a slot lies in one hour and in one period.
	slotSeconds = 15 * 60
	// keptSums is the room that a shard keeps from one second to the next.
	keptSums = 4096
)

// sums adds up uses on the request path. Once its room has grown, it allocates nothing.
type sums struct {
	shards [shardCount]shard
}

type shard struct {
	mu    sync.Mutex
	index map[sumKey]int
	sums  []sum
	_     [24]byte // fills a cache line
}

// sumKey stays within 128 bytes, beyond which a map allocates each key.
type sumKey struct {
	space                         *count.Space
	rule                          *algo.Rule
	tenant, subject, keyID, route string
	model                         string
	slot, ends                    int64
	correction                    bool
}

type sum struct {
	first enforce.Use // for what its key stands for
	totals
}

var shardSeed = maphash.MakeSeed()

// lock starts at the subject's own shard, so that it usually has one sum. A busy subject spreads over the next ones.
func (s *sums) lock(subject string) *shard {
	first := maphash.String(shardSeed, subject)
	for i := range uint64(shardCount) {
		if sh := &s.shards[(first+i)%shardCount]; sh.mu.TryLock() {
			return sh
		}
	}
	sh := &s.shards[first%shardCount]
	sh.mu.Lock()
	return sh
}

func (s *sums) add(u enforce.Use) {
	slot := u.Time.Unix() / slotSeconds
	key := sumKey{
		u.Space, u.Rule, u.Tenant, u.Subject, u.KeyID, u.Route, u.Model, slot, u.Ends, u.Correction,
	}
	sh := s.lock(u.Subject)
	defer sh.mu.Unlock()
	i, found := sh.index[key]
	if !found {
		if sh.index == nil {
			sh.index = map[sumKey]int{}
		}
		i = len(sh.sums)
		sh.index[key] = i
		sh.sums = append(sh.sums, sum{first: u})
	}
	sh.sums[i].add(totalsOf(&u))
}

// drain empties the sums, and returns what they held.
func (s *sums) drain() (entries []entry) {
	var taken []sum
	for i := range s.shards {
		taken = s.shards[i].take(taken[:0])
		for k := range taken {
			entries = append(entries, entryOf(&taken[k].first, taken[k].totals))
		}
	}
	return entries
}

func (sh *shard) take(into []sum) []sum {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	into = append(into, sh.sums...)
	if len(sh.sums) == 0 && cap(sh.sums) > keptSums { // a burst is over
		sh.index = nil
		sh.sums = nil
	}
	clear(sh.index)
	clear(sh.sums)
	sh.sums = sh.sums[:0]
	return into
}
