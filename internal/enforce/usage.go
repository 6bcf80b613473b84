package enforce

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/money"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
	"github.com/weir/weir/internal/web/wire"
)

// Usage is where a subject stands.
type Usage struct {
	Subject string       `json:"subject"`
	Plan    string       `json:"plan"`
	Limits  []LimitUsage `json:"limits"`
	Skipped []Skipped    `json:"skipped,omitempty"`
	Regions *Regions     `json:"regions,omitempty"` // for operators, if there are peers
}

// LimitUsage is one counter.
type LimitUsage struct {
	Name      string         `json:"name"`
	Key       string         `json:"key,omitempty"`
	Unit      string         `json:"unit,omitempty"`
	Currency  money.Currency `json:"currency,omitempty"`
	Unlimited bool           `json:"unlimited,omitempty"`
	// Balance is set for credits, and is negative in debt. Their Limit and Used run from the latest grant or expiry.
	Balance      *int64          `json:"balance,omitempty"`
	TopUps       int64           `json:"top_ups,omitempty"` // the part of a quota's Limit that they are
	Limit        int64           `json:"limit"`
	Used         int64           `json:"used"` // it can be more than Limit
	Remaining    int64           `json:"remaining"`
	Reset        int64           `json:"reset"`                  // seconds from now
	BlockedUntil time.Time       `json:"blocked_until,omitzero"` // the end of a lockout
	Shared       bool            `json:"shared,omitempty"`       // others use the same count
	Shadow       bool            `json:"shadow,omitempty"`
	Degraded     bool            `json:"degraded,omitempty"` // not read from the shared store
	Override     *state.Override `json:"override,omitempty"`
	Overage      *OverageUsage   `json:"overage,omitempty"`
	Boosted      bool            `json:"boosted,omitempty"`
	Fallback     string          `json:"fallback,omitempty"` // which attribute could not be used
	// With peers, either the count is this region's own, or a quota has each region's part of it.
	Regional bool         `json:"regional,omitempty"`
	Parts    []RegionPart `json:"parts,omitempty"`
}

// Skipped is a limit whose counter the subject does not determine.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Usage reads a subject's counters, and charges nothing.
func (e *Enforcer) Usage(ctx context.Context, query Query) (*Usage, *problem.Error) {
	ev, usage, err := e.countersOf(query)
	if err != nil {
		return nil, err
	}
	if err := ev.peek(ctx, query.Subject, usage); err != nil {
		return usage, err
	}
	ev.addParts(ctx, usage)
	return usage, nil
}

// OwnUsage tells a request's caller where it stands, under the limits whose numbers are published.
// It decides a by a budget of its own, and returns no usage if that refuses.
func (e *Enforcer) OwnUsage(ctx context.Context, req *request.Request, a *Admission) (*Usage, *problem.Error) {
	ev, err := e.evaluateOwn(ctx, req, a)
	if ev == nil {
		return nil, err
	}
	attribute, value := a.Subject()
	ev.addKnown(slices.DeleteFunc(slices.Clone(a.Policy.Limits), func(l *policy.Limit) bool {
		return l.Shadow || l.Secondary
	}))
	usage := &Usage{Subject: attribute + "=" + keyEscaper.Replace(value), Plan: a.Plan}
	if ev.peek(ctx, a.callerSubject(), usage) != nil {
		return nil, errUndecided // the cause is for operators
	}
	for i := range usage.Limits {
		usage.Limits[i].Override = nil // and so is its reason
		usage.Limits[i].Fallback = ""
	}
	return usage, nil
}

