package algo

import (
	"errors"
	"fmt"
	"time"
)

// Period is the length of a quota.
type Period uint8

// The periods.
const (
	Day Period = iota + 1
	Week
	Month
	Year
)

// String returns the name that a policy file uses.
func (p Period) String() string {
	if p == Never {
		return "never"
	}
	return [...]string{"unknown", "day", "week", "month", "year"}[p]
}

// Calendar says when a quota starts afresh: at local midnight on its start day.
type Calendar struct {
	Period Period
	Zone   *time.Location // nil is UTC
	// StartDay is a day of the month, or of the week from Monday as 1. 0 is 1.
	// In a month that is too short, it is the last day.
	StartDay int
	// StartMonth is the month of a year's StartDay. 0 is January.
	StartMonth time.Month
	// MayChange says that the start day or zone is a caller's. A period in use runs to the end that it began with.
	// If the new start comes within Shortest of that end, the next period runs on past it, to the start after.
	MayChange bool
}

func (c Calendar) withDefaults() Calendar {
	if c.Zone == nil {
		c.Zone = time.UTC
	}
	c.StartDay = max(c.StartDay, 1)
	return c
}

func (c Calendar) validate() error {
	if c.Period == Never {
		return nil
	}
	if c.Period < Day || c.Period > Year {
		return errors.New("a quota's period must be a day, a week, a month or a year")
	}
	if last := [...]int{Day: 1, Week: 7, Month: 31, Year: 31}[c.Period]; c.StartDay < 0 || c.StartDay > last {
		return fmt.Errorf("the start day is %d, and a %v has no such day", c.StartDay, c.Period)
	}
	if c.StartMonth < 0 || c.StartMonth > time.December {
		return fmt.Errorf("a year has no month %d", c.StartMonth)
	}
	return nil
}

// End returns the first start of a period after now.
func (c Calendar) End(now int64) int64 {
	if c.Period == Never {
		return NeverEnds
	}
	local := time.UnixMicro(now).In(c.Zone)
	year, month, day := local.Date()
	for ahead := 0; ; ahead++ {
		var date time.Time
		switch c.Period {
		case Day:
			date = utcDate(year, month, day+1+ahead)
		case Week:
			date = utcDate(year, month, day+(c.StartDay-int(local.Weekday())+7)%7+7*ahead)
		case Year:
			date = c.startDayIn(year+ahead, max(c.StartMonth, time.January))
		default:
			date = c.startDayIn(year, month+time.Month(ahead))
		}
		if start := c.firstInstant(date).UnixMicro(); start > now {
			return start
		}
	}
}

// Start returns the start of the period that now lies in.
func (c Calendar) Start(now int64) int64 {
	if c.Period == Never {
		return 0
	}
	longest := [...]int64{Day: 2, Week: 8, Month: 32, Year: 367}[c.Period] * (24 * time.Hour).Microseconds()
	start := c.End(now - longest)
	for next := c.End(start); next <= now; next = c.End(start) {
		start = next
	}
	return start
}

// Shortest is the least that a period can last after a change, in microseconds: three quarters of a short one.
// It is 0 unless the calendar MayChange.
func (c Calendar) Shortest() int64 {
	if !c.MayChange {
		return 0
	}
	return [...]int64{Day: 1, Week: 7, Month: 28, Year: 365}[c.Period] * (18 * time.Hour).Microseconds()
}

// startDayIn returns the start day of a month, or its last day if it is too short.
func (c Calendar) startDayIn(year int, month time.Month) time.Time {
	last := utcDate(year, month+1, 0)
	return last.AddDate(0, 0, min(0, c.StartDay-last.Day()))
}

func utcDate(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// firstInstant is when the zone's clocks first show date. time.Date would not do:
// where daylight saving skips or repeats midnight, it may pick either side.
func (c Calendar) firstInstant(date time.Time) time.Time {
	t := date.Add(-24 * time.Hour).In(c.Zone)
	for {
		_, offset := t.Zone()
		_, change := t.ZoneBounds()
		midnight := date.Add(-time.Duration(offset) * time.Second)
		switch {
		case midnight.Before(t):
			return t
		case change.IsZero() || midnight.Before(change) || !change.After(t):
			return midnight
		}
		t = change
	}
}
