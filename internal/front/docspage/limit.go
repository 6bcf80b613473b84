package docspage

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/money"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/xslices"
)

// Limit is an enforced limit. A secondary one has nothing from Algorithm on.
type Limit struct {
	Name        string      `json:"name"`
	Description string      `json:"description,omitempty"`
	Secondary   bool        `json:"secondary"`
	Overridable bool        `json:"overridable"`
	Routes      []Route     `json:"routes,omitempty"` // none is every request
	Except      []Route     `json:"except,omitempty"`
	When        []Condition `json:"when,omitempty"`
	Scope       string      `json:"scope"`
	// PerRegion marks concurrency under a global Scope, which only regions on one Redis share.
	PerRegion bool `json:"per_region,omitempty"`

	Algorithm       string         `json:"algorithm,omitempty"`
	Behaviour       string         `json:"behaviour,omitempty"`
	Unit            string         `json:"unit,omitempty"`
	Currency        money.Currency `json:"currency,omitempty"`
	Plans           []Allowance    `json:"plans,omitempty"`
	Cost            *Cost          `json:"cost,omitempty"`
	CountStatus     []string       `json:"count_status,omitempty"`
	FreeStatus      []string       `json:"free_status,omitempty"`
	CountRefusals   bool           `json:"count_refusals,omitempty"`
	BlockSeconds    float64        `json:"block_seconds,omitempty"`
	Timezone        string         `json:"timezone,omitempty"`
	StartDay        int            `json:"start_day,omitempty"`
	StartPeriod     string         `json:"start_period,omitempty"` // which StartDay is a day of
	Anniversary     string         `json:"anniversary,omitempty"`  // on which a year starts
	OwnTimezone     bool           `json:"own_timezone,omitempty"`
	TenantsCalendar bool           `json:"tenants_calendar,omitempty"` // an account's own billing day or zone applies
	OwnStartDay     bool           `json:"own_start_day,omitempty"`
	Next            *Change        `json:"next,omitempty"`
}

// Condition narrows a limit to some requests. Values that could name a customer or be a secret are left out.
type Condition struct {
	Attribute string   `json:"attribute"`
	Values    []string `json:"values,omitempty"`
}

// Allowance is one plan's numbers.
type Allowance struct {
	Plan           string   `json:"plan,omitempty"` // none is any plan that is not listed
	Unlimited      bool     `json:"unlimited,omitempty"`
	ByAgreement    bool     `json:"by_agreement,omitempty"`
	Prepaid        bool     `json:"prepaid,omitempty"` // the amount is the caller's balance
	Per            []string `json:"per,omitempty"`
	Amount         *int64   `json:"amount,omitempty"`
	WindowSeconds  float64  `json:"window_seconds,omitempty"`
	Period         string   `json:"period,omitempty"`
	Burst          int64    `json:"burst,omitempty"`
	MaxWaitSeconds float64  `json:"max_wait_seconds,omitempty"`
	OwnAmount      bool     `json:"own_amount,omitempty"` // each account has its own, so there is no Amount
	OwnBurst       bool     `json:"own_burst,omitempty"`
	Overage        string   `json:"overage,omitempty"` // unlimited, an amount or a percentage
	Boost          *Boost   `json:"boost,omitempty"`
}

// Boost is a higher rate that a customer may start.
type Boost struct {
	Factor       float64 `json:"factor"`
	LastsSeconds float64 `json:"lasts_seconds"`
	PerMonth     int     `json:"per_month"`
}

// Cost is what a request is charged.
type Cost struct {
	Default     int64            `json:"default"`
	Routes      []RouteCost      `json:"routes,omitempty"`
	Methods     map[string]int64 `json:"methods,omitempty"`
	Operations  map[string]int64 `json:"operations,omitempty"`
	GraphQL     bool             `json:"graphql,omitempty"`
	Tokens      string           `json:"llm_tokens,omitempty"` // which of a model call's are counted
	Estimated   bool             `json:"estimated,omitempty"`
	RequestJSON []string         `json:"estimate_fields,omitempty"`
	ActualJSON  []string         `json:"actual_fields,omitempty"`
}

// RouteCost is the cost of a request on one route.
type RouteCost struct {
	Route
	Cost int64 `json:"cost"`
}

// Change is a limit's announced numbers.
type Change struct {
	Announced time.Time   `json:"announced,omitzero"`
	Emergency string      `json:"emergency,omitempty"`
	Plans     []Allowance `json:"plans"`
	Steps     []Step      `json:"steps"`
}

