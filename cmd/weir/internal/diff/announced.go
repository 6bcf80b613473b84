package diff

import (
	"cmp"
	"fmt"
	"time"

	"github.com/weir/weir/internal/policy"
)

const day = 24 * time.Hour

// Period returns the notice that a policy promises, or four weeks if it does not say.
func Period(p *policy.Policy) time.Duration { return cmp.Or(p.Contract.Notice, 28*day) }

// Earliest returns the first midnight at which a tightening may start, if it is announced on the day of date.
func Earliest(date time.Time, period time.Duration) string {
	return policy.DescribeDate(date.Truncate(day).Add(period + day - 1).Truncate(day))
}

// Shortfall says how next falls short of a notice period, or returns "".
func Shortfall(next *policy.Next, period time.Duration) string {
	switch given := next.Steps[0].From.Sub(next.Announced); {
	case next.Emergency != "":
		return ""
	case next.Announced.IsZero():
		return "next does not say when callers were told"
	case given <= 0:
		return "next gives no notice, and callers are owed " + policy.DescribeDuration(period)
	case given < period:
		return fmt.Sprintf("next gives %s of notice, and callers are owed %s",
			policy.DescribeDuration(given), policy.DescribeDuration(period))
	}
	return ""
}
