package redis

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/count/redis/conn"
)

const (
	heartbeatGap = time.Second
	// aliveFor is how long after its latest heartbeat an instance still counts.
	aliveFor = 5 * time.Second
	// maxWaitForOthers bounds each wait for the other instances after an outage, since one may have died in it.
	maxWaitForOthers = 3 * time.Second
)

var (
	//go:embed roster.lua
	rosterSource string
	rosterScript = conn.NewScript(rosterSource)
)

// roster is which instances use one server, as this instance last heard from it.
// A Cluster has one for each primary, which outlives a failover.
type roster struct {
	key  string
	slot int // of key, or noSlot

	announced atomic.Int64 // the time of the latest heartbeat whose loss the others were told of

	mu       sync.Mutex
	previous int64            // the time of our latest heartbeat
	others   map[string]other // those taken to be alive, by id
	// back is when heartbeats began to be answered again, and lost when Redis was last found to have lost one.
	back, lost time.Time
	backAt     int64 // back, on Redis's clock
}

// other has the times of another instance's latest heartbeat, and of the latest at which it owed nothing.
// They are 0 if Redis has lost them.
type other struct{ alive, clear int64 }

var errHeartbeatLost = errors.New("the latest heartbeat is gone from Redis")

// clearNow is the state of an instance that owes nothing. It names the time, because a heartbeat that is
// held up in a stall would otherwise vouch for what was served after it was sent.
func (s *Store) clearNow() string { return strconv.FormatInt(s.known.now(), 10) }

// beat tells Redis this instance's state, which is "owing", "leaving" or from clearNow, and reads the others.
func (s *Store) beat(ctx context.Context, r *roster, state string) error {
	previous := r.latestHeartbeat()
	sent := time.Now()
	reply, err := s.runRoster(ctx, r, state, previous)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.back = time.Time{}
		return err
	}
	now, err := strconv.ParseInt(reply[0], 10, 64)
	if err != nil {
		r.back = time.Time{}
		r.lost = time.Now()
		return errHeartbeatLost
	}
	if took := time.Since(sent); took < s.timeout() || previous == 0 { // a slow answer says little of the time
		s.known.offset.Store(now - sent.Add(took/2).UnixMicro())
	}
	r.read(s.id, now, reply[1:])
	return nil
}

// runRoster runs roster.lua.
func (s *Store) runRoster(ctx context.Context, r *roster, state string, previous int64) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	args := []string{s.id, state, strconv.FormatInt(previous, 10)}
	return s.conn.Run(ctx, rosterScript, []string{r.key}, args).AsStrSlice()
}

// latestHeartbeat returns its time on Redis's clock, or 0.
func (r *roster) latestHeartbeat() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.previous
}

// read takes in the set, as names and scores in turn. It needs mu.
func (r *roster) read(self string, now int64, set []string) {
	r.previous = now
	if r.back.IsZero() {
		r.back = time.Now()
		r.backAt = now
	}
	listed := map[string]other{}
	for pair := range slices.Chunk(set, 2) {
		id, isClear := strings.CutSuffix(pair[0], "+")
		score, _ := strconv.ParseFloat(pair[len(pair)-1], 64)
		o := listed[id]
		if isClear {
			o.clear = int64(score)
		} else {
			o.alive = int64(score)
		}
		listed[id] = o
	}
	delete(listed, self)

	// Nobody could beat during an outage, so those who were alive before it get time to come back.
	// One that is missing has left, unless Redis has lost it.
	justBack := time.Since(r.back) < aliveFor
	for id := range r.others {
		if _, present := listed[id]; !present && justBack && time.Since(r.lost) < aliveFor {
			listed[id] = other{}
		}
	}
	maps.DeleteFunc(listed, func(id string, o other) bool {
		_, wasAlive := r.others[id]
		return o.alive < now-aliveFor.Microseconds() && (!wasAlive || !justBack)
	})
	r.others = listed
}

// forgetHeartbeat lets the next heartbeat be written, once what was lost has been put back.
func (r *roster) forgetHeartbeat() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.previous = 0
}

// interrupted notes that Redis failed, so that the wait for the others starts again.
// It returns the time of the latest heartbeat, or 0.
func (r *roster) interrupted() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.back = time.Time{}
	return r.previous
}

// restartWait gives the others their whole time to write what they served, from now.
func (r *roster) restartWait() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.back = time.Now()
}

func (r *roster) size() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return 1 + len(r.others)
}

// awaitsRestoration reports whether, after a loss, another instance has yet to put back what it knows.
func (r *roster) awaitsRestoration() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.lost) < maxWaitForOthers && r.any(func(o other) bool { return o.alive == 0 })
}

// awaitsDelivery reports whether, after an outage, another instance has yet to write what it served.
func (r *roster) awaitsDelivery() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.back.IsZero() ||
		time.Since(r.back) < maxWaitForOthers && r.any(func(o other) bool { return o.clear < r.backAt })
}

// waitedLongEnough reports whether the wait after an outage is over, whatever is still owed.
func (r *roster) waitedLongEnough() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.back.IsZero() && time.Since(r.back) >= maxWaitForOthers
}

func (r *roster) any(holds func(other) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.others)), holds)
}

// instances is how many share what remains in an outage.
func (s *Store) instances() int64 { return s.fleetSize.Load() }

// Members returns this store's id, and those of the others that are alive. It makes no call to Redis.
func (s *Store) Members() (self string, others map[string]bool) {
	others = map[string]bool{}
	for _, server := range s.servers() {
		if r := server.roster.Load(); r != nil {
			r.mu.Lock()
			for id := range r.others {
				others[id] = true
			}
			r.mu.Unlock()
		}
	}
	return s.id, others
}

// countInstances takes the largest of the rosters, since that of a server that is down stands still.
func (s *Store) countInstances() {
	size := 1
	for _, server := range s.servers() {
		if r := server.roster.Load(); r != nil {
			size = max(size, r.size())
		}
	}
	s.fleetSize.Store(int64(size))
	s.known.mu.Lock()
	defer s.known.mu.Unlock()
	s.known.news.wanted = size > 1 && !s.newsRefused.Load()
}

// welcome counts an instance at once, since Redis may fail before the next heartbeat.
func (s *Store) welcome(id string) {
	s.rosters.Range(func(_, value any) bool {
		r := value.(*roster)
		r.mu.Lock()
		defer r.mu.Unlock()
		if _, counted := r.others[id]; !counted && r.others != nil {
			r.others[id] = other{alive: r.previous}
		}
		return true
	})
	s.countInstances()
}

// retellsTo reports whether it falls to this instance to tell a newcomer all that is known. It falls to the least id.
func (s *Store) retellsTo(newcomer string) bool {
	first := true
	s.rosters.Range(func(_, value any) bool {
		r := value.(*roster)
		r.mu.Lock()
		defer r.mu.Unlock()
		for id, o := range r.others {
			first = first && (id == newcomer || id > s.id || o.alive < r.previous-2*second)
		}
		return first
	})
	return first
}

// rosterOf returns nil for a Cluster's node that has no slots.
func (s *Store) rosterOf(server *server) *roster {
	slot := noSlot
	if server.node != nil {
		var owns bool
		slot, owns = s.conn.FirstSlot(server.node)
		if !owns {
			return nil
		}
	}
	key := string(appendFleetKey(nil, s.prefix, slot)) + "instances"
	r, _ := s.rosters.LoadOrStore(slot, &roster{key: key, slot: slot})
	server.roster.Store(r.(*roster))
	return r.(*roster)
}
