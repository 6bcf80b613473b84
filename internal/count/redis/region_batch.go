package redis

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/rueidis"
)

// Batch is what one region has for another. It can be received late, twice, out of order or never.
type Batch struct {
	From, To string
	Counts   int // how many counters it tells of
	Bytes    int

	messages []tallyMessage
	// alive is false while some of the region's counts cannot be sent, so that the peer keeps to its share.
	alive  bool
	sent   int64 // the time up to which the region has sent everything
	epoch  string
	drains map[string]string
}

// tallyMessage is one counter's tally, as message.lua writes it. Its key has no prefix.
type tallyMessage struct{ key, text string }

// batchBytes is about what a batch with no counts takes on the wire.
const batchBytes = 250

// BatchFor returns what is to be sent to a peer now, or nil. One with no counts still says that this region is alive.
// A count is in one batch after another, about twice a second, until a batch from the peer acknowledges it.
func (s *Store) BatchFor(ctx context.Context, now int64, peer string) (*Batch, error) {
	r := s.regions
	if r == nil {
		return nil, ErrNoRegions
	}
	l := r.link(peer)
	if l == nil {
		return nil, fmt.Errorf("no peer is named %q", peer)
	}
	r.sender.mu.Lock()
	sealed := r.sender.sealed
	r.sender.mu.Unlock()
	v := r.view.Load()
	b := &Batch{From: r.name, To: peer, Bytes: batchBytes, epoch: v.fields["epoch"], drains: v.drains()}
	err := s.readDue(ctx, now, l, b)
	at := s.timeAt(now)
	_, _, b.sent = l.backlog(at)
	b.alive = sealed && err == nil
	b.Counts = len(b.messages)

	l.mu.Lock()
	defer l.mu.Unlock()
	if idle := at - l.lastSent; b.Counts == 0 && (!b.alive || idle >= 0 && idle < idleGap.Microseconds()) {
		return nil, err
	}
	l.lastSent = at
	l.sentBytes.Add(int64(b.Bytes))
	return b, nil
}

// readDue adds to b the messages that are due.
func (s *Store) readDue(ctx context.Context, now int64, l *link, b *Batch) error {
	r := s.regions
	peer := r.view.Load().peers[slices.Index(r.links, l)]
	// A count is sent again once its acknowledgement is well overdue.
	againAfter := 8*sealGap.Microseconds() + 2*min(max(0, peer.heard-peer.sent), second)
	peers := r.peersOf(r.name)
	// The servers' clocks are only estimated here, and theirs decide.
	soon := s.timeAt(now) + sealGap.Microseconds()/2
	for page := 0; page < shortPages+maxPages && len(b.messages) < maxPages*readPage; page++ {
		_, slots, _ := l.backlog(soon)
		if len(slots) == 0 {
			return nil
		}
		slots = slots[:min(len(slots), maxPages*readPage)]
		runs := make([]rueidis.LuaExec, len(slots))
		for i, slot := range slots {
			runs[i].Keys = tallyKeys(s.prefix, slot, l.name)
			runs[i].Args = []string{"read", decimal(now), pageSize(readPage, page), l.name, decimal(againAfter), peers}
		}
		replies, err := s.runAll(ctx, runs)
		before := len(b.messages)
		for i, reply := range replies {
			if reply == nil {
				continue
			}
			l.noteBacklog(slots[i], reply)
			for pair := range slices.Chunk(reply[2:], 2) {
				b.messages = append(b.messages, tallyMessage{strings.TrimPrefix(pair[0], s.prefix), pair[1]})
				b.Bytes += len(pair[0]) + len(pair[1])
			}
		}
		if err != nil || len(b.messages) == before {
			return err
		}
	}
	return nil
}
