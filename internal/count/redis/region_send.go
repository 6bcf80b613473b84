package redis

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/weir/weir/internal/count/redis/conn"
)

const (
	// sealGap is how often changes are sent. It is SEAL_GAP in receive.lua.
	sealGap = 50 * time.Millisecond
	// idleGap is how often a peer is told that this region is alive, when there is nothing else to tell.
	idleGap = 200 * time.Millisecond
	// senderLease is how long the others wait for a sender that has died.
	senderLease = 400 * time.Millisecond

	// A page is the most that one run of a script works on, since decisions wait behind it.
	sealPage, readPage = 256, 64
	// shortPages is how many of a step's first pages are a quarter of that.
	shortPages = 8
	// maxPages is how many of them a slot gets in one step.
	maxPages = 64
	// A sender looks at sweptSlots of a Cluster's slots in each step, for what an instance that died never announced
	// and for what has expired. It looks at retoldSlots more while a peer must be told everything.
	sweptSlots, retoldSlots = 8, 256
)

// pageSize keeps each script short under light load. A backlog gets full pages, which need fewer round trips.
func pageSize(full int64, page int) string {
	if page < shortPages {
		return decimal(full / 4)
	}
	return decimal(full)
}

// sender is what an instance remembers while it sends for its region. All of it can be found again in Redis.
type sender struct {
	mu     sync.Mutex
	sends  bool
	sealed bool  // the latest seal reached every server
	losses int64 // Store.losses when the epoch was last renewed
	swept  int   // the slot that the sweep looks at next
	// Given are the slots that links.lua has handed over, and pending are those that are yet to be sealed.
	given, pending map[int]struct{}
}

// link is the way to one peer.
type link struct {
	name      string
	sentBytes atomic.Int64

	mu       sync.Mutex
	backlogs map[int]backlog // by slot
	lastSent int64

	// These need sender.mu.
	retelling string         // the peer's epoch for which it is being told everything
	cursors   map[int]string // of the slots that are left for that
}

// backlog is what waits for a peer in one slot.
type backlog struct{ keys, due int64 }

// noteBacklog takes the two numbers that send.lua gives.
func (l *link) noteBacklog(slot int, reply []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if keys := integer(reply[0]); keys > 0 {
		l.backlogs[slot] = backlog{keys, integer(reply[1])}
	} else {
		delete(l.backlogs, slot)
	}
}

// backlog returns how many keys wait, the slots in which some are due, and since when the first has been.
func (l *link) backlog(now int64) (keys int64, slots []int, since int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	since = now
	for slot, b := range l.backlogs {
		keys += b.keys
		if b.due <= now {
			slots = append(slots, slot)
			since = min(since, b.due)
		}
	}
	return keys, slots, since
}

// Seal makes what this region has counted so far ready to be sent, and reads what is known of the links.
// Without ManualRegions, an instance that is not its region's sender does only the second.
func (s *Store) Seal(ctx context.Context, now int64) error {
	r := s.regions
	if r == nil {
		return ErrNoRegions
	}
	r.sender.mu.Lock()
	defer r.sender.mu.Unlock()
	err := s.claimSending(ctx, now)
	if err == nil && r.sender.sends {
		err = errors.Join(s.retell(ctx, now), s.sealSlots(ctx, now))
	}
	r.sender.sealed = err == nil
	return err
}

// claimSending reports to the links, and finds out whether this instance is to send. It needs sender.mu.
func (s *Store) claimSending(ctx context.Context, now int64) error {
	r := s.regions
	sender := &r.sender
	losses := s.losses.Load()
	update := linkUpdate{
		Now: decimal(now), Epoch: newName(), Lost: losses != sender.losses, Slots: r.takeTouched(),
		Set: map[string]string{}, Sender: s.id, Lease: decimal(senderLease.Microseconds()),
		Sending: sender.sends, Done: r.takeDone(),
	}
	if r.manual {
		update.Sender = "manual" // every instance is the sender
	}
	for _, l := range r.links {
		update.Peers = append(update.Peers, l.name)
		if sender.sends {
			keys, _, _ := l.backlog(0)
			update.Set[fieldWaiting+l.name] = decimal(keys)
		}
		if l.retelling != "" && len(l.cursors) == 0 {
			update.Set[fieldRetold+l.name] = l.retelling
		}
	}
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	fields, slots, err := s.updateLinks(ctx, s.conn, &update)
	if err != nil {
		for _, slot := range update.Slots {
			r.touch(slot)
		}
		sender.sends = false
		return err
	}
	s.noteLinks(fields, now)
	sender.losses = losses
	for _, l := range r.links {
		if len(l.cursors) == 0 {
			l.retelling = "" // Redis has now noted that it is done
		}
	}
	sender.sends = fields["sender"] == update.Sender
	for _, slot := range slots {
		sender.given[int(integer(slot))] = struct{}{}
		sender.pending[int(integer(slot))] = struct{}{}
	}
	return nil
}

