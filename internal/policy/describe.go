package policy

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/count/algo"
)

// DescribeRule returns text such as "100/min, token_bucket, burst 20". It takes nil for no limit.
func DescribeRule(r *algo.Rule) string {
	if r == nil {
		return unlimited
	}
	amount := r.Currency().Format(r.Amount)
	switch {
	case r.IsBalance() && r.Money:
		return "prepaid credits in dollars"
	case r.IsBalance():
		return "prepaid credits"
	case r.Kind == algo.Concurrency:
		return fmt.Sprint(r.Amount, " at once")
	case r.Kind == algo.Quota && r.Calendar.Period == algo.Day:
		return fmt.Sprintf("%s/day in %v", amount, r.Calendar.Zone)
	case r.Kind == algo.Quota && r.Calendar.Period == algo.Year:
		return fmt.Sprintf("%s/year in %v, from %s", amount, r.Calendar.Zone, DescribeAnniversary(r.Calendar))
	case r.Kind == algo.Quota:
		return fmt.Sprintf("%s/%v in %v, from day %d", amount, r.Calendar.Period, r.Calendar.Zone, r.Calendar.StartDay)
	}
	text := amount + "/" + describeWindow(algo.Duration(r.Window)) + ", " + r.Kind.String()
	if r.Kind == algo.TokenBucket {
		text += ", burst " + r.Currency().Format(r.Size)
	}
	if r.MaxWait > 0 {
		text += ", waits up to " + DescribeDuration(algo.Duration(r.MaxWait))
	}
	return text
}

// DescribeAnniversary returns the day on which a year starts, such as "15 March".
func DescribeAnniversary(c algo.Calendar) string {
	return fmt.Sprint(c.StartDay, " ", max(c.StartMonth, time.January))
}

// DescribeNumbers is [DescribeRule] with the attributes that stand for numbers, as in "attr.rpm/min, sliding_window".
// It takes nil for no limit.
func (t *Tier) DescribeNumbers() string {
	if t == nil {
		return unlimited
	}
	text := DescribeRule(t.Rule)
	if t.Attrs.Amount != "" {
		amount := t.Rule.Currency().Format(t.Rule.Amount)
		text = strings.Replace(text, strings.TrimPrefix(amount, "$"), "attr."+t.Attrs.Amount, 1)
	}
	if before, _, hasBurst := strings.Cut(text, ", burst "); hasBurst && t.HasCallersNumbers() {
		burst := "attr." + cmp.Or(t.Attrs.Burst, t.Attrs.Amount)
		if t.spec.Burst > 0 {
			burst = t.Rule.Currency().Format(t.spec.Burst)
		}
		text = before + ", burst " + burst
	}
	return text
}

// DescribeOffer is DescribeNumbers with the overage and the boost.
func (t *Tier) DescribeOffer() string {
	text := t.DescribeNumbers()
	if t != nil && t.Overage != (Overage{}) {
		text += ", overage " + t.Overage.String()
	}
	if t != nil && t.Boost != nil {
		text += ", boost " + t.Boost.String()
	}
	return text
}

// FixedBurst returns a token bucket's burst, or 0 if it differs between callers.
func (t *Tier) FixedBurst() int64 {
	if t.HasCallersNumbers() {
		return t.spec.Burst
	}
	return t.Rule.Size
}

// DescribeRate returns text such as "100/min" or "5/15min".
func DescribeRate(amount int64, window time.Duration) string {
	return fmt.Sprintf("%d/%s", amount, describeWindow(window))
}

func describeWindow(window time.Duration) string {
	text := DescribeDuration(window)
	if unit := strings.TrimLeft(text, "0123456789."); text == "1"+unit {
		return unit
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

// describeShare writes a share as a policy would.
func describeShare(share float64) string { return fmt.Sprintf("%.6g%%", share*100) }

// DescribePer returns text such as "tenant,user" or "global".
func DescribePer(per []Attr) string { return scope(per) }

// DescribeStatuses writes each run of sorted statuses as a range.
func DescribeStatuses(statuses []int) string {
	var runs []string
	for len(statuses) > 0 {
		run := strconv.Itoa(statuses[0])
		length := 1
		for length < len(statuses) && statuses[length] == statuses[0]+length {
			length++
		}
		if length > 1 {
			run += "-" + strconv.Itoa(statuses[length-1])
		}
		runs = append(runs, run)
		statuses = statuses[length:]
	}
	return strings.Join(runs, ", ")
}

// Describe leaves out the values of a header, a query or a body, which may be credentials.
func (c *Condition) Describe() string {
	if kind := c.Attr.Kind; kind == AttrHeader || kind == AttrQuery || kind == AttrBody {
		return c.Attr.String() + " matches"
	}
	return c.Attr.String() + " is " + strings.Join(c.Shown(), " or ")
}

// DescribeTrue says where an estimate's true cost comes from.
func (c *Cost) DescribeTrue() string {
	if c.LLM != "" {
		return "the " + c.LLM.Noun() + " that the provider reports"
	}
	var sources []string
	if c.ResponseHeader != "" {
		sources = append(sources, "the response's "+c.ResponseHeader+" header")
	}
	if c.ResponseJSON != nil {
		sources = append(sources, "the response's "+strings.Join(c.ResponseJSON, " + "))
	}
	return cmp.Or(strings.Join(sources, ", or else "), "the cost that is reported")
}

// DescribeSteps returns the steps that come after now, such as "10% of callers from 2027-02-15, 100% from 2027-03-01".
func (n *Next) DescribeSteps(now time.Time) string {
	var steps []string
	for _, step := range n.Steps {
		if step.From.After(now) {
			steps = append(steps, describeShare(step.Share)+" from "+DescribeDate(step.From))
		}
	}
	return strings.Replace(strings.Join(steps, ", "), "%", "% of callers", 1)
}

// Describe says how many requests may be in flight. It takes nil for no bound.
func (c *Capacity) Describe() string {
	if c == nil {
		return unlimited
	}
	var parts []string
	if q := c.Queue; q != nil {
		most := "auto"
		if q.MaxInFlight > 0 {
			most = strconv.Itoa(q.MaxInFlight)
		}
		parts = append(parts, most+" at once on each instance, queued for up to "+DescribeDuration(q.MaxWait))
	}
	if f := c.Fleet; f != nil {
		text := fmt.Sprint(f.MaxInFlight, " at once in the fleet")
		if f.Reserve > 0 {
			text += fmt.Sprintf(", %d of them kept for critical requests", f.Reserve)
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}
