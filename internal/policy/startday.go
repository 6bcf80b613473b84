package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/count/algo"
)

var daysIn = map[algo.Period]int{algo.Week: 7, algo.Month: 31}

func isAttr(text string) bool { return strings.HasPrefix(strings.ToLower(text), "attr.") }

func readStartDay(r *reader, d *draft, e entry) {
	d.startDay = scalar(r, e, func(text string) (int, error) {
		if isAttr(text) {
			attr, err := ParseAttr(text)
			d.StartDay = &attr
			return 0, err
		}
		if date, isDate := dateIn(text); isDate && d.quota.period == algo.Year {
			d.startMonth = date.Month()
			return date.Day(), nil
		}
		if d.quota.period == algo.Year {
			return 0, notAnniversary(text)
		}
		return parseDay(text)
	})
}

func readTimezone(r *reader, d *draft, e entry) {
	d.zone = scalar(r, e, func(text string) (*time.Location, error) {
		if !isAttr(text) {
			return parseZone(text)
		}
		attr, err := ParseAttr(text)
		d.Timezone = &attr
		return nil, err
	})
}

// calendarAttrs gives a quota's tier the attributes of its start day and zone.
func (d *draft) calendarAttrs(t *Tier) {
	period := t.Rule.Calendar.Period
	if period < algo.Day || period > algo.Year {
		return
	}
	// A date gives a day of the month as well as an anniversary.
	isBilled := func(p algo.Period) bool { return p == algo.Month || p == algo.Year }
	if d.StartDay != nil && (d.sharesPeriod() || isBilled(period) && isBilled(d.Own.Rule.Calendar.Period)) {
		t.Attrs.StartDay = d.StartDay.Name
		t.needsDate = period == algo.Year && d.sharesPeriod()
	}
	if d.Timezone != nil {
		t.Attrs.Timezone = d.Timezone.Name
	}
	t.recordAttrs = t.Attrs
	if !d.Source.has("start_day") && isBilled(period) {
		t.recordAttrs.StartDay = BillingDayAttr
	}
	if !d.Source.has("timezone") {
		t.recordAttrs.Timezone = TimezoneAttr
	}
}

// FollowsTenant reports whether a tenant in the record moves the quota's start, although the limit does not say so.
func (t *Tier) FollowsTenant() bool { return t.recordAttrs != t.Attrs && len(t.Per) > 0 }

// fillCalendar gives c a caller's start day and zone. One that cannot be read stays as it is.
func (t *Tier) fillCalendar(c *algo.Calendar, key callersKey) error {
	names := t.attrsFor(key.inRecord)
	var errs []error
	if key.StartDay != "" {
		if err := t.fillStartDay(c, key.StartDay); err != nil {
			errs = append(errs, fmt.Errorf("attr.%s: %w", names.StartDay, err))
		}
	}
	if key.Timezone != "" {
		if zone, err := callersZone(key.Timezone); err != nil {
			errs = append(errs, fmt.Errorf("attr.%s: %w", names.Timezone, err))
		} else {
			c.Zone = zone
		}
	}
	c.MayChange = names.hasCalendar()
	return errors.Join(errs...)
}

func (t *Tier) fillStartDay(c *algo.Calendar, text string) error {
	day := callersDay(text, c.Period)
	if c.Period == algo.Year {
		if date, isDate := dateIn(text); isDate {
			c.StartMonth = date.Month()
			c.StartDay = date.Day()
		} else if t.needsDate || day < 1 || day > daysIn[algo.Month] { // a day meant for months leaves the year as it is
			return notAnniversary(text)
		}
		return nil
	}
	if day < 1 || day > daysIn[c.Period] {
		return fmt.Errorf("%s is not a day of a %v; write 1 to %d, or a date such as 2027-03-15",
			quote(text), c.Period, daysIn[c.Period])
	}
	c.StartDay = day
	return nil
}

func notAnniversary(text string) error {
	return fmt.Errorf("%s is not a date, and a year starts on the anniversary of one; write one such as 2027-03-15",
		quote(text))
}

// dateIn reads a date, with or without a time, as it is written.
func dateIn(text string) (time.Time, bool) {
	const dateLen = len(time.DateOnly)
	if len(text) > dateLen && (text[dateLen] == 'T' || text[dateLen] == ' ') {
		text = text[:dateLen]
	}
	date, err := time.Parse(time.DateOnly, text)
	return date, err == nil
}

// callersDay reads a day as spreadsheets and billing systems write it: 15, 15.0, 15,00,
// or a date, with or without a time. It returns 0 for anything else.
func callersDay(text string, period algo.Period) int {
	date, isDate := dateIn(text)
	switch {
	case isDate && period == algo.Week:
		return (int(date.Weekday())+6)%7 + 1
	case isDate:
		return date.Day()
	}
	if point := strings.IndexAny(text, ".,"); point >= 0 && strings.Trim(text[point+1:], "0") == "" {
		text = text[:point]
	}
	day, _ := strconv.Atoi(text)
	return day
}

var (
	// zoneName leaves a zone's file one spelling, so that callersZones cannot outgrow the zone database.
	zoneName     = regexp.MustCompile(`^[\w+-]+(?:/[\w+-]+)*$`)
	callersZones sync.Map
)

func callersZone(name string) (*time.Location, error) {
	if zone, known := callersZones.Load(name); known {
		return zone.(*time.Location), nil
	}
	if !zoneName.MatchString(name) {
		return nil, unknownZone(name)
	}
	zone, err := parseZone(name)
	if err == nil {
		callersZones.Store(strings.Clone(name), zone)
	}
	return zone, err
}
