package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/algo"
	"github.com/weir/weir/internal/yamltree"
)

// DescribeRule returns text such as "100/min, token_bucket, burst 20". It takes nil for no limit.
func DescribeRule(r *algo.Rule) string {
	switch {
	case r == nil:
		return unlimited
	case r.Kind == algo.Concurrency:
		return fmt.Sprint(r.Amount, " at once")
	case r.Kind == algo.Quota && r.Calendar.Period == algo.Day:
		return fmt.Sprintf("%d/day in %v", r.Amount, r.Calendar.Zone)
	case r.Kind == algo.Quota:
		return fmt.Sprintf("%d/%v in %v, from day %d", r.Amount, r.Calendar.Period, r.Calendar.Zone, r.Calendar.StartDay)
	}
	window := DescribeDuration(algo.Duration(r.Window))
	if unit := strings.TrimLeft(window, "0123456789."); window == "1"+unit {
		window = unit
	}
	text := fmt.Sprintf("%d/%s, %v", r.Amount, window, r.Kind)
	if r.Kind == algo.TokenBucket {
		text += fmt.Sprint(", burst ", r.Size)
	}
	if r.MaxWait > 0 {
		text += ", waits up to " + DescribeDuration(algo.Duration(r.MaxWait))
	}
	return text
}

// DescribeDuration uses the largest unit, up to days, that leaves a whole number.
func DescribeDuration(d time.Duration) string {
	for _, name := range []string{"d", "h", "min", "s", "ms"} {
		if d%units[name] == 0 {
			return fmt.Sprintf("%d%s", d/units[name], name)
		}
	}
	return d.String()
}

// DescribeDate writes a date as a policy would.
func DescribeDate(date time.Time) string {
	return strings.TrimSuffix(date.UTC().Format(time.RFC3339), "T00:00:00Z")
}

// DescribeShare writes a share as a policy would.
func DescribeShare(share float64) string { return fmt.Sprintf("%.6g%%", share*100) }

// DescribePer returns text such as "tenant,user" or "global".
func DescribePer(per []Attr) string { return scope(per) }

// First returns the place of the value of the first of keys that is written, or else that of s itself.
func (s Source) First(keys ...string) yamltree.Pos {
	for _, key := range keys {
		if s.has(key) {
			return s.Pos(key)
		}
	}
	return s.Pos()
}

// Pos returns the place of the terms' rate, quota or concurrency.
func (t *Terms) Pos() yamltree.Pos { return t.Source.First(measures...) }

// PerPos returns the place of the per that the terms have under a limit.
func (l *Limit) PerPos(t *Terms) yamltree.Pos {
	if t.Source.has("per") {
		return t.Source.Pos("per")
	}
	return l.Source.Pos("per")
}

// Key returns the place of a key itself, or else that of s.
func (s Source) Key(name string) yamltree.Pos {
	for _, e := range s.entry.Value.Entries {
		if strings.EqualFold(e.Key, name) {
			return e.Pos
		}
	}
	return s.Pos()
}
