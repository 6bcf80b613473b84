package policy

import (
	"slices"

	"github.com/weir/weir/internal/algo"
)

// measures are the keys that say what a limit counts. A limit has exactly one.
var measures = []string{"rate", "quota", "concurrency"}

// companions are the keys that mean something only beside one measure, and some only under one algorithm.
var companions = []struct {
	key, measure string
	algorithm    algo.Kind
}{
	{"algorithm", "rate", 0},
	{"burst", "rate", algo.TokenBucket},
	{"max_wait", "rate", algo.LeakyBucket},
	{"timezone", "quota", 0},
	{"start_day", "quota", 0},
}

// rule checks the draft's keys against each other. It returns nil if a fault has been reported.
func (d *draft) rule(r *reader, f found) *algo.Rule {
	before := len(r.errs)
	measure := d.measure(r, f)
	if measure == "" {
		return nil
	}
	d.checkCompanions(r, f, measure)
	if len(r.errs) > before || f.faulty[measure] || f.faulty["algorithm"] {
		return nil
	}
	rule, err := algo.NewRule(d.spec(r, f, measure))
	if err != nil {
		r.errs.Add(d.Source.Pos(measure), "%v", err)
	}
	return rule
}

func (d *draft) measure(r *reader, f found) string {
	written := slices.DeleteFunc(slices.Clone(measures), func(key string) bool { return !f.has(key) })
	switch {
	case len(written) == 1:
		return written[0]
	case len(written) > 1:
		r.errs.Add(f.entries[written[1]].Pos, "%s cannot share a limit; give each a limit of its own", join(written, "and"))
	case !slices.ContainsFunc(measures, func(key string) bool { return !f.lacks(key) }):
		r.errs.Add(d.Source.Pos(), "the limit %s needs a %s, such as rate: 100/min", quote(d.Name), join(measures, "or"))
	}
	return ""
}

// checkCompanions also lets a key such as burst choose the algorithm, where none is named.
func (d *draft) checkCompanions(r *reader, f found, measure string) {
	for _, c := range companions {
		at := f.entries[c.key].Pos
		switch {
		case !f.has(c.key):
		case c.measure != measure:
			r.errs.Add(at, "%s goes with %s, not with %s; remove it", c.key, c.measure, measure)
		case c.algorithm == 0 || c.algorithm == d.algorithm || f.faulty["algorithm"]:
		case d.algorithm == 0:
			d.algorithm = c.algorithm
		case f.has("algorithm"):
			r.errs.Add(at, "%v has no %s; remove it, or write algorithm: %v", d.algorithm, c.key, c.algorithm)
		default:
			r.errs.Add(at, "%s is for a %v, and burst makes this a %v; remove one", c.key, c.algorithm, d.algorithm)
		}
	}
}

// spec puts the default in place of a value that it reports, so that the fault is reported once.
func (d *draft) spec(r *reader, f found, measure string) algo.Spec {
	switch measure {
	case "concurrency":
		return algo.Spec{Kind: algo.Concurrency, Amount: d.concurrency}
	case "quota":
		return algo.Spec{Kind: algo.Quota, Amount: d.quota.amount, Calendar: d.calendar(r)}
	}
	spec := algo.Spec{Kind: d.algorithm, Amount: d.rate.Amount, Window: d.rate.Window, Burst: d.burst, MaxWait: d.maxWait}
	if spec.Kind == 0 {
		spec.Kind = algo.SlidingWindow
	}
	if spec.Kind == algo.TokenBucket && spec.Burst == 0 {
		if f.has("burst") && !f.faulty["burst"] && spec.Amount > 0 {
			r.errs.Add(d.Source.Pos("burst"), "burst: a bucket of 0 admits nothing; write 1 or more, or a rate of 0 to block")
		}
		spec.Burst = spec.Amount
	}
	if spec.MaxWait > algo.MaxWindow {
		r.errs.Add(d.Source.Pos("max_wait"), "max_wait: the longest is 366 days")
		spec.MaxWait = 0
	}
	return spec
}

func (d *draft) calendar(r *reader) algo.Calendar {
	calendar := algo.Calendar{Period: d.quota.period, Zone: d.zone}
	switch at := d.Source.Pos("start_day"); {
	case calendar.Period == algo.Day && d.startDay > 0:
		r.errs.Add(at, "start_day: a daily quota starts afresh every day; remove it")
	case calendar.Period == algo.Week && d.startDay > 7:
		r.errs.Add(at, "start_day: a week has no day %d; write 1 (Monday) to 7", d.startDay)
	default:
		calendar.StartDay = d.startDay
	}
	return calendar
}
