package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/policy"
)

// shownCallers is the length of a ranking.
const shownCallers = 10

// traffic is a stretch of the history of one instance, or of all.
type traffic struct {
	Total    counts      `json:"total"`
	Timeline []counts    `json:"timeline"` // by the second, oldest first
	Plans    []planRow   `json:"plans"`
	Shadows  []shadowRow `json:"shadows"`
	Refused  ranking     `json:"refused"`
	Warned   ranking     `json:"would_refuse"` // by the limits in shadow
}

type planRow struct {
	Plan string `json:"plan"`
	counts
}

type shadowRow struct {
	Limit string `json:"limit"`
	Next  bool   `json:"next"`
	counts
}

type ranking struct {
	Callers []callerRow `json:"callers"`
	Slack   int64       `json:"slack"` // how far too low a count may be
}

type callerRow struct {
	Subject string `json:"subject"`
	Clipped bool   `json:"clipped"`
	Plan    string `json:"plan"`
	Limit   string `json:"limit"`
	Count   int64  `json:"count"`
}

// newTraffic sums seconds, of which the oldest is first.
func newTraffic(p *policy.Policy, seconds []figures) traffic {
	t := traffic{Timeline: make([]counts, len(seconds)), Plans: []planRow{}, Shadows: []shadowRow{}}
	total := figures{}
	for i, second := range seconds {
		for of, n := range second {
			total[of] += n
			if of.Kind == ofPlan {
				t.Timeline[i] = t.Timeline[i].plus(of.counts(n))
			}
		}
		t.Total = t.Total.plus(t.Timeline[i])
	}
	plans := map[string]counts{}
	shadows := map[shadowLimit]counts{}
	for _, limit := range p.Limits {
		if limit.Shadow {
			shadows[shadowLimit{name: limit.Name}] = counts{}
		}
	}
	for of, n := range total {
		switch of.Kind {
		case ofPlan:
			plans[of.Plan] = plans[of.Plan].plus(of.counts(n))
		case ofShadow:
			limit := shadowLimit{of.Limit, of.Next}
			shadows[limit] = shadows[limit].plus(of.counts(n))
		}
	}
	for _, plan := range slices.Sorted(maps.Keys(plans)) {
		t.Plans = append(t.Plans, planRow{plan, plans[plan]})
	}
	for limit, c := range shadows {
		t.Shadows = append(t.Shadows, shadowRow{limit.name, limit.next, c})
	}
	slices.SortFunc(t.Shadows, func(a, b shadowRow) int {
		return cmp.Or(cmp.Compare(a.Limit, b.Limit), cmp.Compare(strconv.FormatBool(a.Next), strconv.FormatBool(b.Next)))
	})
	t.Refused = total.ranking(refused)
	t.Warned = total.ranking(wouldRefuse)
	return t
}

func (f figures) ranking(outcome string) ranking {
	r := ranking{Callers: []callerRow{}, Slack: f[figure{Kind: ofSlack, Outcome: outcome}]}
	callers := f.callers(outcome)
	for _, of := range callers[:min(len(callers), shownCallers)] {
		r.Callers = append(r.Callers, callerRow{of.Subject, of.Clipped, of.Plan, of.Limit, f[of]})
	}
	return r
}
