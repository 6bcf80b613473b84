package fleet

import (
	"sync"
	"time"
)

// roundTrips gives the mean of the last minute's calls to Redis. That of a long life would hide a slow Redis.
type roundTrips struct {
	mu     sync.Mutex
	before callTotals   // a minute ago
	since  []callTotals // the oldest first
}

type callTotals struct {
	at       time.Time
	took     time.Duration
	answered int64
}

// mean takes the totals since the start. It returns 0 if no call was answered in the last minute.
func (r *roundTrips) mean(now time.Time, took time.Duration, answered int64) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.since) > 0 && now.Sub(r.since[0].at) >= time.Minute {
		r.before = r.since[0]
		r.since = r.since[1:]
	}
	if len(r.since) == 0 || now.Sub(r.since[len(r.since)-1].at) >= time.Second {
		r.since = append(r.since, callTotals{now, took, answered})
	}
	return (took - r.before.took) / time.Duration(max(answered-r.before.answered, 1))
}