// sealSlots seals those that may have changed. It needs sender.mu.
func (s *Store) sealSlots(ctx context.Context, now int64) error {
	r := s.regions
	pending := r.sender.pending
	if s.conn.IsCluster() {
		delete(pending, noSlot)
		r.sender.sweep()
	} else {
		pending[noSlot] = struct{}{}
	}
	var peers []string
	for _, l := range r.links {
		peers = append(peers, l.name)
	}
	for page := 0; page < shortPages+maxPages && len(pending) > 0; page++ {
		slots := slices.Collect(maps.Keys(pending))
		runs := make([]rueidis.LuaExec, len(slots))
		for i, slot := range slots {
			runs[i].Keys = tallyKeys(s.prefix, slot, peers...)
			runs[i].Args = []string{"seal", decimal(now), pageSize(sealPage, page)}
		}
		replies, err := s.runAll(ctx, runs)
		for i, reply := range replies {
			if reply == nil {
				continue
			}
			if reply[0] != "more" {
				delete(pending, slots[i])
			}
			for peer, l := range r.links {
				l.noteBacklog(slots[i], reply[1+2*peer:])
			}
			if _, given := r.sender.given[slots[i]]; !given && r.waitsIn(slots[i]) {
				r.touch(slots[i]) // for the next sender
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sweep adds the next of a Cluster's slots to those that are pending.
func (s *sender) sweep() {
	for range sweptSlots {
		s.pending[s.swept] = struct{}{}
		s.swept = (s.swept + 1) % conn.Slots
	}
}

// waitsIn reports whether anything in a slot waits for any peer.
func (r *regions) waitsIn(slot int) bool {
	return slices.ContainsFunc(r.links, func(l *link) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.backlogs[slot].keys > 0
	})
}

// takeDone returns the slots that the sender was given and has finished with. It needs sender.mu.
func (r *regions) takeDone() (slots []int) {
	for slot := range r.sender.given {
		if _, pending := r.sender.pending[slot]; !pending && !r.waitsIn(slot) {
			delete(r.sender.given, slot)
			slots = append(slots, slot)
		}
	}
	return slots
}

// retell goes on telling everything to the peers that are new or have lost data. It needs sender.mu.
func (s *Store) retell(ctx context.Context, now int64) error {
	r := s.regions
	fields := r.view.Load().fields
	for _, l := range r.links {
		epoch := fields[fieldEpoch+l.name]
		retold := fields[fieldRetold+l.name]
		switch {
		case epoch == "" || epoch == retold:
			l.retelling = ""
			l.cursors = nil
		case retold == fromTheStart:
			l.retelling = epoch
		case epoch != l.retelling:
			l.retelling = epoch
			l.cursors = s.firstCursors()
		}
		at := s.timeAt(now)
		if _, _, since := l.backlog(at); len(l.cursors) == 0 || since < at-silentAfter {
			continue // there is nothing to tell, or it is not keeping up
		}
		// A Cluster's thousands of slots are gone through for one peer at a time.
		if err := s.retellSome(ctx, now, l); err != nil || s.conn.IsCluster() {
			return err
		}
	}
	return nil
}

func (s *Store) firstCursors() map[int]string {
	if !s.conn.IsCluster() {
		return map[int]string{noSlot: "0"}
	}
	cursors := make(map[int]string, conn.Slots)
	for slot := range conn.Slots {
		cursors[slot] = "0"
	}
	return cursors
}

// retellSome makes about half as much due as a batch can carry, so that live changes still get through.
func (s *Store) retellSome(ctx context.Context, now int64, l *link) error {
	for pages := 0; pages < maxPages/2 && len(l.cursors) > 0; {
		var slots []int
		var runs []rueidis.LuaExec
		for slot, cursor := range l.cursors {
			slots = append(slots, slot)
			runs = append(runs, rueidis.LuaExec{
				Keys: tallyKeys(s.prefix, slot, l.name),
				Args: []string{"retell", decimal(now), decimal(readPage), l.name, cursor},
			})
			if len(runs) == retoldSlots {
				break
			}
		}
		pages += len(runs)
		replies, err := s.runAll(ctx, runs)
		for i, reply := range replies {
			if reply == nil {
				continue
			}
			l.cursors[slots[i]] = reply[0]
			if reply[0] == "0" {
				delete(l.cursors, slots[i])
			}
			if reply[1] != "0" {
				s.regions.sender.pending[slots[i]] = struct{}{}
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
