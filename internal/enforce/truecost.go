package enforce

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir/internal/cost/graphql"
	"github.com/weir/weir/internal/policy"
)

// estimated reports whether the limit's charge is corrected once the answer is known.
func (j *Judgement) estimated(limit *policy.Limit) bool {
	return limit.Cost.Estimated || limit.Cost.GraphQL && j.Price != nil && j.Price.Refunds()
}

// correctable also covers a query that came as a hash, which the upstream may have forgotten and so not run.
func (j *Judgement) correctable(limit *policy.Limit) bool {
	return j.estimated(limit) || limit.Cost.GraphQL && j.Price != nil && j.Price.HasHashAlone()
}

// needsCost reports whether the store or the record counts the limit.
func (a *Applied) needsCost() bool { return !a.Tier.Unlimited || a.recorded }

// Metered is what a front must read of a response, so that the request's costs can be corrected.
type Metered struct {
	Header bool
	Fields []string // of a JSON body
	LLM    bool     // the body is a model's answer
	Whole  bool     // the body is a GraphQL answer, which is priced whole
}

// Metered returns what the request's limits need of its response.
func (j *Judgement) Metered() (m Metered) {
	m.LLM = j.fetches != ""
	for i := range j.Limits {
		if applied := &j.Limits[i]; applied.needsCost() {
			cost := &applied.Limit.Cost
			m.Header = m.Header || cost.ResponseHeader != ""
			if cost.ResponseJSON != nil {
				m.Fields = append(m.Fields, cost.ResponseJSON...)
			}
			m.LLM = m.LLM || cost.LLM != "" && j.LLM != nil
			m.Whole = m.Whole || cost.GraphQL && j.correctable(applied.Limit)
		}
	}
	return m
}

// CostHeaders names the response's headers that hold a cost, in lower case.
func (j *Judgement) CostHeaders() (names []string) {
	for i := range j.Limits {
		applied := &j.Limits[i]
		name := strings.ToLower(applied.Limit.Cost.ResponseHeader)
		if name != "" && applied.needsCost() && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// withHeaders returns costs, and those that a response's headers give for the other charges.
func (e *Enforcer) withHeaders(h http.Header, costs map[string]int64) map[string]int64 {
	if len(h) == 0 {
		return costs
	}
	all := map[string]int64{}
	maps.Copy(all, costs)
	for _, limit := range e.Policy().Limits {
		name := limit.CountsName()
		_, given := costFor(costs, name, limit.Unit)
		if given || limit.Cost.ResponseHeader == "" {
			continue
		}
		if cost, ok := figureIn(limit.Currency, h.Get(limit.Cost.ResponseHeader)); ok {
			all[name] = cost
		}
	}
	return all
}

// trueCosts returns the outcome's costs, and those that its response shows for the other limits.
func (a *Admission) trueCosts(o *Outcome) map[string]int64 {
	costs := maps.Clone(o.Costs)
	for i := range a.Limits {
		applied := &a.Limits[i]
		limit := applied.Limit
		if _, given := costFor(o.Costs, limit.Name, limit.Unit); given || !applied.needsCost() || !a.correctable(limit) {
			continue
		}
		if cost, known := a.trueCost(applied, o); known {
			if costs == nil {
				costs = map[string]int64{}
			}
			costs[limit.Name] = cost
		}
	}
	return costs
}

func (a *Admission) trueCost(applied *Applied, o *Outcome) (int64, bool) {
	if o.Unanswered { // the upstream may have done the work, so the estimate stands
		return a.unseenCost(applied), true
	}
	source := &applied.Limit.Cost
	if source.LLM != "" && a.Used != nil {
		return a.usedCost(applied, o), true
	}
	if cost, ok := figureIn(applied.Limit.Currency, o.Header.Get(source.ResponseHeader)); ok || o.Body == nil {
		return cost, ok
	}
	if source.GraphQL {
		return a.Price.Actual(o.Body.Body)
	}
	// A stream that was cut short shows only the least that was used.
	cost, ok := o.Body.Sum(source.ResponseJSON)
	return cost, ok && (!o.Cut || o.Body.Ended || cost > applied.Op.Cost)
}

// ReportsCost is true if the request's answer is to have extensions.cost.
func (j *Judgement) ReportsCost() bool { return j.Price != nil && j.GraphQL.ReportCost }

// CostReport returns extensions.cost, with the figures of the tightest limit that counts points.
func (a *Admission) CostReport(actual int64, known bool) *graphql.Report {
	report := &graphql.Report{Requested: a.Price.Cost, Actual: actual, HasActual: known}
	var tightest *Applied
	for i := range a.Limits {
		applied := &a.Limits[i]
		shown := applied.Limit.Cost.GraphQL && applied.ShowsNumbers()
		if shown && (tightest == nil || applied.Result.Tighter(&tightest.Result)) {
			tightest = applied
		}
	}
	if tightest == nil {
		return report
	}
	report.Maximum = tightest.Result.Size
	report.Available = tightest.Result.Remaining
	if known {
		report.Available = min(report.Available+report.Requested-actual, report.Maximum)
	}
	if rule := tightest.Op.Rule; rule.Window > 0 {
		report.RestoreRate = float64(rule.Amount) * 1e6 / float64(rule.Window)
	}
	return report
}
