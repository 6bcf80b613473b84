package redis

import (
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
)

const (
	// maxKnown is the most standings that are remembered of quotas and lockouts, and again of all else.
	maxKnown = 250_000
	// evictionSample is how many are compared to choose one to forget.
	evictionSample = 8
	// sweepSample is how many are looked at each second, to forget those that have recovered.
	sweepSample = 5000

	second = 1_000_000
	// slowRecovery is how long a rate must need to recover for the other instances to be told of it.
	slowRecovery = 120 * second
)

// lasts is true of quotas and lockouts, which no refill or short window mends once they are forgotten.
func lasts(kind algo.Kind) bool { return kind == algo.Quota || kind == algo.Penalty }

// standing is a counter's state as Redis last told it, to this instance or another.
type standing struct {
	Kind algo.Kind `json:"kind"`
	At   int64     `json:"at"` // for what lasts, the time of its latest write
	Used int64     `json:"used"`
	Part int64     `json:"part"`
	Mark int64     `json:"mark"`
	Size int64     `json:"size"`
	// Regional is true of a count that stays in its region. Of any other quota, Part is what this region has charged.
	Regional bool `json:"regional,omitempty"`
	// These two are on Redis's clock.
	Told    int64 `json:"told"`
	Expires int64 `json:"expires"` // when it will have recovered

	rule *algo.Rule // nil if only another instance has used the key
	own  bool       // Redis told it to this instance, and it is news for the others
	// owed is for a recorded count that includes what has yet to be written to Redis. Put back, that would count twice.
	owed bool
}

// spent is true of a quota with nothing left, and of a lockout.
func (s *standing) spent() bool { return lasts(s.Kind) && s.Used >= s.Size }

// worth is how much it would be missed.
func (s *standing) worth(now int64) float64 {
	if s.Expires <= now {
		return -1
	}
	if count.IsCheckMark(s.rule) {
		return 0
	}
	return float64(s.Used) / float64(max(s.Size, 1))
}

// known is what an outage starts from, and what is put back if Redis loses it.
// It is keyed as Redis is, so it holds no credential.
type known struct {
	offset atomic.Int64 // Redis's clock less ours, in microseconds

	mu      sync.Mutex
	lasting map[string]*standing
	rates   map[string]*standing // apart, so that a flood of them pushes out no quota
	evicted int64
	news    news
}

// now estimates Redis's time.
func (k *known) now() int64 { return time.Now().UnixMicro() + k.offset.Load() }

func (k *known) tableOf(kind algo.Kind) map[string]*standing {
	if lasts(kind) {
		return k.lasting
	}
	return k.rates
}

// find returns what is known of a key that has not recovered.
func (k *known) find(key string, kind algo.Kind) (standing, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if s := k.tableOf(kind)[key]; s != nil && s.Kind == kind && s.Expires > k.now() {
		return *s, true
	}
	return standing{}, false
}

// floor returns a time at which a lasting key was written, or 0 if Redis may have let it go. It needs mu.
func (k *known) floor(key []byte, now int64) int64 {
	switch s := k.lasting[string(key)]; {
	case s == nil || s.Used == 0 || s.Expires <= now+second || s.owed:
		return 0
	case s.isRecorded(): // the record's times are not those of Redis's writes, so any will do
		return 1
	default:
		return s.At
	}
}

// learn takes in one result of the script. It needs mu.
func (k *known) learn(key string, st *step, result string, told int64) {
	state := algo.State{
		Rule: st.Rule, At: number(result, resultAt), Used: number(result, resultUsed),
		Part: number(result, resultPart), Mark: number(result, resultMark),
	}
	fresh := standing{
		Kind: st.Rule.Kind, At: state.At, Used: state.Used, Part: state.Part, Mark: state.Mark, Size: st.Rule.Size,
		Regional: st.Regional, Told: told, Expires: told, rule: st.Rule,
	}
	if lifetime := state.Lifetime(); lifetime > 0 {
		now := told
		if st.now != count.OwnClock {
			now = st.now
		}
		fresh.Expires += lifetime + state.At - now
	}

	old := k.tableOf(fresh.Kind)[key]
	reset := st.verb == count.Reset
	switch {
	case old == nil && fresh.Expires < told+second && !reset:
		return // it will have recovered before an outage could matter
	case old == nil:
		old = k.insert(key, fresh.Kind, told)
	case told < old.Told && told > old.Told-second:
		return // another lane's reply has overtaken it; a longer way back is another server's clock
	}
	changed := reset || fresh.Used != old.Used || fresh.Mark != old.Mark && fresh.Used > 0
	slow := lasts(fresh.Kind) || max(fresh.Expires, old.Expires) > told+slowRecovery
	slow = slow && !count.IsCheckMark(st.Rule) // each instance's next check makes its own
	fresh.own = reset || slow
	*old = fresh
	switch {
	case !k.news.wanted:
	case reset || changed && fresh.spent():
		k.news.add(strings.Clone(key), urgent)
	case changed && slow:
		k.news.add(strings.Clone(key), routine)
	}
}

