package redis

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/redis/conn"
)

// Regions count one limit together. Each decides its own requests in its own Redis, and hears of the others' a
// moment later. The script keeps a tally beside each counter, with every region's running total (lua/region).
// One instance of a region sends the tallies that have changed (region_send.go) to the peers' Redis, which adds what
// is new to its counters (region_receive.go). What is known of the links is in Redis too (region_links.go).
//
// Wherever now is a parameter, it is in microseconds since the Unix epoch, or count.OwnClock.

// Peer is another region. Its Redis has the same key prefix as this one's.
type Peer struct {
	Name string
	URL  string
}

// ErrNoRegions is the error of what needs peers, from a store that has none.
var ErrNoRegions = errors.New("the store has no other regions")

// regions is an instance's part in counting across regions.
type regions struct {
	name   string
	links  []*link
	manual bool

	view  atomic.Pointer[view]
	clock atomic.Int64 // the latest time that a manual step was given, or count.OwnClock

	mu      sync.Mutex
	touched map[int]struct{} // the Cluster slots with changes that the sender has not been told of

	sender sender
	stop   func() // ends the timers, and waits for them
}

// newRegions returns nil for a store with no peers.
func newRegions(c *Config) *regions {
	if len(c.Peers) == 0 {
		return nil
	}
	r := &regions{name: c.Region, manual: c.ManualRegions, touched: map[int]struct{}{}, stop: func() {}}
	for _, peer := range c.Peers {
		r.links = append(r.links, &link{name: peer.Name, backlogs: map[int]backlog{}})
	}
	r.sender.given = map[int]struct{}{}
	r.sender.pending = map[int]struct{}{}
	r.clock.Store(count.OwnClock)
	r.view.Store(r.viewOf(nil, 0))
	return r
}

// link returns nil for a name that is no peer's.
func (r *regions) link(name string) *link {
	if i := slices.IndexFunc(r.links, func(l *link) bool { return l.name == name }); i >= 0 {
		return r.links[i]
	}
	return nil
}

// peersOf returns the names of all the regions but one, drained or not, each ending with a zero.
func (r *regions) peersOf(region string) (names string) {
	if r.name != region {
		names = r.name + "\x00"
	}
	for _, l := range r.links {
		if l.name != region {
			names += l.name + "\x00"
		}
	}
	return names
}

func (r *regions) touch(slot int) {
	if slot != noSlot {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.touched[slot] = struct{}{}
	}
}

func (r *regions) takeTouched() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	slots := slices.Collect(maps.Keys(r.touched))
	clear(r.touched)
	return slots
}

// timeAt turns count.OwnClock into an estimate of Redis's time.
func (s *Store) timeAt(now int64) int64 { return s.timeOf(count.Call{Now: now}) }

// sharingRegions is how many regions share what remains, this one included.
func (s *Store) sharingRegions() int64 {
	if s.regions == nil {
		return 1
	}
	return s.regions.view.Load().regions
}

// slotOfKey returns the slot of a key in the Redis of client, or noSlot.
func slotOfKey(client *conn.Conn, key string) int {
	if !client.IsCluster() {
		return noSlot
	}
	return conn.Slot([]byte(key))
}

// tallyKeys returns the keys that the scripts need for a slot's tallies, and for what waits there for some peers.
func tallyKeys(prefix string, slot int, peers ...string) []string {
	start := string(appendFleetKey(nil, prefix, slot))
	keys := []string{start + "tallies", start + "changed", start + "expiries"}
	for _, peer := range peers {
		keys = append(keys, start+"waiting:"+peer)
	}
	return keys
}

// The scripts that regions need. A store with no peers runs none of them.
var (
	decideScript = joinLua("region/decide-keys.lua", "[0-4]*.lua", "region/tally.lua", "region/counting.lua",
		"region/decide.lua", "[56]*.lua")
	receiveScript = joinLua("region/receive-keys.lua", "[0-3]*.lua", "region/tally.lua", "region/counting.lua",
		"region/message.lua", "region/recover.lua", "region/receive.lua")
	sendScript  = joinLua("region/send-keys.lua", "0*.lua", "region/tally.lua", "region/message.lua", "region/send.lua")
	linksScript = joinLua("region/links.lua")
)

// script returns the script that decides this store's batches.
func (s *Store) script() *conn.Script {
	if s.regions == nil {
		return script()
	}
	return decideScript()
}

// exec returns the keys and arguments of a run of [Store.script].
func (s *Store) exec(r *run) rueidis.LuaExec {
	if s.regions == nil {
		return rueidis.LuaExec{Keys: r.keys, Args: r.args}
	}
	now := s.regions.clock.Load()
	if s.regions.manual && len(r.steps) > 0 {
		now = max(now, r.steps[0].now)
	}
	return rueidis.LuaExec{
		Keys: slices.Concat(r.keys, tallyKeys(s.prefix, slotOfKey(s.conn, r.keys[0]))),
		Args: append(slices.Clip(r.args), s.regions.view.Load().text(now, s.timeAt(now))),
	}
}

// runScript carries out a run on whichever server has its keys.
func (s *Store) runScript(ctx context.Context, r *run) rueidis.RedisResult {
	exec := s.exec(r)
	result := s.conn.Run(ctx, s.script(), exec.Keys, exec.Args)
	s.noteChanges(r)
	return result
}

// noteChanges sees to it that the sender looks at the slot of a run that may have been carried out.
func (s *Store) noteChanges(r *run) {
	if s.regions != nil {
		s.regions.touch(slotOfKey(s.conn, r.keys[0]))
	}
}

// Parts returns, for each op on a quota, what each region has charged in the current period, by the region's name.
// It leaves out a region that has charged nothing.
func (s *Store) Parts(ctx context.Context, now int64, ops []count.Op) ([]map[string]int64, error) {
	if s.regions == nil {
		return nil, ErrNoRegions
	}
	runs := make([]rueidis.LuaExec, len(ops))
	for i := range ops {
		key := s.keyOf(&ops[i])
		runs[i].Keys = tallyKeys(s.prefix, slotOfKey(s.conn, key))
		runs[i].Args = []string{"parts", decimal(now), key, s.regions.name}
	}
	replies, err := s.runAll(ctx, runs)
	if err != nil {
		return nil, err
	}
	parts := make([]map[string]int64, len(ops))
	for i, reply := range replies {
		parts[i] = map[string]int64{}
		for pair := range slices.Chunk(reply, 2) {
			if charged := integer(pair[1]); charged != 0 {
				parts[i][pair[0]] = charged
			}
		}
	}
	return parts, nil
}

// runAll runs send.lua several times. The reply of a run that failed is nil, and the error is one of theirs.
func (s *Store) runAll(ctx context.Context, runs []rueidis.LuaExec) (replies [][]string, failure error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	for _, result := range s.conn.RunAll(ctx, sendScript(), runs) {
		reply, err := result.AsStrSlice()
		replies = append(replies, reply)
		failure = cmp.Or(failure, err)
	}
	return replies, failure
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// integer reads a number that a script has written, which Redis may give with an exponent. A missing one is 0.
func integer(text string) int64 {
	n, _ := strconv.ParseFloat(text, 64)
	return int64(n)
}
