package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// What a view covers.
const (
	ScopeFleet  = "fleet"
	ScopeSingle = "single"  // there is no Redis
	ScopeCutOff = "cut_off" // Redis is away, so it is this instance alone
)

// readGap is how long one reading serves all who look.
const readGap = 900 * time.Millisecond

// View is the fleet of one region.
type View struct {
	Scope     string     `json:"scope"`
	Region    string     `json:"region"`
	Traffic   traffic    `json:"traffic"`
	Instances []Instance `json:"instances"`
	Unlisted  int        `json:"unlisted"` // processes that count in this Redis, and do not report
	Closest   []Standing `json:"closest"`
}

// reader keeps what was read, so that each second is fetched again only if it has changed.
type reader struct {
	mu      sync.Mutex
	at      time.Time
	latest  *overview // nil without Redis, and while it is away
	closest []Standing
	seconds map[int64]fetchedSecond
}

type fetchedSecond struct {
	revision string
	figures  figures
}

// View returns the fleet, with its traffic in the last so many seconds, up to [MaxSeconds].
func (m *Monitor) View(ctx context.Context, seconds int) *View {
	return m.viewAt(context.WithoutCancel(ctx), time.Now(), seconds) // others share the reading
}

func (m *Monitor) viewAt(ctx context.Context, now time.Time, n int) *View {
	r := &m.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.at) >= readGap {
		m.read(ctx, now)
	}
	self := Instance{ID: m.id, description: m.status(now).description, Self: true, Seen: toSecond(m.enforcer.Now())}
	v := &View{Scope: ScopeSingle, Region: m.enforcer.Region(), Instances: []Instance{self}, Closest: r.closest}
	seconds := make([]figures, n)
	if r.latest != nil && m.fetchSeconds(ctx, seconds) != nil {
		r.latest = nil
	}
	if r.latest != nil {
		v.Scope = ScopeFleet
		m.addOthers(v, r.latest)
	} else {
		for i := range seconds {
			seconds[i] = m.history.figuresAt(m.secondOf(now) - int64(n-i))
		}
		if m.board != nil {
			v.Scope = ScopeCutOff
			v.Closest = []Standing{}
		}
	}
	v.Traffic = newTraffic(m.enforcer.Policy(), seconds)
	return v
}

// read needs the reader's lock.
func (m *Monitor) read(ctx context.Context, now time.Time) {
	r := &m.reader
	began := time.Now()
	defer func() { r.at = now.Add(time.Since(began) / 2) }() // so that those who waited for a slow one share it
	r.latest = nil
	m.collectNominees(now.Add(-time.Second / 4))
	if m.board == nil {
		r.closest = m.closest(ctx, nil, false)
		return
	}
	if m.reporter.failing.Load() { // the totals would lack this instance
		return
	}
	reading, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if o, err := m.board.readOverview(reading); err == nil {
		r.latest = o
		r.closest = m.closest(ctx, o.watchlist, m.hasMixedPolicies(o))
	}
}

// fetchSeconds fills in the fleet's latest seconds. It needs the reader's lock.
func (m *Monitor) fetchSeconds(ctx context.Context, seconds []figures) error {
	r := &m.reader
	end := r.latest.now.Unix() - lag
	first := end - int64(len(seconds))
	if r.seconds == nil {
		r.seconds = map[int64]fetchedSecond{}
	}
	maps.DeleteFunc(r.seconds, func(second int64, _ fetchedSecond) bool {
		_, stored := r.latest.revisions[second] // to keep one that Redis has lost would set this instance apart
		return !stored || second < end-MaxSeconds || second >= end
	})
	var changed []int64
	for second := first; second < end; second++ {
		if revision, ok := r.latest.revisions[second]; ok && revision != r.seconds[second].revision {
			changed = append(changed, second)
		}
	}
	for chunk := range slices.Chunk(changed, secondsPerScript) {
		reading, cancel := context.WithTimeout(ctx, patience)
		fetched, err := m.board.readTraffic(reading, chunk)
		cancel()
		if err != nil {
			return err
		}
		for i, second := range chunk {
			r.seconds[second] = fetchedSecond{r.latest.revisions[second], fetched[i].trimmed(maxCallers)}
		}
	}
	for i := range seconds {
		seconds[i] = r.seconds[first+int64(i)].figures
	}
	return nil
}

// isOther reports whether a status is that of another instance, which may still be running.
func (m *Monitor) isOther(o *overview, id string) bool {
	s := o.statuses[id]
	return id != m.id && !s.Stopped && o.now.Sub(s.seen) < droppedAfter
}

func (m *Monitor) hasMixedPolicies(o *overview) bool {
	own := m.enforcer.Policy().Digest
	for id, s := range o.statuses {
		if m.isOther(o, id) && s.Policy.Fingerprint != own {
			return true
		}
	}
	return false
}

func (m *Monitor) addOthers(v *View, o *overview) {
	_, unlisted := m.board.store.Members()
	for id, s := range o.statuses {
		delete(unlisted, s.StoreID)
		quiet := o.now.Sub(s.seen)
		if m.isOther(o, id) {
			v.Instances = append(v.Instances,
				Instance{ID: id, description: s.description, Silent: quiet >= silentAfter, Seen: toSecond(s.seen)})
		}
	}
	v.Unlisted = len(unlisted)
	slices.SortFunc(v.Instances, func(a, b Instance) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
	})
}
