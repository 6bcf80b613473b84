package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/weir/weir/internal/count/algo"
)

// The attributes of a tenant in the record that a quota follows, unless it has a start_day or timezone of its own.
const (
	BillingDayAttr = "billing_day"
	TimezoneAttr   = "timezone"
)

// maxCallersTiers bounds how many different terms one tier remembers. Any more cost a parse when they come again.
const maxCallersTiers = 1 << 15

// Terms are the parts of a tier that can differ between callers. A [Tier] has the names of their
// attributes, and a caller has their values. An empty one is not given.
type Terms struct{ Amount, Burst, StartDay, Timezone string }

// IsZero reports whether no attribute is named. It is quicker than comparing with the zero value.
func (t *Terms) IsZero() bool {
	return t.Amount == "" && t.Burst == "" && t.StartDay == "" && t.Timezone == ""
}

func (t *Terms) hasCalendar() bool { return t.StartDay != "" || t.Timezone != "" }

// Customer is what decides a caller's numbers within a tier.
type Customer struct {
	Attr     func(name string) string
	InRecord bool // the count is that of a tenant in the record, so a quota follows its billing day and zone
	Boosted  bool
}

// TierOf returns base, which is one of the limit's tiers, as it applies to a customer. An error says which
// attribute could not be used. The tier is then the one to fall back on: for an amount or a burst, the limit's own.
func (l *Limit) TierOf(base *Tier, c Customer) (*Tier, error) {
	made := base.tierOf(c)
	if made.incomplete && base != l.Own {
		return l.Own.tierOf(c).tier, made.err
	}
	return made.tier, made.err
}

// callersKey is all that a caller's tier depends on, so callers with the same terms share one.
type callersKey struct {
	Terms
	inRecord, boosted bool
}

type callersTier struct {
	tier       *Tier
	err        error
	incomplete bool // the amount or the burst is missing or unreadable
}

type callersTiers struct {
	mu    sync.RWMutex
	tiers map[callersKey]callersTier
}

func (t *Tier) tierOf(c Customer) callersTier {
	if t.Unlimited {
		return callersTier{tier: t}
	}
	names := t.attrsFor(c.InRecord)
	value := func(name string) string {
		if name == "" {
			return ""
		}
		text := strings.TrimSpace(c.Attr(name))
		return text[:min(len(text), maxNumberLength+1)] // enough to be refused as too long
	}
	key := callersKey{
		Terms:    Terms{value(names.Amount), value(names.Burst), value(names.StartDay), value(names.Timezone)},
		inRecord: c.InRecord, boosted: c.Boosted && t.Boost != nil,
	}
	if key.Terms == (Terms{}) && !key.boosted && !t.HasCallersNumbers() && !names.hasCalendar() {
		return callersTier{tier: t}
	}
	t.callers.mu.RLock()
	made, known := t.callers.tiers[key]
	t.callers.mu.RUnlock()
	if !known {
		made = t.derive(key)
		t.callers.add(key, made)
	}
	return made
}

