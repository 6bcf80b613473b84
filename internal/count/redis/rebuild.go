package redis

import (
	"context"
	_ "embed"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/count/redis/conn"
)

const (
	// claimFor is how long the others wait for an instance that has died while rebuilding.
	claimFor = 15 * time.Second
	// rebuildChunk is how many counts are written before the claim is renewed.
	rebuildChunk = 10_000
	// recordCatchUp is the instances' time to write the usage that waited for the record's return.
	recordCatchUp = 2 * time.Second

	rebuilt = "rebuilt" // the marker of a server that has all that the record had
)

var (
	//go:embed marker.lua
	markerSource string
	markerScript = conn.NewScript(markerSource)

	errClaimLost = errors.New("the claim on the rebuild has lapsed, or Redis has lost its data again")
)

// Record is where a fleet keeps its quotas and balances apart from Redis.
type Record struct {
	Available func() bool
	Counts    func(ctx context.Context, each func(Recorded) error) error
}

// Rebuilder brings back from a record what Redis has lost, in two ways.
//
// At the start it adds the record's counts to what is [known]. A key that has gone missing is then put back
// before it decides a request, and an outage starts from its count, whether or not an instance has used it.
//
// At the start and after each outage it also reads each server's marker. If that is gone, one instance claims it,
// and raises the server's counts to the record's. The others keep to their shares until that is done.
type Rebuilder struct {
	store  *Store
	record Record

	// These belong to Run.
	loaded     bool // the record's counts are known
	trusted    bool // and since then, every server has been seen with its marker
	recordDown time.Time

	failing, ready atomic.Bool
}

// NewRebuilder returns a rebuilder that does nothing until it is run.
func (s *Store) NewRebuilder(record Record) *Rebuilder {
	b := &Rebuilder{store: s, record: record}
	s.rebuilder.Store(b)
	return b
}

// Close lets the store go on without the record.
func (b *Rebuilder) Close() { b.store.rebuilder.CompareAndSwap(b, nil) }

// Ready is false until a rebuild that was needed at the start is done, or cannot be done.
func (b *Rebuilder) Ready() bool { return b.ready.Load() }

// Run does whatever is due, which is usually nothing. Call it several times a second, from one goroutine at a time.
func (b *Rebuilder) Run(ctx context.Context) error {
	if !b.record.Available() {
		b.recordDown = time.Now()
		return nil
	}
	err := b.run(ctx)
	b.failing.Store(err != nil)
	if err != nil {
		b.ready.Store(true) // every instance would fail alike, and none would serve
	}
	return err
}

func (b *Rebuilder) run(ctx context.Context) error {
	if err := b.load(ctx); err != nil {
		return err
	}
	var errs []error
	ready := true
	marked := true
	for _, server := range b.store.servers() {
		if !server.isMarked() && !server.breaker.isOpen() {
			errs = append(errs, b.check(ctx, server))
		}
		marked = marked && server.isMarked()
		ready = ready && (server.isMarked() || server.breaker.isOpen())
	}
	b.trusted = b.trusted || marked
	if ready {
		b.ready.Store(true)
	}
	return errors.Join(errs...)
}

// load makes the record's counts known, once.
func (b *Rebuilder) load(ctx context.Context) error {
	if b.loaded {
		return nil
	}
	owed := b.store.outbox.keys()
	err := b.record.Counts(ctx, func(r Recorded) error {
		key, recorded := b.store.standingOf(&r)
		recorded.owed = owed[key]
		b.store.known.addRecorded(key, &recorded)
		return nil
	})
	b.loaded = err == nil
	return err
}

// check reads a server's marker, and rebuilds the server if that falls to this instance.
func (b *Rebuilder) check(ctx context.Context, server *server) error {
	s := b.store
	r := s.rosterOf(server)
	if r == nil {
		return nil
	}
	returns := server.returns.Load()
	action := "claim"
	// The record has what was served in an outage, so that would count twice if it were written after the rebuild.
	if r.awaitsDelivery() || time.Since(b.recordDown) < recordCatchUp {
		action = "read"
	}
	marker, err := s.mark(ctx, r, action)
	if err == nil && marker == s.id {
		marker, err = b.rebuild(ctx, server, r)
	}
	if marker == rebuilt {
		server.markedAt.Store(returns)
		signal(s.wake)
	}
	return err
}

// mark runs marker.lua on the server of a roster.
func (s *Store) mark(ctx context.Context, r *roster, action string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	key := string(appendFleetKey(nil, s.prefix, r.slot)) + rebuilt
	args := []string{action, s.id, strconv.FormatInt(claimFor.Milliseconds(), 10)}
	return s.conn.Run(ctx, markerScript, []string{key}, args).ToString()
}

// rebuild raises a server's counts to the record's, and returns its marker.
func (b *Rebuilder) rebuild(ctx context.Context, server *server, r *roster) (string, error) {
	s := b.store
	began := time.Now()
	if err := s.deliver(ctx, server); err != nil && !conn.NeverRan(err) {
		return "", err
	}
	trusted := b.trusted && !s.newsRefused.Load()
	slotOf := s.slotOn(server)
	var writes []write
	counts := 0
	send := func() error {
		if err := s.putBack(ctx, server, writes); err != nil {
			return err
		}
		writes = nil
		marker, err := s.mark(ctx, r, "renew")
		if err == nil && marker != s.id {
			return errClaimLost
		}
		return err
	}
	err := b.record.Counts(ctx, func(c Recorded) error {
		key, recorded := s.standingOf(&c)
		if _, here := slotOf(key); !here {
			return nil
		}
		counts++
		if w, needed := s.known.rebuilding(key, &recorded, trusted); needed {
			writes = append(writes, w)
		}
		if counts%rebuildChunk == 0 {
			return send()
		}
		return nil
	})
	if err == nil {
		err = send()
	}
	if err != nil {
		return "", err
	}
	marker, err := s.mark(ctx, r, "finish")
	if marker == rebuilt && counts > 0 { // with none, it is a new fleet
		s.rebuilds.Add(1)
		server.breaker.logger.Warn("Redis has been rebuilt from the record",
			"counts", counts, "took", time.Since(began).Round(time.Millisecond))
	}
	return marker, err
}

// isMarked reports whether the server's marker has been seen since its latest outage.
func (sv *server) isMarked() bool { return sv.markedAt.Load() == sv.returns.Load() }

// awaitsRebuild reports whether an outage must go on, because a rebuild may be needed and can be done.
func (s *Store) awaitsRebuild(server *server) bool {
	b := s.rebuilder.Load()
	return b != nil && !server.isMarked() && !b.failing.Load() && b.record.Available()
}