// evaluateOwn identifies a caller who asks about itself. It returns nil after an error, or if the budget refuses a.
func (e *Enforcer) evaluateOwn(ctx context.Context, req *request.Request, a *Admission) (*evaluation, *problem.Error) {
	v := e.current.Load()
	*a = Admission{enforcer: e}
	e.begin(v, req, &a.Judgement)
	err := e.identify(ctx, v, &a.Judgement)
	attribute, value := a.Subject()
	if err == nil {
		err = e.spend(usageBudget, attribute+"="+value, a)
	}
	if err != nil || !a.Allowed {
		tellRefusal(ctx, *e.observers.Load(), a, err)
		return nil, err
	}
	ev := e.evaluate(v, &Judgement{Policy: v.policy, Client: a.Client, Caller: a.Caller, Plan: a.Plan})
	ev.complete = true
	return &ev, nil
}

// callerSubject is [Judgement.Subject] as an operator would name it.
func (j *Judgement) callerSubject() Subject {
	switch kind, value := j.callerAttr(); kind {
	case policy.AttrTenant:
		return Subject{Tenant: value}
	case policy.AttrUser:
		return Subject{User: value}
	case policy.AttrKey:
		return Subject{Key: value}
	default:
		return Subject{IP: value}
	}
}

// peek fills in usage from the counters that were found.
func (ev *evaluation) peek(ctx context.Context, subject Subject, usage *Usage) *problem.Error {
	usage.Limits = make([]LimitUsage, 0, len(ev.Limits))
	for i := range ev.Limits {
		if a := &ev.Limits[i]; !a.Tier.Unlimited {
			a.Op.Rule = readable(a.Op.Rule)
		}
	}
	if err := ev.applyToAll(ctx, count.Peek); err != nil {
		return err
	}
	for i := range ev.Limits {
		a := &ev.Limits[i]
		if a.Result.Uncounted {
			usage.Skipped = append(usage.Skipped, Skipped{a.Limit.Name, "the store does not answer"})
			continue
		}
		figures := a.usage(ev.enforcer.Now())
		figures.Shared = !a.Tier.Unlimited && ev.shared(a.Tier.Per, subject)
		usage.Limits = append(usage.Limits, figures)
	}
	return nil
}

// readable returns a rule under which the store reads the counter, as it does not for an amount of 0.
func readable(rule *algo.Rule) *algo.Rule {
	if rule.Amount > 0 {
		return rule
	}
	one := *rule
	one.Amount = 1
	one.Size = 1
	return &one
}

// usage returns the figures of a limit that was peeked at.
func (a *Applied) usage(now time.Time) LimitUsage {
	u := LimitUsage{
		Name: a.Limit.Name, Key: a.Op.Key, Unit: a.Limit.Unit, Unlimited: a.Tier.Unlimited, Used: a.Result.Used,
		Shadow: a.Limit.Shadow, Degraded: a.Result.Degraded, Override: a.Override, Currency: a.Limit.Currency,
	}
	u.TopUps = a.TopUps
	if !a.Tier.Unlimited && a.Limit.IsCredits() {
		u.Balance = new(a.Result.Size - a.Result.Used)
	}
	if !a.Tier.Unlimited && a.Tier.Counted().Amount+a.TopUps > 0 {
		u.Limit = a.Result.Size
		u.Remaining = a.Result.Remaining
		u.Reset = wire.Seconds(a.Result.Reset)
	}
	u.Overage = a.overageUsage()
	u.Boosted = a.Tier.Boosted
	if a.TermsErr != nil {
		u.Fallback = a.TermsErr.Error()
	}
	if a.blockedFor > 0 {
		u.BlockedUntil = now.Add(algo.Duration(a.blockedFor)).Round(time.Second).UTC()
	}
	return u
}

var limitUsageAmounts = money.Fields{
	"balance", "top_ups", "limit", "used", "remaining", "overage.used", "overage.limit", "overage.remaining",
}

// MarshalJSON writes money in dollars.
func (u LimitUsage) MarshalJSON() ([]byte, error) {
	type plain LimitUsage
	return limitUsageAmounts.Marshal(plain(u), u.Currency)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (u *LimitUsage) UnmarshalJSON(data []byte) error {
	type plain LimitUsage
	return limitUsageAmounts.Unmarshal(data, (*plain)(u))
}
