// Package lint finds what is valid in a policy, and yet likely to hurt its callers or its owner.
//
// [Check] runs the rules, for weir lint. To add one, write a method of linter that calls report, and name it in
// the table of rules here and in [policy.LintRules]. [Starter] writes a first policy that passes them all, for weir
// init, from the [Answers] to eight questions.
package lint

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/yamltree"
	"github.com/weir/weir/internal/tool/diff"
)

// Finding is one thing that is wrong. It is declared in diff, which this package imports.
type Finding = diff.Finding

// linter is a policy with what several rules need to know of it.
type linter struct {
	*policy.Policy
	now      time.Time
	spots    []policy.Spot // a sample request of each kind that the routes tell apart
	allSpots bool          // no kind of request is missing from spots

	rule   string // that is running
	found  []Finding
	places map[Finding]yamltree.Pos
}

var rules = map[string]func(*linter){
	"no-burst-headroom":    eachLimit((*linter).noBurstHeadroom),
	"shared-bucket":        eachLimit((*linter).sharedBucket),
	"ietf-only-headers":    (*linter).ietfOnlyHeaders,
	"algorithm-mismatch":   eachLimit((*linter).algorithmMismatch),
	"caller-chosen-key":    eachLimit((*linter).callerChosenKey),
	"auth-fails-open":      (*linter).authFailsOpen,
	"login-suffix":         eachLimit((*linter).loginSuffix),
	"inverted-plans":       eachLimit((*linter).invertedPlans),
	"unreachable-limit":    eachLimit((*linter).unreachableLimit),
	"global-concurrency":   eachLimit((*linter).globalConcurrency),
	"short-notice":         eachLimit((*linter).shortNotice),
	"no-override-path":     (*linter).noOverridePath,
	"sla-unstated":         (*linter).slaUnstated,
	"unsent-notice":        eachLimit((*linter).unsentNotice),
	"plain-webhook":        (*linter).plainWebhook,
	"no-fallback":          eachLimit((*linter).noFallback),
	"anonymous-overage":    eachLimit((*linter).anonymousOverage),
	"unreadable-attribute": (*linter).unreadableAttribute,
	"unexpanded-variable":  (*linter).unexpandedVariable,
}

func eachLimit(rule func(*linter, *policy.Limit)) func(*linter) {
	return func(c *linter) {
		for _, limit := range c.Limits {
			rule(c, limit)
		}
	}
}

// Check returns the findings that the policy does not waive, in file order.
func Check(p *policy.Policy, now time.Time) []Finding {
	samples, complete := policy.Samples(p)
	c := &linter{Policy: p, now: now, spots: p.Locate(samples), allSpots: complete, places: map[Finding]yamltree.Pos{}}
	for _, rule := range policy.LintRules {
		c.rule = rule
		rules[rule](c)
	}
	slices.SortStableFunc(c.found, func(a, b Finding) int {
		return cmp.Or(c.places[a].Line-c.places[b].Line, c.places[a].Column-c.places[b].Column)
	})
	return c.found
}

// report records a finding of the running rule once, unless it is waived. The limit is nil for the whole policy.
func (c *linter) report(at yamltree.Pos, l *policy.Limit, reason, fix string) {
	f := Finding{Rule: c.rule, Place: at.String(), Reason: reason, Fix: fix}
	if l != nil {
		f.Limit = l.Name
	}
	waives := func(w policy.Waiver) bool { return w.Rule == c.rule && (w.Limit == nil || w.Limit == l) }
	if _, again := c.places[f]; !again && !slices.ContainsFunc(c.Waivers, waives) {
		c.places[f] = at
		c.found = append(c.found, f)
	}
}

// plans returns the policy's plans, and "" for any other.
func (c *linter) plans() []string { return append(c.PlanNames(), "") }

// titledTier is a tier with the name that messages give it.
type titledTier struct {
	*policy.Tier
	title string
}

// tiersOf returns each tier of a limit, present or announced, that counts requests.
func (c *linter) tiersOf(l *policy.Limit) (all []titledTier) {
	add := func(own *policy.Tier, plans map[string]*policy.Tier, title string) {
		all = append(all, titledTier{own, title})
		for _, plan := range c.PlanNames() {
			all = append(all, titledTier{plans[plan], fmt.Sprintf("%s on the plan %s", title, plan)})
		}
	}
	add(l.Own, l.Plans, l.Name)
	if l.Next != nil {
		add(l.Next.Own, l.Next.Plans, "the next of "+l.Name)
	}
	return slices.DeleteFunc(all, func(t titledTier) bool { return !counts(t.Tier) })
}

// counts is false of a tier that allows everything or nothing, or whose numbers are each caller's own.
func counts(t *policy.Tier) bool {
	return t != nil && !t.Unlimited && !t.HasCallersNumbers() && t.Rule.Amount > 0
}
