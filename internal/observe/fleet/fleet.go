// Package fleet shows a whole fleet from any of its instances: its recent traffic, each instance, and the
// tenants that are closest to their limits. The dashboard and GET /v1/fleet show its [View].
//
// A [Monitor] adds each decision to a history in memory. Once started, it reports to Redis every two seconds,
// and Redis sums the traffic by the second. So a total does not depend on which instances are alive, and a
// read does not grow with their number. Nothing is read until somebody looks.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"sync"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/problem"
)

const (
	reportGap = 2 * time.Second
	// lag is how many seconds the fleet's traffic is behind, so that every instance has reported what is shown.
	lag = 3
	// silentAfter and droppedAfter run from an instance's latest report.
	silentAfter  = 3 * reportGap
	droppedAfter = time.Minute
	// patience bounds a report, and each part of a view.
	patience = 2 * time.Second
)

// Monitor is safe for concurrent use.
type Monitor struct {
	enforcer   *enforce.Enforcer
	id         string
	self       Self
	ready      func() bool
	roundTrips roundTrips
	started    time.Time
	history    history
	watchlist  watchlist
	board      *board // nil without Redis

	reporter reporter
	reader   reader
}

// Self is what an instance is called in the list.
type Self struct {
	Name    string // "" is the host's
	Version string // of Weir
}

// Observe returns a monitor of e's decisions from now on. Ready reports whether the record has been read.
func Observe(e *enforce.Enforcer, ready func() bool) *Monitor {
	m := &Monitor{enforcer: e, ready: ready, id: rand.Text()[:12], started: time.Now()}
	if store, ok := e.Engine().Store.(*redis.Store); ok {
		m.board = newBoard(store, e.Engine().Clock)
	}
	e.Observe(enforce.Observer{Decided: m.decided, Failed: m.failed})
	return m
}

func (m *Monitor) decided(_ context.Context, a *enforce.Admission) {
	m.history.add(m.secondOf(a.Began.Add(a.Took)), a, nil)
}

// failed counts a request that Weir turned away with an error, or an outage of identity would look like no traffic.
func (m *Monitor) failed(ctx context.Context, a *enforce.Admission, err *problem.Error) {
	if enforce.TurnedAway(ctx, err) {
		m.history.add(m.secondOf(a.Began.Add(a.Took)), a, err)
	}
}

// ID tells this instance from others of its name. It is new at each start.
func (m *Monitor) ID() string { return m.id }

// Start reports to the fleet until the enforcer is closed. It must come before any call of [Monitor.View].
func (m *Monitor) Start(self Self) {
	host, _ := os.Hostname() // without one, the id tells it from the others
	m.self = Self{clip(cmp.Or(self.Name, host)), clip(self.Version)}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { m.keepReporting(ctx) })
	m.enforcer.Observe(enforce.Observer{Closed: func() {
		stop()
		running.Wait()
		m.leave(time.Now())
	}})
}

func (m *Monitor) keepReporting(ctx context.Context) {
	m.report(ctx, time.Now())
	// Reports fall in the middle of a second, when no request is still being added to the one before.
	for {
		wait := reportGap - (time.Since(m.started)+reportGap-time.Second/2)%reportGap
		if count.Sleep(ctx, wait) != nil {
			return
		}
		m.report(ctx, time.Now())
	}
}

// secondOf counts from the start, so that setting the machine's clock does not disturb the history.
func (m *Monitor) secondOf(t time.Time) int64 { return max(0, int64(t.Sub(m.started)/time.Second)) }