// Step is the share of callers who have the new numbers from a time on.
type Step struct {
	From    time.Time `json:"from"`
	Percent float64   `json:"percent"`
}

// Plans returns the plans that a limit covers, with anonymous first unless the policy places it.
func Plans(p *policy.Policy, l *policy.Limit) []*policy.Plan {
	plans := slices.Clone(p.Plans)
	if !slices.ContainsFunc(plans, func(plan *policy.Plan) bool { return plan.Name == policy.Anonymous }) {
		plans = slices.Insert(plans, 0, &policy.Plan{Name: policy.Anonymous})
	}
	return slices.DeleteFunc(plans, func(plan *policy.Plan) bool { return !l.CoversPlan(plan.Name) })
}

func isPlan(c policy.Condition) bool { return c.Attr.Kind == policy.AttrPlan }

// rowsOf returns the plans that a limit's table lists. The one without a name stands for all others.
func rowsOf(p *policy.Policy, l *policy.Limit) []*policy.Plan {
	plans := Plans(p, l)
	others := &policy.Plan{}
	hasOwn := func(unpublished bool) bool {
		return slices.ContainsFunc(plans, func(plan *policy.Plan) bool {
			return plan.Unpublished == unpublished && l.Plans[plan.Name] == nil
		})
	}
	switch {
	case slices.ContainsFunc(l.When, isPlan):
		return plans
	case !l.VariesByPlan():
		return []*policy.Plan{others}
	}
	others.Unpublished = hasOwn(true) && !hasOwn(false) // or that row would show an unpublished plan's numbers
	return append(plans, others)
}

func limitOf(p *policy.Policy, l *policy.Limit) Limit {
	out := Limit{
		Name: l.Name, Description: l.Description, Secondary: l.Secondary, Overridable: l.Overridable, Scope: "global",
		Routes: xslices.Map(l.Routes, routeOf), Except: xslices.Map(l.Except, routeOf),
		When: xslices.Map(l.When, conditionOf),
	}
	out.PerRegion = l.PerRegion() && !l.Regional
	if l.Regional {
		out.Scope = "region"
	}
	if l.Secondary {
		return out
	}
	rule := l.Own.Rule
	rows := rowsOf(p, l)
	out.Algorithm = rule.Algorithm()
	out.Behaviour = behaviours[rule.Kind]
	out.Unit = unitOf(l)
	out.Currency = l.Currency
	out.Plans = allowances(rows, l.TierFor)
	out.FreeStatus = statusClasses(l.FreeStatus)
	if l.FreeStatus == nil {
		out.CountStatus = statusClasses(l.CountStatus)
	}
	out.CountRefusals = l.CountRefusals
	if rule.IsBalance() {
		out.Behaviour = creditsBehaviour
	} else if rule.Kind == algo.Quota {
		out.Timezone = rule.Calendar.Zone.String()
		out.OwnStartDay = l.StartDay != nil
		out.OwnTimezone = l.Timezone != nil
		out.TenantsCalendar = hasTenants(p) && slices.ContainsFunc(l.Tiers(), (*policy.Tier).FollowsTenant)
		if !out.OwnStartDay && rule.Calendar.Period == algo.Year {
			out.Anniversary = policy.DescribeAnniversary(rule.Calendar)
		} else if !out.OwnStartDay && rule.Calendar.Period != algo.Day {
			out.StartDay = rule.Calendar.StartDay
			out.StartPeriod = rule.Calendar.Period.String()
		}
	}
	if slices.ContainsFunc(out.Plans, func(a Allowance) bool { return !a.ByAgreement }) {
		out.Cost = costOf(p, l.Cost)
		if l.IsPricedByModel() {
			out.Cost.Default = 0
		}
		if l.Block != nil {
			out.BlockSeconds = seconds(l.Block.Window)
		}
	}
	if n := l.Next; n != nil {
		if plans := allowances(rows, n.TierFor); len(plans) > 0 {
			out.Next = &Change{n.Announced.UTC(), n.Emergency, plans, xslices.Map(n.Steps, stepOf)}
		}
	}
	return out
}

// hasTenants reports whether callers are known by keys in the record.
func hasTenants(p *policy.Policy) bool {
	return slices.ContainsFunc(p.Identify.Sources, func(s policy.IdentitySource) bool {
		return s.APIKey != nil && s.APIKey.File == ""
	})
}

