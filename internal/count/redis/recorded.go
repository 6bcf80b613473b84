package redis

import (
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
)

// Recorded is a quota's running period, or a balance, as a record outside Redis has it.
type Recorded struct {
	// Op needs only its key, its tag, Regional, and its space's name and fingerprint.
	Op         count.Op
	Used, Size int64
	// These are on the clock that limits go by.
	LastUse, Ends, Now time.Time
}

// standingOf returns a recorded count's key, and a standing that Redis never told.
func (s *Store) standingOf(r *Recorded) (string, standing) {
	op := r.Op
	op.Rule = anyRule(algo.Quota)
	ends := r.Ends.UnixMicro()
	return s.keyOf(&op), standing{
		Kind: algo.Quota, At: r.LastUse.UnixMicro(), Used: min(r.Used, algo.MaxGranted+algo.MaxAmount), Mark: ends,
		Size: r.Size, Regional: op.Regional, Expires: s.known.now() + ends - r.Now.UnixMicro(),
	}
}

// isRecorded reports whether the standing came from the record. Whatever Redis tells replaces it.
func (s *standing) isRecorded() bool { return s.Told == 0 }

// recordedWrite returns a fill or a raise.
func (s *standing) recordedWrite(key string, verb count.Verb) write {
	rule := anyRule(algo.Quota)
	rule.Size = s.Size
	p := params{rule: rule, verb: verb, now: s.At, cost: s.Used, mark: s.Mark, lease: s.Expires, regional: s.Regional}
	return write{Key: key, Params: appendParams(nil, &p)}
}

// addRecorded remembers a recorded count, unless Redis has told of its key.
func (k *known) addRecorded(key string, recorded *standing) {
	k.mu.Lock()
	defer k.mu.Unlock()
	old := k.lasting[key]
	if old == nil {
		old = k.insert(key, recorded.Kind, k.now())
	}
	if old.isRecorded() {
		*old = *recorded
	}
}

// rebuilding returns the write that brings a recorded count back, if it needs one.
//
// The record is a second behind, so it may lack a refund or a reset. A standing that Redis told comes first if
// it has been reset, or if trusted says that no count can have begun again from nothing.
func (k *known) rebuilding(key string, recorded *standing, trusted bool) (write, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if s := k.lasting[key]; s != nil && !s.isRecorded() && s.Mark >= recorded.Mark {
		wasReset := s.Mark%second != 0 // a mark is the period's end, and a microsecond for each reset
		if wasReset || trusted && k.evicted == 0 {
			return s.restoration(key, k.now())
		}
	}
	return recorded.recordedWrite(key, raise), true
}

// keys returns the keys that are owed something.
func (o *outbox) keys() map[string]bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	keys := map[string]bool{}
	for id := range o.lasting {
		keys[id.key] = true
	}
	for _, w := range o.writes {
		keys[w.Key] = true
	}
	for _, p := range o.parcels {
		for _, w := range p.Writes {
			keys[w.Key] = true
		}
	}
	return keys
}
