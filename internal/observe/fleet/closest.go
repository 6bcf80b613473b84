package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/money"
)

// How many counts of each class a view reads, and how many of those it shows.
var (
	checked = [classes]int{lasting: 20, passing: 6}
	shown   = [classes]int{lasting: 10, passing: 3}
)

// Standing is where a tenant stands under one limit.
type Standing struct {
	Subject    string         `json:"subject"`
	Plan       string         `json:"plan"`
	Name       string         `json:"name"`
	Unit       string         `json:"unit,omitempty"`
	Currency   money.Currency `json:"currency,omitempty"`
	Limit      int64          `json:"limit"`
	Used       int64          `json:"used"`
	Reset      int64          `json:"reset"` // seconds from now
	Credits    bool           `json:"credits,omitempty"`
	Overridden bool           `json:"overridden,omitempty"`

	asSeen bool // the figures are those of the latest request
}

var standingAmounts = money.Fields{"limit", "used"}

// MarshalJSON writes money in dollars.
func (s Standing) MarshalJSON() ([]byte, error) {
	type plain Standing
	return standingAmounts.Marshal(plain(s), s.Currency)
}

// closest reads the counts at the top of the watchlist again, since a reset, an override, a grant or a
// settlement may have come after their latest request. What it finds corrects the list.
//
// While the fleet's policies are mixed, what this one does not limit may be limited by another, so it is passed over.
func (m *Monitor) closest(ctx context.Context, shared []nominee, mixed bool) []Standing {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	now := m.enforcer.Now()
	nominees := m.watchlist.over(shared, now)
	if mixed { // first, so that they take none of the reads
		nominees = slices.DeleteFunc(nominees, m.lacksLimit)
	}
	nominees = fullest(now, checked, nominees)
	standings := make([]*Standing, len(nominees))
	var reads sync.WaitGroup
	for i, n := range nominees {
		reads.Go(func() { standings[i] = m.standingOf(ctx, n, now) })
	}
	reads.Wait()

	var found []nominee
	read := map[nominee]*Standing{}
	for i, n := range nominees {
		s := standings[i]
		if s == nil || mixed && s.Limit == 0 {
			continue
		}
		if !s.asSeen {
			n.see(now, s.Used, s.Limit, time.Duration(s.Reset)*time.Second)
		}
		found = append(found, n)
		read[n] = s
	}
	closest := []Standing{}
	for _, n := range fullest(now, shown, found) {
		closest = append(closest, *read[n])
	}
	m.watchlist.correct(found, shared)
	return closest
}

func (m *Monitor) lacksLimit(n nominee) bool {
	_, err := m.enforcer.Policy().Limit(n.Limit)
	return err != nil
}

// standingOf returns nil if the count cannot be read now, and an empty standing if it does not limit the tenant here.
func (m *Monitor) standingOf(ctx context.Context, n nominee, now time.Time) *Standing {
	subject, err := enforce.ParseSubject(n.Subject)
	if err != nil {
		return &Standing{}
	}
	limit, err := m.enforcer.Policy().Limit(n.Limit)
	if err != nil {
		return &Standing{}
	}
	query, listed := m.enforcer.WithLatestPlan(enforce.Query{Subject: subject, Limit: n.Limit}, n.Plan)
	usage, failure := m.enforcer.Usage(ctx, query)
	if failure != nil || len(usage.Limits) == 0 || usage.Limits[0].Degraded {
		health := m.enforcer.Health()
		if ctx.Err() != nil || !health.Available || health.CatchingUp || !m.enforcer.Fleet().Loaded() {
			return nil
		}
		return &Standing{}
	}
	u := usage.Limits[0]
	s := &Standing{
		Subject: n.Subject, Plan: usage.Plan, Name: u.Name, Unit: u.Unit, Currency: u.Currency,
		Limit: u.Limit, Used: u.Used, Reset: u.Reset, Credits: u.Balance != nil, Overridden: u.Override != nil,
	}
	// Numbers that come from a token's or a lookup's attributes are known only to a request.
	if !listed && !s.Overridden && !limit.TierFor(usage.Plan).Attrs.IsZero() {
		s.Limit = n.Size
		s.Used = n.Used
		s.Reset = (n.Until - now.UnixMilli()) / 1000
		s.asSeen = true
	}
	if s.Limit <= 0 || u.Shadow {
		return &Standing{}
	}
	return s
}