func unitOf(l *policy.Limit) string {
	if l.Currency.IsMoney() {
		return "US dollars"
	}
	if l.Cost.NeedsQuery() || l.Cost.Methods != nil && !l.IsCredits() {
		return cmp.Or(l.Unit, "points")
	}
	if l.IsCredits() {
		return cmp.Or(l.Unit, "credits")
	}
	return cmp.Or(l.Unit, "requests")
}

func conditionOf(c policy.Condition) Condition {
	switch c.Attr.Kind {
	case policy.AttrPlan, policy.AttrRoute, policy.AttrMethod, policy.AttrHost, policy.AttrPath, policy.AttrCustom,
		policy.AttrModel:
		return Condition{c.Attr.String(), c.Shown()}
	default:
		return Condition{Attribute: c.Attr.String()}
	}
}

func allowances(plans []*policy.Plan, tierFor func(plan string) *policy.Tier) (rows []Allowance) {
	for _, plan := range plans {
		tier := tierFor(plan.Name)
		if tier == nil {
			continue
		}
		a := Allowance{Plan: plan.Name, ByAgreement: plan.Unpublished, Unlimited: tier.Unlimited && !plan.Unpublished}
		if !a.ByAgreement && !a.Unlimited {
			rule := tier.Rule
			a.OwnAmount = tier.Attrs.Amount != ""
			if !a.OwnAmount {
				a.Amount = new(rule.Amount)
			}
			a.Overage = tier.Overage.String()
			if b := tier.Boost; b != nil && (a.OwnAmount || rule.Amount > 0) && plan.Name != policy.Anonymous {
				a.Boost = &Boost{b.Factor(), b.Lasts.Seconds(), b.PerMonth}
			}
			a.WindowSeconds = seconds(rule.Window)
			a.MaxWaitSeconds = seconds(rule.MaxWait)
			a.Per = xslices.Map(tier.Per, policy.Attr.String)
			if a.Per == nil {
				a.Per = []string{"global"}
			}
			switch {
			case rule.IsBalance():
				a.Prepaid = true
				a.Amount = nil
			case rule.Kind == algo.TokenBucket:
				a.Burst = tier.FixedBurst()
				a.OwnBurst = a.Burst == 0 && tier.HasCallersNumbers()
			case rule.Kind == algo.Quota:
				a.Period = rule.Calendar.Period.String()
			}
		}
		rows = append(rows, a)
	}
	return rows
}

func costOf(p *policy.Policy, c policy.Cost) *Cost {
	var tokens string
	if c.LLM != "" {
		tokens = c.LLM.Noun()
	}
	out := &Cost{
		Tokens:  tokens,
		Default: c.Default, GraphQL: c.GraphQL, Estimated: c.Estimated && !c.GraphQL,
		RequestJSON: c.RequestJSON, ActualJSON: c.ResponseJSON, Methods: c.Methods, Operations: c.Operations,
	}
	for _, r := range p.Routes {
		if cost, ok := c.Routes[r]; ok {
			out.Routes = append(out.Routes, RouteCost{routeOf(r), cost})
		}
	}
	return out
}

func stepOf(s policy.Step) Step {
	percent, _ := strconv.ParseFloat(fmt.Sprintf("%.10f", s.Share*100), 64) // 0.07 is not quite 7%
	return Step{s.From.UTC(), percent}
}

// statusClasses writes sorted statuses, with a whole class as 4xx.
func statusClasses(statuses []int) (classes []string) {
	for i := 0; i < len(statuses); i++ {
		if s := statuses[i]; s%100 == 0 && i+99 < len(statuses) && statuses[i+99] == s+99 {
			classes = append(classes, strconv.Itoa(s/100)+"xx")
			i += 99
		} else {
			classes = append(classes, strconv.Itoa(s))
		}
	}
	return classes
}

func seconds(micros int64) float64 { return float64(micros) / 1e6 }

var limitAmounts = money.Fields{
	"plans.amount", "plans.burst", "next.plans.amount", "next.plans.burst", "cost.default", "cost.routes.cost",
	"cost.methods.*",
}

// MarshalJSON writes money in dollars.
func (l Limit) MarshalJSON() ([]byte, error) {
	type plain Limit
	return limitAmounts.Marshal(plain(l), l.Currency)
}

// Figure writes one of the limit's amounts for the page.
func (l Limit) Figure(amount int64) string {
	if l.Currency.IsMoney() {
		return text(l.Currency.Format(amount))
	}
	return humanize.Comma(amount)
}
