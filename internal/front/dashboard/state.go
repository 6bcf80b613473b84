package dashboard

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
)

// state is what the page asks of this instance each second. Making it takes no call to Redis.
type state struct {
	Now     time.Time        `json:"now"`
	Uptime  int64            `json:"uptime"` // seconds
	Policy  policyState      `json:"policy"`
	Store   storeState       `json:"store"`
	Regions *enforce.Regions `json:"regions"`
	Queue   *queueState      `json:"queue"`
	Record  string           `json:"record"` // "none", "memory" or "durable"
}

type policyState struct {
	Name        string      `json:"name"`
	Version     string      `json:"version"`
	ReloadError string      `json:"reload_error"`
	Plans       []string    `json:"plans"`
	Overridable []limitForm `json:"overridable"`
	Grantable   []grantForm `json:"grantable"`
}

// grantForm is a limit that takes grants: credits, or else a quota to top up.
type grantForm struct {
	Name    string `json:"name"`
	Credits bool   `json:"credits"`
}

// limitForm is a limit, and the numbers that an override of it can have.
type limitForm struct {
	Name   string   `json:"name"`
	Fields []string `json:"fields"`
}

type storeState struct {
	Shared     bool    `json:"shared"`
	Available  bool    `json:"available"`
	Degraded   int64   `json:"degraded"`
	Failures   int64   `json:"failures"`
	MeanMillis float64 `json:"mean_millis"`
	Keys       int64   `json:"keys"`
	Evicted    int64   `json:"evicted"`

	Ready      bool      `json:"ready"`    // the overrides have been read
	Database   string    `json:"database"` // its health, or "" with none
	CatchingUp bool      `json:"catching_up"`
	Owed       int       `json:"owed"`
	Dropped    int64     `json:"dropped"`
	Losses     int64     `json:"losses"`
	Restored   int64     `json:"restored"`
	LastLoss   time.Time `json:"last_loss,omitzero"`
}

type queueState struct {
	Limit    int `json:"limit"`
	InFlight int `json:"in_flight"`
	Waiting  int `json:"waiting"`
}

func (d *Dashboard) state(now time.Time) state {
	p := d.enforcer.Policy()
	s := state{
		Now: now, Uptime: int64(now.Sub(d.started) / time.Second),
		Policy: newPolicyState(p, d.enforcer.Reloads()), Store: d.storeState(), Record: d.recordKind(),
		Regions: d.enforcer.Regions(),
	}
	if queue := d.enforcer.Queue(); queue != nil {
		stats := queue.Stats()
		s.Queue = &queueState{stats.Limit, stats.InFlight, stats.Waiting}
	}
	return s
}

func (d *Dashboard) recordKind() string {
	switch {
	case d.record == nil:
		return "none"
	case d.record.DB.Durable():
		return "durable"
	default:
		return "memory"
	}
}

func newPolicyState(p *policy.Policy, reloads enforce.Reloads) policyState {
	s := policyState{Name: p.Name, Version: p.Digest, Plans: []string{}, Overridable: []limitForm{}}
	s.Grantable = []grantForm{}
	if reloads.Err != nil {
		s.ReloadError = reloads.Err.Error()
	}
	s.Plans = append(s.Plans, p.PlanNames()...)
	for _, limit := range p.Limits {
		if limit.Overridable && countsCallers(limit) {
			s.Overridable = append(s.Overridable, limitForm{limit.Name, fieldsOf(limit)})
		}
		if limit.Own.Rule.Kind == algo.Quota && countsCallers(limit) {
			s.Grantable = append(s.Grantable, grantForm{limit.Name, limit.IsCredits()})
		}
	}
	return s
}

// countsCallers reports whether, on some plan, the limit counts by something that an override can name.
func countsCallers(limit *policy.Limit) bool {
	for _, tier := range limit.Plans {
		if slices.ContainsFunc(tier.Per, policy.Attr.NamesCaller) {
			return true
		}
	}
	return slices.ContainsFunc(limit.Own.Per, policy.Attr.NamesCaller)
}

func fieldsOf(limit *policy.Limit) []string {
	if limit.IsCredits() {
		return []string{} // it can only be lifted
	}
	switch limit.Own.Rule.Kind {
	case algo.TokenBucket:
		return []string{"rate", "burst"}
	case algo.LeakyBucket:
		return []string{"rate", "max_wait"}
	case algo.Quota:
		return []string{"quota"}
	case algo.Concurrency:
		return []string{"concurrency"}
	default:
		return []string{"rate"}
	}
}

func (d *Dashboard) storeState() storeState {
	health := d.enforcer.Health()
	return storeState{
		Shared:     d.enforcer.Engine().Store.Shared(),
		Available:  health.Available,
		Degraded:   health.Degraded,
		Failures:   health.TimedOut + health.Failed,
		MeanMillis: health.Took.Seconds() * 1000 / float64(max(health.Answered, 1)),
		Keys:       int64(health.Keys),
		Evicted:    health.Evicted,
		Ready:      d.enforcer.Fleet().Loaded(),
		Database:   d.enforcer.Fleet().Database(),
		CatchingUp: health.CatchingUp,
		Owed:       health.Owed,
		Dropped:    health.Dropped,
		Losses:     health.Losses,
		Restored:   health.Restored,
		LastLoss:   health.LastLoss,
	}
}
