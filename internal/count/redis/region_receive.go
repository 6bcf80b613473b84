package redis

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/redis/conn"
)

// receivePage is how many messages one run of the script applies, so that no decision waits long behind it.
const receivePage = 16

// Receive applies a batch that another region's store made for this one.
func (s *Store) Receive(ctx context.Context, now int64, batch *Batch) error {
	r := s.regions
	if r == nil {
		return ErrNoRegions
	}
	if batch.To != r.name {
		return fmt.Errorf("the batch is for the region %s, and this is %s", batch.To, r.name)
	}
	fields, err := s.applyBatch(ctx, s.conn, now, batch)
	if err == nil {
		s.noteLinks(fields, now)
	}
	return err
}

// applyBatch applies a batch in the Redis of the region that it is for, and returns that region's links.
// The sender does this, so that counts arrive even while the other region has no instance running.
func (s *Store) applyBatch(ctx context.Context, client *conn.Conn, now int64, b *Batch) (map[string]string, error) {
	began := time.Now()
	// Only a region's own instances know who shares there, so they work out what has been acknowledged.
	unknown := string(appendNumbers(nil, int64(len(s.regions.links)+1), 0, 0, now)) + s.regions.peersOf(b.To)
	var runs []rueidis.LuaExec
	open := map[int]int{} // the place of each slot's last run
	for _, m := range b.messages {
		key := s.prefix + m.key
		slot := slotOfKey(client, key)
		i, found := open[slot]
		if !found || len(runs[i].Args) == 2+receivePage {
			i = len(runs)
			open[slot] = i
			runs = append(runs, rueidis.LuaExec{Keys: tallyKeys(s.prefix, slot, b.From), Args: []string{unknown, b.From}})
		}
		runs[i].Keys = append(runs[i].Keys, key)
		runs[i].Args = append(runs[i].Args, m.text)
	}
	var failure error
	for _, result := range client.RunAll(ctx, receiveScript(), runs) {
		failure = cmp.Or(failure, result.Error())
	}

	delete(open, noSlot)
	update := linkUpdate{Now: decimal(now), Drains: b.drains, Slots: slices.Collect(maps.Keys(open))}
	if b.alive && failure == nil {
		sent := b.sent
		if now == count.OwnClock {
			sent += time.Since(began).Microseconds() // the counts got there a round trip before this does
		}
		update.Heard = b.From
		update.Set = map[string]string{fieldSent + b.From: decimal(sent), fieldEpoch + b.From: b.epoch}
	}
	fields, _, err := s.updateLinks(ctx, client, &update)
	return fields, cmp.Or(failure, err)
}
