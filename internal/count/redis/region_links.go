package redis

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"strings"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/redis/conn"
)

const (
	// silentAfter is how long a peer may go unheard before rates keep to a share. It is LATE in counting.lua.
	silentAfter = second
	// maxLag is the age of its news at which a peer that is heard counts as silent too.
	maxLag = 3 * second
)

// linkUpdate is the argument of links.lua. Numbers are text, which keeps them exact.
type linkUpdate struct {
	Now     string            `json:"now"`
	Epoch   string            `json:"epoch,omitempty"` // taken if there is none, or if Lost
	Lost    bool              `json:"lost,omitempty"`
	Peers   []string          `json:"peers,omitempty"` // goes with Epoch
	Heard   string            `json:"heard,omitempty"` // the peer that this update is from
	Set     map[string]string `json:"set,omitempty"`
	Drains  map[string]string `json:"drains,omitempty"`
	Slots   []int             `json:"slots,omitempty"`
	Sender  string            `json:"sender,omitempty"` // an instance that would send for Lease, or with 0 stops
	Lease   string            `json:"lease,omitempty"`
	Sending bool              `json:"sending,omitempty"` // it knows of the slots that it has been given so far
	Done    []int             `json:"done,omitempty"`    // those of them that have nothing left to send
}

// The fields about a region in links.lua's hash start with these.
const (
	fieldHeard   = "heard:"   // when its latest batch arrived
	fieldSent    = "sent:"    // how far its news goes, on its own clock
	fieldEpoch   = "epoch:"   // its epoch
	fieldRetold  = "retold:"  // its epoch when it was last told everything
	fieldWaiting = "waiting:" // how many counters wait for it
	fieldDrained = "drained:"
)

// fromTheStart is fieldRetold for a peer that every change has waited for, and that has yet to be heard.
const fromTheStart = "from the start"

// updateLinks runs links.lua in the Redis of client, which may be a peer's.
func (s *Store) updateLinks(
	ctx context.Context, client *conn.Conn, update *linkUpdate,
) (fields map[string]string, slots []string, err error) {
	start := string(appendFleetKey(nil, s.prefix, noSlot))
	text, _ := json.Marshal(update) // it has only text and numbers
	reply, err := client.Run(ctx, linksScript(), []string{start + "links", start + "slots"}, []string{string(text)}).
		ToArray()
	if err != nil {
		return nil, nil, err
	}
	if fields, err = reply[0].AsStrMap(); err != nil {
		return nil, nil, err
	}
	slots, err = reply[1].AsStrSlice()
	return fields, slots, err
}

// view is the links as this instance last read them. It never changes.
type view struct {
	fields map[string]string
	since  int64 // the first reading, from which a peer that has never been heard is waited for; or 0
	peers  []peerView

	regions int64  // that share: this one, and the peers that are not drained
	members int64  // stands for the names of those peers
	names   []byte // of those peers, each ending with a zero
}

type peerView struct {
	heard, sent int64
	drained     bool
}

func (r *regions) viewOf(fields map[string]string, since int64) *view {
	v := &view{fields: fields, since: since, regions: 1, members: 1}
	for _, l := range r.links {
		peer := peerView{
			heard:   cmp.Or(integer(fields[fieldHeard+l.name]), since),
			sent:    cmp.Or(integer(fields[fieldSent+l.name]), since),
			drained: integer(fields[fieldDrained+l.name]) > 0,
		}
		v.peers = append(v.peers, peer)
		if !peer.drained {
			v.regions++
			v.members += int64(crc32.ChecksumIEEE([]byte(l.name))) // instances may list them in any order
			v.names = append(append(v.names, l.name...), 0)
		}
	}
	return v
}

// noteLinks makes what links.lua has returned this instance's view.
func (s *Store) noteLinks(fields map[string]string, now int64) {
	r := s.regions
	r.clock.Store(now)
	r.view.Store(r.viewOf(fields, cmp.Or(r.view.Load().since, s.timeAt(now))))
}

func (p peerView) isSilent(now int64) bool {
	return p.heard != 0 && (now-p.heard > silentAfter || p.heard-p.sent > maxLag)
}

// text returns the view as counting.lua reads it. Now may be count.OwnClock, and at is what that stands for.
func (v *view) text(now, at int64) string {
	var silent int64
	for _, peer := range v.peers {
		if !peer.drained && peer.isSilent(at) {
			silent++
		}
	}
	return string(append(appendNumbers(make([]byte, 0, 128), v.regions, silent, v.members, now), v.names...))
}

// drains returns the orders to drain regions, which every batch passes on.
func (v *view) drains() map[string]string {
	drains := maps.Clone(v.fields)
	maps.DeleteFunc(drains, func(field, _ string) bool { return !strings.HasPrefix(field, fieldDrained) })
	return drains
}

// Drain gives a region's share to the others, or with drained false gives it back.
// The order reaches the other regions with the counts.
func (s *Store) Drain(ctx context.Context, region string, drained bool) error {
	r := s.regions
	if r == nil {
		return ErrNoRegions
	}
	if r.link(region) == nil {
		return fmt.Errorf("no peer is named %q", region)
	}
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	now := r.clock.Load()
	update := linkUpdate{Now: decimal(now)}
	fields, _, err := s.updateLinks(ctx, s.conn, &update)
	if err != nil {
		return err
	}
	previous := integer(fields[fieldDrained+region])
	order := max(s.timeAt(now), previous+1, 1-previous) // later than the last, whatever clock that was on
	if !drained {
		order = -order
	}
	update.Drains = map[string]string{fieldDrained + region: decimal(order)}
	if fields, _, err = s.updateLinks(ctx, s.conn, &update); err != nil {
		return err
	}
	s.noteLinks(fields, now)
	return nil
}

func (s *Store) regionsHealth() (all []count.RegionHealth) {
	r := s.regions
	if r == nil {
		return nil
	}
	v := r.view.Load()
	now := s.timeAt(r.clock.Load())
	for i, l := range r.links {
		peer := v.peers[i]
		health := count.RegionHealth{
			Name: l.name, Silent: peer.isSilent(now), Drained: peer.drained,
			Waiting: integer(v.fields[fieldWaiting+l.name]), SentBytes: l.sentBytes.Load(),
		}
		if peer.heard != 0 {
			health.Lag = algo.Duration(max(0, now-min(peer.sent, peer.heard)))
		}
		all = append(all, health)
	}
	return all
}
