package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/algo"
)

// text returns the explanation for people.
func (e *explanation) text() string {
	var b strings.Builder
	row := func(label, value string, origins ...string) {
		if origins = slices.DeleteFunc(origins, func(s string) bool { return s == "" }); len(origins) > 0 {
			value += "  (" + strings.Join(origins, ", ") + ")"
		}
		fmt.Fprintf(&b, "%-13s %s\n", label, printable(value))
	}

	row("request", e.Method+" "+e.Host+e.Path+" from "+e.IP)
	switch {
	case e.Exempt || e.Preflight:
		row("caller", "not looked up, since no limit applies")
	case e.Caller == nil:
		row("caller", "ip="+e.IP, "no source verified a caller")
	default:
		row("caller", e.Caller.text(), e.Caller.Source)
	}
	if !e.Exempt && !e.Preflight {
		row("plan", cmp.Or(e.Plan.Value, "none"), e.Plan.From, e.Plan.At)
	}
	for _, r := range e.Routes {
		row("route", r.Name, r.Note, r.At)
	}
	if len(e.Routes) == 0 {
		row("route", "none")
	}

	for _, l := range e.Limits {
		b.WriteByte('\n')
		row("limit", l.Name, l.At)
		row("  numbers", l.Numbers.Value.Text, l.Numbers.From, l.Numbers.At)
		if l.Numbers.Value.Unlimited {
			continue
		}
		row("  key", l.Key.Value, l.Key.From, l.Key.At)
		row("  cost", strings.TrimSpace(fmt.Sprint(l.Cost.Value, " ", l.Unit)), l.Cost.From, l.Cost.At)
		row("  store down", l.OnFailure.Value, l.OnFailure.From, l.OnFailure.At)
		if l.CountStatus != nil {
			row("  counts", "only the status "+describeStatuses(l.CountStatus))
		}
		if l.BlockFor > 0 {
			row("  blocks", "for "+describeSeconds(l.BlockFor)+" once it is exceeded")
		}
		if l.Shadow {
			row("  shadow", "counts, and never refuses")
		}
		if l.Secondary {
			row("  secondary", "callers are not told its numbers")
		}
	}

	if len(e.NotApplied) > 0 {
		b.WriteByte('\n')
	}
	for _, l := range e.NotApplied {
		row("not applied", l.Name+": "+l.Reason, l.At)
	}
	return b.String()
}

func (c *explainedCaller) text() string {
	order := func(name string) int { return -slices.Index([]string{"key", "user", "tenant"}, name) }
	names := slices.SortedFunc(maps.Keys(c.Attributes), func(a, b string) int {
		return cmp.Or(order(a)-order(b), cmp.Compare(a, b))
	})
	return cmp.Or(joinEach(names, " ", func(name string) string { return name + "=" + c.Attributes[name] }), "unnamed")
}

// printable keeps a value from a key file or a token from writing to the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// numbersOf takes nil for no limit.
func numbersOf(r *algo.Rule) numbers {
	if r == nil {
		return numbers{Unlimited: true, Text: "unlimited"}
	}
	n := numbers{
		Algorithm: r.Kind.String(), Amount: &r.Amount,
		Window: algo.Duration(r.Window).Seconds(), MaxWait: algo.Duration(r.MaxWait).Seconds(),
	}
	switch r.Kind {
	case algo.Concurrency:
		n.Text = fmt.Sprint(r.Amount, " at once")
	case algo.Quota:
		n.Period, n.Timezone = r.Calendar.Period.String(), r.Calendar.Zone.String()
		n.Text = fmt.Sprintf("%d/%s in %s", r.Amount, n.Period, n.Timezone)
		if r.Calendar.Period != algo.Day {
			n.StartDay = r.Calendar.StartDay
			n.Text += fmt.Sprint(", from day ", n.StartDay)
		}
	default:
		window := describeSeconds(n.Window)
		if unit := strings.TrimLeft(window, "0123456789."); window == "1"+unit {
			window = unit
		}
		n.Text = fmt.Sprintf("%d/%s, %v", r.Amount, window, r.Kind)
	}
	if r.Kind == algo.TokenBucket {
		n.Burst = r.Size
		n.Text += fmt.Sprint(", burst ", n.Burst)
	}
	if r.MaxWait > 0 {
		n.Text += ", waits up to " + describeSeconds(n.MaxWait)
	}
	return n
}

// describeSeconds uses the largest of a policy's units that leaves a whole number.
func describeSeconds(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
	for _, unit := range []struct {
		name   string
		length time.Duration
	}{{"d", 24 * time.Hour}, {"h", time.Hour}, {"min", time.Minute}, {"s", time.Second}, {"ms", time.Millisecond}} {
		if d%unit.length == 0 {
			return fmt.Sprintf("%d%s", d/unit.length, unit.name)
		}
	}
	return d.String()
}

// describeStatuses writes each run of sorted statuses as a range.
func describeStatuses(statuses []int) string {
	var runs []string
	for len(statuses) > 0 {
		run, length := strconv.Itoa(statuses[0]), 1
		for length < len(statuses) && statuses[length] == statuses[0]+length {
			length++
		}
		if length > 1 {
			run += "-" + strconv.Itoa(statuses[length-1])
		}
		runs, statuses = append(runs, run), statuses[length:]
	}
	return strings.Join(runs, ", ")
}
