package fleet

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// reportedCallers is how many refused callers an instance reports for a second, and how many for shadow limits.
	reportedCallers = 16
	// secondsPerScript keeps each script short, since decisions wait behind it.
	secondsPerScript = 5
	// exchangeGap is how much each instance adds to the time between exchanges of the watchlist,
	// so that a fleet of any size makes about ten a second at most.
	exchangeGap = 100 * time.Millisecond
)

// reporter is how far the reports have come. Only the one goroutine that reports changes it.
type reporter struct {
	next      int64     // the first second of the history that Redis may lack
	stored    int64     // the second after the latest that Redis said it had
	origin    time.Time // the start of the history on the fleet's clock, or zero until Redis has answered
	exchanged time.Time // when the watchlist last was
	failing   atomic.Bool
}

// reportedSecond is the traffic of one second of the history.
type reportedSecond struct {
	own, fleet int64 // the second in the history, and on the fleet's clock
	figures    figures
}

// report tells the fleet of this instance, and of the seconds that are over.
func (m *Monitor) report(ctx context.Context, now time.Time) {
	m.collectNominees(now)
	if m.board == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r := &m.reporter
	err := m.send(ctx, now, m.status(now), m.secondOf(now))
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	if err != nil && !r.failing.Load() && m.enforcer.Health().Available { // the store logs an outage itself
		m.enforcer.Logger().Warn("cannot report to the fleet, so the dashboard shows this instance alone", "error", err)
	}
	r.failing.Store(err != nil)
	if err == nil && now.Sub(r.exchanged) >= time.Duration(m.enforcer.Health().Instances)*exchangeGap {
		r.exchanged = now
		_ = m.shareWatchlist(ctx) // what is not shared waits for the next turn
	}
}

// leave reports the last of the traffic, and takes this instance off the list.
func (m *Monitor) leave(now time.Time) {
	if m.board == nil || m.reporter.failing.Load() || !m.enforcer.Health().Available {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience/2)
	defer cancel()
	last := m.status(now)
	last.Stopped = true
	m.collectNominees(now.Add(time.Second))
	if m.send(ctx, now, last, m.secondOf(now)+1) == nil { // or else it falls silent, and is dropped
		_ = m.shareWatchlist(ctx)
	}
}

// send writes s, and the seconds before end that Redis may lack. After an outage or a loss that is the whole history.
func (m *Monitor) send(ctx context.Context, now time.Time, s status, end int64) error {
	r := &m.reporter
	began := time.Now()
	fleetNow, err := m.board.writeStatus(ctx, m.id, s)
	if err != nil {
		return err
	}
	// The origin follows the fleet's clock, but not the jitter of a round trip, which would leave gaps in the chart.
	origin := fleetNow.Add(-now.Sub(m.started))
	if r.origin.IsZero() || origin.Sub(r.origin).Abs() > time.Second/2+time.Since(began) {
		r.origin = origin
	}
	return m.sendTraffic(ctx, end)
}

func (m *Monitor) sendTraffic(ctx context.Context, end int64) error {
	r := &m.reporter
	first := r.origin.Round(time.Second).Unix()
	oldest := max(0, end-MaxSeconds)
	var seconds []reportedSecond
	for second := max(r.next, oldest); second < end; second++ {
		if f := m.history.figuresAt(second); len(f) > 0 {
			seconds = append(seconds, reportedSecond{second, first + second, f.concealed().trimmed(reportedCallers)})
		}
	}
	chunks := slices.Collect(slices.Chunk(seconds, secondsPerScript))
	if len(chunks) == 0 && r.stored > oldest { // an idle instance must learn of a loss too
		chunks = append(chunks, nil)
	}
	for _, chunk := range chunks {
		stored, err := m.board.addTraffic(ctx, m.id, r.stored, chunk)
		if err != nil {
			return err
		}
		lost := stored < r.stored
		r.next, r.stored = stored, stored
		if lost {
			return m.sendTraffic(ctx, end)
		}
	}
	r.next = end
	return nil
}
