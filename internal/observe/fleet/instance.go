package fleet

import (
	"time"
)

// Instance is one member of the fleet.
type Instance struct {
	ID string `json:"id"`
	description
	Self   bool      `json:"self"`
	Silent bool      `json:"silent"`
	Seen   time.Time `json:"seen"`
}

// status is what an instance writes to Redis about itself.
type status struct {
	description
	StoreID string `json:"store_id"` // among the heartbeats, which every process with a store has
	Stopped bool   `json:"stopped,omitempty"`
}

type description struct {
	Name       string       `json:"name"`
	Version    string       `json:"version"`
	Started    time.Time    `json:"started"`
	Starting   bool         `json:"starting"` // as in /readyz
	Policy     policyStatus `json:"policy"`
	Store      storeStatus  `json:"store"`
	LastMinute counts       `json:"last_minute"`
}

// policyStatus leaves out why a reload failed, since that can quote the policy.
type policyStatus struct {
	Fingerprint  string    `json:"fingerprint"`
	Loaded       time.Time `json:"loaded"`
	ReloadFailed bool      `json:"reload_failed"`
}

type storeStatus struct {
	State      string  `json:"state"`
	MeanMillis float64 `json:"mean_millis"`
	Degraded   int64   `json:"degraded"`
	Database   string  `json:"database,omitempty"`
}

func (m *Monitor) status(now time.Time) status {
	reloads := m.enforcer.Reloads()
	var s status
	s.description = description{
		Name: m.self.Name, Version: m.self.Version, Started: toSecond(m.started),
		Starting:   !m.enforcer.Fleet().Loaded() || !m.ready(),
		Policy:     policyStatus{m.enforcer.Policy().Digest, toSecond(reloads.Loaded), reloads.Err != nil},
		Store:      m.storeStatus(now),
		LastMinute: m.history.countsBefore(m.secondOf(now), 60),
	}
	if m.board != nil {
		s.StoreID, _ = m.board.store.Members()
	}
	return s
}

func (m *Monitor) storeStatus(now time.Time) storeStatus {
	health := m.enforcer.Health()
	mean := m.roundTrips.mean(now, health.Took, health.Answered)
	s := storeStatus{
		MeanMillis: float64(mean.Microseconds()) / 1000, Degraded: health.Degraded, Database: m.enforcer.Fleet().Database(),
	}
	switch {
	case m.board == nil:
		s.State = "memory"
	case !health.Available:
		s.State = "unavailable"
	case health.CatchingUp:
		s.State = "catching_up"
	default:
		s.State = "available"
	}
	return s
}

func toSecond(t time.Time) time.Time { return t.Truncate(time.Second).UTC() }