func (c *callersTiers) add(key callersKey, made callersTier) {
	for _, text := range [...]*string{&key.Amount, &key.Burst, &key.StartDay, &key.Timezone} {
		*text = strings.Clone(*text) // or it would keep a whole token in memory
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tiers == nil {
		c.tiers = map[callersKey]callersTier{}
	}
	if len(c.tiers) >= maxCallersTiers {
		for anyKey := range c.tiers {
			delete(c.tiers, anyKey)
			break
		}
	}
	c.tiers[key] = made
}

// HasCallersNumbers reports whether the amount or the burst is an attribute. Rule then has 0 for such an amount.
func (t *Tier) HasCallersNumbers() bool { return t.Attrs.Amount != "" || t.Attrs.Burst != "" }

// attrsFor returns the attributes that the tier reads of a caller who is, or is not, a tenant in the record.
func (t *Tier) attrsFor(inRecord bool) Terms {
	if inRecord {
		return t.recordAttrs
	}
	return t.Attrs
}

// derive makes a caller's tier. It keeps the Space, so that no change of terms starts a count afresh.
func (t *Tier) derive(key callersKey) callersTier {
	spec := t.spec
	numbersErr := t.fillNumbers(&spec, key.Terms)
	calendarErr := t.fillCalendar(&spec.Calendar, key)
	if key.boosted {
		t.Boost.raise(&spec)
	}
	rule, err := algo.NewRule(spec)
	if err != nil { // a leaky bucket would queue too many
		return callersTier{t, err, t.HasCallersNumbers()}
	}
	own := *t
	own.Boosted = key.boosted
	own.setRule(rule)
	if numbersErr != nil && rule.Amount == 0 {
		own.withOverage = nil // or a caller with no terms would be served, and billed for all of it
	}
	return callersTier{&own, errors.Join(numbersErr, calendarErr), numbersErr != nil}
}

// fillNumbers leaves an amount that it cannot read at 0, and such a burst at the amount.
func (t *Tier) fillNumbers(spec *algo.Spec, values Terms) (err error) {
	if t.Attrs.Amount != "" {
		spec.Amount, err = t.callersCount(t.Attrs.Amount, values.Amount, 0)
	}
	if t.Attrs.Burst != "" {
		var burstErr error
		spec.Burst, burstErr = t.callersCount(t.Attrs.Burst, values.Burst, min(1, spec.Amount))
		err = cmp.Or(err, burstErr)
	}
	if spec.Kind == algo.TokenBucket && spec.Burst == 0 {
		spec.Burst = spec.Amount
	}
	return err
}

// callersCount takes dollars with or without their sign.
func (t *Tier) callersCount(name, text string, least int64) (int64, error) {
	if text == "" {
		return 0, fmt.Errorf("attr.%s is missing", name)
	}
	count, err := parseCount(text)
	if t.spec.Money {
		count, err = parseDollars(text, algo.MostOf(t.spec.Kind, true))
	}
	if err == nil && count < least {
		err = errors.New("a bucket of 0 admits nothing; write 1 or more")
	}
	if err != nil {
		return 0, fmt.Errorf("attr.%s: %w", name, err)
	}
	return count, nil
}

// CheckAttribute returns an error if a limit takes a number, a start day or a time zone from the attribute, and
// cannot read value as one. The name has no "attr.", and an empty value is no value.
func (p *Policy) CheckAttribute(name, value string, inRecord bool) error {
	value = strings.TrimSpace(value)
	if value == "" {
		return nil
	}
	for _, limit := range p.Limits {
		for _, t := range limit.AllTiers() {
			if err := t.checkAttribute(name, value, inRecord); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Tier) checkAttribute(name, value string, inRecord bool) (err error) {
	key := callersKey{inRecord: inRecord}
	switch names := t.attrsFor(inRecord); name {
	case "":
	case names.Burst:
		_, err = t.callersCount(name, value, 1)
	case names.Amount:
		_, err = t.callersCount(name, value, 0)
	case names.StartDay:
		key.StartDay = value
	case names.Timezone:
		key.Timezone = value
	}
	calendar := t.spec.Calendar
	return cmp.Or(err, t.fillCalendar(&calendar, key))
}

// attrInFront matches an attribute in an amount's place, as in attr.rpm/min or "$attr.budget per month".
var attrInFront = regexp.MustCompile(`^(?i)\s*\$?(attr\.[^\s/]*)(.*)$`)

// orAttr returns a parser that also takes an attribute in place of the amount, and puts its name in name.
// What it then returns has an amount of 1.
func orAttr[T any](name *string, parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (value T, err error) {
		parts := attrInFront.FindStringSubmatch(text)
		if parts == nil {
			return parse(text)
		}
		attr, err := ParseAttr(parts[1])
		if err != nil {
			return value, err
		}
		*name = attr.Name
		if parts[2] != "" && !perFollows.MatchString(parts[2]) {
			return value, fmt.Errorf("%s cannot follow %s; an attribute stands for the whole amount", quote(parts[2]), attr)
		}
		stand := "1" + parts[2]
		if isDollars(text) {
			stand = "$" + stand
		}
		if value, err = parse(stand); err != nil {
			err = errors.New(strings.Replace(err.Error(), quote(stand), quote(text), 1))
		}
		return value, err
	}
}

var perFollows = regexp.MustCompile(`^(?i)\s*(/|(per|every|an?)\b)`)
