package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// watched is how many counts of each class a watchlist keeps.
var watched = [classes]int{lasting: 100, passing: 20}

const (
	// longestWatch is for credits, which have no reset.
	longestWatch = 35 * 24 * time.Hour
	// shortestWatch lets a rate outlast the way to the other instances.
	shortestWatch = 10 * time.Second
)

// nominee is a count that was among the fullest when it was last seen. The list of them says only where to look.
type nominee struct {
	Subject string `json:"subject"`
	Plan    string `json:"plan"`
	Limit   string `json:"limit"`
	Rate    bool   `json:"rate,omitempty"`
	Used    int64  `json:"used"` // 0 takes it off the list
	Size    int64  `json:"size"`
	Seen    int64  `json:"seen"` // in Unix milliseconds, as Until is
	Until   int64  `json:"until"`
}

func (n nominee) class() int {
	if n.Rate {
		return passing
	}
	return lasting
}

func (n *nominee) see(now time.Time, used, size int64, reset time.Duration) {
	n.Used = used
	n.Size = size
	n.Seen = now.UnixMilli()
	n.Until = now.Add(max(cmp.Or(reset, longestWatch), shortestWatch)).UnixMilli()
}

// fullest merges lists, and keeps so many of each class, the fullest first. For one count the latest sight holds.
func fullest(now time.Time, keep [classes]int, lists ...[]nominee) []nominee {
	latest := map[[2]string]nominee{}
	for _, n := range slices.Concat(lists...) {
		if key := [2]string{n.Subject, n.Limit}; n.Seen >= latest[key].Seen {
			latest[key] = n
		}
	}
	sorted := slices.SortedFunc(maps.Values(latest), func(a, b nominee) int {
		return cmp.Or(cmp.Compare(shareOf(b.Used, b.Size), shareOf(a.Used, a.Size)),
			cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Limit, b.Limit))
	})
	kept := []nominee{}
	for _, n := range sorted {
		if n.Used > 0 && n.Until > now.UnixMilli() && keep[n.class()] > 0 {
			keep[n.class()]--
			kept = append(kept, n)
		}
	}
	return kept
}

// watchlist is what this instance has seen and Redis has not been told. Without Redis it is the whole list.
type watchlist struct {
	mu        sync.Mutex
	collected int64     // the first second of the history that is not in it
	nominees  []nominee // from requests
	// corrections are from the latest view. They are kept apart, since a count that has fallen would not make the list.
	corrections []nominee
	// written is the fleet's list as this instance last left it, and losses how often Redis had lost data by then.
	written []nominee
	losses  int64
}

// collectNominees moves the shortlists of the seconds that are over to the watchlist.
func (m *Monitor) collectNominees(now time.Time) {
	w := &m.watchlist
	w.mu.Lock()
	defer w.mu.Unlock()
	end := m.secondOf(now)
	clock := m.enforcer.Now()
	var seen []nominee
	for second := max(w.collected, end-MaxSeconds); second < end; second++ {
		at := clock.Add(m.started.Add(time.Duration(second+1) * time.Second).Sub(now))
		m.history.visit(second, func(t *tally) {
			for class, list := range t.nearest {
				for _, s := range list.entries {
					n := nominee{Subject: s.caller.name(), Plan: s.caller.plan, Limit: s.limit.Name, Rate: class == passing}
					n.see(at, s.used, s.size, s.reset)
					if !s.caller.clipped && !hasLongKey(n.Subject) {
						seen = append(seen, n)
					}
				}
			}
			t.nearest = [classes]shortlist{}
		})
	}
	w.collected = max(w.collected, end)
	w.nominees = fullest(clock, watched, w.nominees, w.corrections, seen)
}

// over returns the shared list with what this instance knows besides.
func (w *watchlist) over(shared []nominee, now time.Time) []nominee {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fullest(now, watched, shared, w.nominees, w.corrections)
}

// correct notes what a view found. An earlier correction stays while the shared list has its count.
func (w *watchlist) correct(found, shared []nominee) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, earlier := range w.corrections {
		same := func(n nominee) bool { return n.Subject == earlier.Subject && n.Limit == earlier.Limit }
		if !slices.ContainsFunc(found, same) && slices.ContainsFunc(shared, same) {
			found = append(found, earlier)
		}
	}
	w.corrections = found
}

// shareWatchlist merges what this instance has seen into the fleet's list. It tries once.
func (m *Monitor) shareWatchlist(ctx context.Context) error {
	w := &m.watchlist
	losses := m.enforcer.Health().Losses
	w.mu.Lock()
	news := slices.Concat(w.nominees, w.corrections)
	if losses > w.losses { // a tenant who has spent its quota may send no request that would list it again
		news = append(news, w.written...)
	}
	w.mu.Unlock()
	if len(news) == 0 {
		return nil
	}
	var written []nominee
	err := m.board.changeWatchlist(ctx, func(shared []nominee) []nominee {
		written = fullest(m.enforcer.Now(), watched, shared, news)
		return written
	})
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = written
	w.losses = losses
	told := func(n nominee) bool { return slices.Contains(news, n) }
	w.nominees = slices.DeleteFunc(w.nominees, told)
	w.corrections = slices.DeleteFunc(w.corrections, told)
	return nil
}