// hear takes in what another instance was told. It needs mu.
func (k *known) hear(key string, heard *standing, now int64) {
	old := k.tableOf(heard.Kind)[key]
	if old == nil {
		old = k.insert(key, heard.Kind, now)
	}
	if heard.Told > old.Told {
		heard.rule = old.rule
		*old = *heard
	}
}

// insert adds an empty standing, in place of the least missed of a few if the table is full. It needs mu.
func (k *known) insert(key string, kind algo.Kind, now int64) *standing {
	table := k.tableOf(kind)
	if len(table) >= maxKnown {
		var victim string
		least := math.Inf(1)
		seen := 0
		for other, s := range table { // which starts at a random place
			if worth := s.worth(now); worth < least {
				victim = other
				least = worth
			}
			seen++
			if seen == evictionSample {
				break
			}
		}
		delete(table, victim)
		if least > 0 {
			k.evicted++
		}
	}
	s := new(standing)
	table[strings.Clone(key)] = s
	return s
}

// sweep forgets some of the standings that have recovered.
// Each stays a little longer, so that late news cannot revive it.
func (k *known) sweep() {
	k.mu.Lock()
	defer k.mu.Unlock()
	before := k.now() - 2*second
	for _, table := range [...]map[string]*standing{k.lasting, k.rates} {
		seen := 0
		for key, s := range table {
			if s.Expires < before {
				delete(table, key)
			}
			seen++
			if seen == sweepSample {
				break
			}
		}
	}
}

// anyRule is for writes that advance nothing, so that any numbers and calendar will do.
func anyRule(kind algo.Kind) *algo.Rule {
	return &algo.Rule{Kind: kind, Amount: 1, Size: 1, Calendar: algo.Calendar{Period: algo.Day, Zone: time.UTC}}
}

// restoration returns the write that puts the standing back, or false if there is nothing to put back.
func (s *standing) restoration(key string, now int64) (write, bool) {
	rule := s.rule
	if lasts(s.Kind) {
		rule = anyRule(s.Kind)
	}
	if rule == nil || s.Kind == algo.Concurrency || s.Used == 0 || s.Expires <= now || s.owed {
		return write{}, false
	}
	if s.isRecorded() {
		return s.recordedWrite(key, fill), true
	}
	p := params{rule: rule, verb: restore, now: s.At, cost: s.Used, charged: s.Part, mark: s.Mark, lease: s.Expires}
	p.regional = s.Regional
	return write{Key: key, Params: appendParams(nil, &p)}, true
}

// restorationsOf returns the writes that put back those of the keys that last.
func (k *known) restorationsOf(keys []string) (writes []write) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	for _, key := range keys {
		if s := k.lasting[key]; s != nil {
			if w, ok := s.restoration(key, now); ok {
				writes = append(writes, w)
			}
		}
	}
	return writes
}

// restorationsSince returns the writes that put back what lasts and was told after that time, and then any rates.
func (k *known) restorationsSince(told int64, rates bool) (writes []write) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	add := func(key string, s *standing) {
		if w, ok := s.restoration(key, now); ok {
			writes = append(writes, w)
		}
	}
	for key, s := range unhurried(&k.mu, k.lasting) {
		if s.Told > told {
			add(key, s)
		}
	}
	if rates {
		for key, s := range unhurried(&k.mu, k.rates) {
			add(key, s)
		}
	}
	return writes
}

// sample returns up to n lasting keys, from a random place.
func (k *known) sample(n int) (keys []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for key := range k.lasting {
		if len(keys) == n {
			break
		}
		keys = append(keys, key)
	}
	return keys
}
