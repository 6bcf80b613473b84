package policy

import (
	"maps"
	"slices"

	"github.com/weir/weir/internal/yamltree"
)

var costKeys = keys[Limit]{
	{"default", func(r *reader, l *Limit, e entry) { l.Cost.Default = scalar(r, e, parseCount) }},
	{"routes", readRouteCosts},
}

func readCost(r *reader, d *draft, e entry) {
	if e.Value.Kind == yamltree.Map {
		costKeys.read(r, d.Limit, e)
	} else {
		d.Cost.Default = scalar(r, e, parseCount)
	}
}

func readRouteCosts(r *reader, l *Limit, e entry) {
	entries, _ := mapping(r, e, "costs by route, such as {search: 5}")
	l.Cost.Routes = make(map[*Route]int64, len(entries))
	for _, child := range entries {
		named, err := r.limitedRoute(child.Key)
		switch {
		case err != nil:
			r.errs.Add(child.Pos, "cost: %v", err)
		case slices.Contains(l.Except, named):
			r.errs.Add(child.Pos, "cost: the route %s is in except, so it costs nothing; remove one", quote(child.Key))
		default:
			l.Cost.Routes[named] = scalar(r, child, parseCount)
		}
	}
}

// checkCosts reports each cost that some caller of the limit could never pay.
func checkCosts(r *reader, l *Limit) {
	if l.Own == nil || !l.Source.has("cost") {
		return
	}
	tightest, whose := l.Own, "the limit"
	for _, plan := range slices.Sorted(maps.Keys(l.Plans)) {
		if t := l.Plans[plan]; t.admitsAny() && (!tightest.admitsAny() || t.Rule.MaxCost() < tightest.Rule.MaxCost()) {
			tightest, whose = t, "the plan "+quote(plan)
		}
	}
	check := func(cost int64, path ...string) {
		if most := tightest.Rule.MaxCost(); tightest.admitsAny() && cost > most {
			r.errs.Add(l.Source.Pos(path...), "a cost of %d can never fit: %s admits at most %d at once", cost, whose, most)
		}
	}
	check(l.Cost.Default, "cost", "default")
	for named, cost := range l.Cost.Routes {
		check(cost, "cost", "routes", named.Name)
	}
}

// admitsAny is true of terms that count, and are not meant to block.
func (t *Terms) admitsAny() bool { return !t.Unlimited && t.Rule.Amount > 0 }
