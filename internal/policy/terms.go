package policy

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/algo"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/wire"
	"github.com/weir/weir/internal/yamltree"
)

const unlimited = "unlimited"

var daysIn = [...]int{algo.Week: 7, algo.Month: 31}

// terms works out once all that a request under this rule needs.
func (d *draft) terms(rule *algo.Rule) *Terms {
	t := &Terms{Per: d.per, Rule: rule, Space: store.NewSpace(d.Name, rule, scope(d.per)), Source: d.source}
	if d.Secondary {
		t.Wire = wire.NewSecondary(d.Name)
	} else {
		t.Wire = wire.NewLimit(d.Name, rule)
	}
	if d.Block != nil {
		t.BlockSpace = store.NewSpace(d.Name, d.Block, scope(d.per))
	}
	if d.StartDay != nil && d.sharesPeriod() {
		t.byStartDay = make([]algo.Rule, daysIn[rule.Calendar.Period])
		for i := range t.byStartDay {
			t.byStartDay[i] = *rule
			t.byStartDay[i].Calendar.StartDay = i + 1
		}
	}
	return t
}

// sharesPeriod is false for a plan to which the limit's start_day means nothing, as the 15th does to a week.
func (d *draft) sharesPeriod() bool {
	return d.Own == nil || d.Own.Rule.Calendar.Period == d.quota.period
}

// readPlanTerms reads plans in a limit, whose own keys are in own.
func (d *draft) readPlanTerms(r *reader, own found) map[string]*Terms {
	entries, _ := mapping(r, own.entries["plans"], "numbers by plan, such as {pro: {rate: 1000/min}}")
	byPlan := make(map[string]*Terms, len(entries))
	for _, child := range entries {
		if _, err := r.plans.find(child.Key); err != nil {
			r.errs.Add(child.Pos, "%v", err)
		}
		if terms := d.restate(r, own, child); terms != nil {
			byPlan[strings.ToLower(child.Key)] = terms
		}
	}
	return byPlan
}

// restate reads one plan's numbers. It returns nil if a fault has been reported.
func (d *draft) restate(r *reader, own found, e entry) *Terms {
	plan := draft{Limit: d.Limit, per: d.per}
	plan.numbers = numbers{title: "the plan " + quote(e.Key), source: Source{e}, algorithm: d.algorithm, zone: d.zone}
	e.Key = plan.title
	if e.Value.Kind == yamltree.Scalar {
		if !strings.EqualFold(strings.TrimSpace(e.Value.Text), unlimited) {
			r.errs.Add(e.Value.Pos, "%s must be %s, or hold numbers such as {rate: 1000/min}", e.Key, unlimited)
			return nil
		}
		return &Terms{Unlimited: true, Source: plan.source}
	}
	before := len(r.errs)
	f := termsKeys.read(r, &plan, withoutLimitKeys(r, e))
	if len(r.errs) > before || d.Own == nil {
		return nil
	}
	if plan.checkRestated(r, own, f); len(r.errs) > before {
		return nil
	}
	if plan.sharesPeriod() {
		plan.startDay = d.startDay
	}
	rule := plan.rule(r, f)
	if rule == nil {
		return nil
	}
	return plan.terms(rule)
}

// withoutLimitKeys reports the keys that are not a plan's to change, which "unknown key" would not explain.
func withoutLimitKeys(r *reader, e entry) entry {
	ofLimit, ofPlan, rest := limitKeys.names(), termsKeys.names(), *e.Value
	rest.Entries = slices.DeleteFunc(slices.Clone(rest.Entries), func(child entry) bool {
		key := strings.ToLower(child.Key)
		fixed := slices.Contains(ofLimit, key) && !slices.Contains(ofPlan, key)
		if fixed {
			r.errs.Add(child.Pos, "a plan cannot change %s; give it a limit of its own, with when: {plan: NAME}", key)
		}
		return fixed
	})
	e.Value = &rest
	return e
}

// checkRestated makes sure that a plan has the limit's algorithm and each of its numbers.
func (d *draft) checkRestated(r *reader, own, f found) {
	kind := d.Own.Rule.Kind
	fits := map[string]bool{
		"rate": own.has("rate"), "quota": own.has("quota"), "concurrency": own.has("concurrency"),
		"burst": kind == algo.TokenBucket, "max_wait": kind == algo.LeakyBucket,
	}
	blocks := f.has("rate") && d.rate.Amount == 0
	var missing []string
	for _, key := range numberKeys.names() {
		switch {
		case f.has(key) && !fits[key]:
			r.errs.Add(f.entries[key].Pos, "a plan cannot change the algorithm, and the limit's %v has no %s", kind, key)
			return
		case own.has(key) && !f.has(key) && !blocks:
			missing = append(missing, key)
		}
	}
	if missing != nil {
		r.errs.Add(d.source.Pos(), "%s needs its own %s: a plan restates all of the limit's numbers, or is %s",
			d.title, join(missing, "and"), unlimited)
	}
}
