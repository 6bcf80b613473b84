package weir

import (
	"time"

	"github.com/weir/weir/internal/count/algo"
)

// Description is a limit's name and numbers, such as middleware puts in its headers.
type Description struct {
	Name      string
	Algorithm string        // such as "token_bucket", "quota" or "concurrency"
	Amount    int64         // in each window or period, or at once for [Concurrency]
	Window    time.Duration // 0 for a [Quota] or [Concurrency]
	Period    Period        // 0 but for a [Quota]
	Limit     int64         // what it allows at once, as in a [Decision]
}

// Describe returns the description of the limiter's own limit.
func (l *Limiter) Describe() Description {
	rule := l.op.Rule
	return Description{
		Name:      l.name,
		Algorithm: rule.Kind.String(),
		Amount:    rule.Amount,
		Window:    algo.Duration(rule.Window),
		Period:    Period(rule.Calendar.Period),
		Limit:     rule.Size,
	}
}
