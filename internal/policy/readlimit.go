package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/algo"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/wire"
)

// MaxLimits is the most limits that can cover a request. Each may take two of a store call's ops.
const MaxLimits = store.MaxOps / 2

const exampleLimit = "api: {rate: 100/min}"

var (
	safeName   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
	algorithms = choices[algo.Kind]{
		algo.SlidingWindow, algo.TokenBucket, algo.SlidingLog, algo.FixedWindow, algo.LeakyBucket,
	}
)

// draft is a limit as it is written, before its keys are checked against each other.
type draft struct {
	Limit
	algorithm   algo.Kind
	rate        Rate
	burst       int64
	maxWait     time.Duration
	quota       quota
	zone        *time.Location
	startDay    int
	concurrency int64
}

var limitKeys = keys[draft]{
	{"rate", func(r *reader, d *draft, e entry) { d.rate = scalar(r, e, ParseRate) }},
	{"burst", func(r *reader, d *draft, e entry) { d.burst = scalar(r, e, parseCount) }},
	{"algorithm", func(r *reader, d *draft, e entry) { d.algorithm = scalar(r, e, algorithms.parse) }},
	{"max_wait", func(r *reader, d *draft, e entry) { d.maxWait = scalar(r, e, ParseDuration) }},
	{"quota", func(r *reader, d *draft, e entry) { d.quota = scalar(r, e, parseQuota) }},
	{"timezone", func(r *reader, d *draft, e entry) { d.zone = scalar(r, e, parseZone) }},
	{"start_day", func(r *reader, d *draft, e entry) { d.startDay = scalar(r, e, parseDay) }},
	{"concurrency", func(r *reader, d *draft, e entry) { d.concurrency = scalar(r, e, parseCount) }},
	{"description", func(r *reader, d *draft, e entry) { d.Description = scalar(r, e, parseText) }},
}

func readLimits(r *reader, e entry) []*Limit {
	entries, ok := mapping(r, e, "named limits such as "+exampleLimit)
	if ok && len(entries) == 0 {
		r.errs.Add(e.Pos, "limits is empty; add one, such as %s", exampleLimit)
	}
	var limits []*Limit
	for _, child := range entries {
		limits = append(limits, readLimit(r, child))
	}
	checkTogether(r, limits)
	return limits
}

func readLimit(r *reader, e entry) *Limit {
	d := draft{Limit: Limit{Name: e.Key, Source: Source{e}}}
	if !safeName.MatchString(d.Name) {
		r.errs.Add(e.Pos, "%s cannot name a limit; use up to 64 of A-Z, a-z, 0-9, _, - and ., with a letter or digit first",
			quote(d.Name))
	}
	if e.Value.Text != "" && slices.Contains(limitKeys.names(), strings.ToLower(d.Name)) {
		r.errs.Add(e.Pos, "%s must go under a limit's name, as in %s", d.Name, exampleLimit)
		return &d.Limit
	}
	e.Key = "the limit " + quote(d.Name)
	if rule := d.rule(r, limitKeys.read(r, &d, e)); rule != nil {
		d.setRule(rule)
	}
	return &d.Limit
}

func (l *Limit) setRule(rule *algo.Rule) {
	l.Own = &Terms{Per: []Attr{{Kind: AttrCaller}}, Rule: rule, Space: store.NewSpace(l.Name, rule, "caller"), Wire: wire.NewLimit(l.Name, rule)}
}

// checkTogether checks the limits that one request meets.
func checkTogether(r *reader, limits []*Limit) {
	if len(limits) > MaxLimits {
		r.errs.Add(limits[MaxLimits].Source.Pos(), "%d limits cover every request, and at most %d may",
			len(limits), MaxLimits)
	}
	var delays *Limit
	for _, limit := range limits {
		switch {
		case limit.Own == nil || limit.Own.Rule.MaxWait == 0:
		case delays == nil:
			delays = limit
		default:
			r.errs.Add(limit.Source.Pos("max_wait"), "%s and %s both delay requests, and only one may; remove one max_wait",
				quote(delays.Name), quote(limit.Name))
		}
	}
}

func parseZone(name string) (*time.Location, error) {
	switch strings.ToLower(name) {
	case "utc":
		return time.UTC, nil
	case "", "local", "localtime":
		return nil, fmt.Errorf("%s can differ between instances; write a name such as UTC or Europe/Berlin", quote(name))
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("unknown time zone %s; write an IANA name with its capitals, such as America/New_York",
			quote(name))
	}
	return zone, nil
}

func parseDay(text string) (int, error) {
	day, err := parseCount(text)
	if err != nil || day < 1 || day > 31 {
		return 0, fmt.Errorf("%s is not a day; write 1 to 31 for a month, or 1 (Monday) to 7 for a week", quote(text))
	}
	return int(day), nil
}
