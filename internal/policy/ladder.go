package policy

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Spend is what a tenant has paid, in millionths of whatever currency the business bills in.
type Spend int64

const (
	spendUnit = 1_000_000
	// MaxSpend is 10^12 of the currency.
	MaxSpend Spend = 1e12 * spendUnit
)

var plainSpend = regexp.MustCompile(`^-?\d{1,13}(\.\d{1,6})?$`)

// ParseSpend reads an amount as a billing system writes it, such as 19.99. A refund is below zero.
func ParseSpend(text string) (Spend, error) {
	if plainSpend.MatchString(text) {
		amount, _ := new(big.Rat).SetString(text) // it is a decimal
		if spend, ok := spendOf(amount); ok {
			return spend, nil
		}
	}
	return 0, fmt.Errorf("%s is not an amount such as 19.99, of at most 10^12 and with at most six decimals", quote(text))
}

func spendOf(amount *big.Rat) (Spend, bool) {
	amount.Mul(amount, big.NewRat(spendUnit, 1))
	return Spend(amount.Num().Int64()), amount.IsInt() && amount.Num().CmpAbs(big.NewInt(int64(MaxSpend))) <= 0
}

func (s Spend) String() string {
	text := big.NewRat(int64(s), spendUnit).FloatString(6)
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}

// MarshalJSON writes an exact number.
func (s Spend) MarshalJSON() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalJSON is the inverse of MarshalJSON.
func (s *Spend) UnmarshalJSON(text []byte) (err error) {
	*s, err = ParseSpend(string(text))
	return err
}

// Threshold is what a tenant must have reached, in both, to rise to a plan.
type Threshold struct {
	Spend Spend
	Age   time.Duration
}

// String describes a threshold, which is nil for a plan that tenants do not rise to.
func (t *Threshold) String() string {
	switch {
	case t == nil:
		return "never"
	case *t == Threshold{}:
		return "from the start"
	case t.Age == 0:
		return "after paying " + t.Spend.String()
	case t.Spend == 0:
		return "after " + DescribeDuration(t.Age)
	}
	return fmt.Sprintf("after %s and paying %v", DescribeDuration(t.Age), t.Spend)
}

// Threshold returns nil for a plan that has no from.
func (p *Policy) Threshold(plan string) *Threshold {
	if i := slices.IndexFunc(p.Ladder, func(step *Plan) bool { return step.Name == plan }); i >= 0 {
		return p.Ladder[i].From
	}
	return nil
}

func (t *Threshold) reachedBy(spend Spend, age time.Duration) bool {
	return max(spend, 0) >= t.Spend && max(age, 0) >= t.Age
}

// Rise returns the highest plan of the ladder that a tenant has reached, or its own if that is higher.
// A plan that is not on the ladder is kept, and a tenant with none starts at the foot.
func (p *Policy) Rise(plan string, spend Spend, age time.Duration) string {
	own := slices.IndexFunc(p.Ladder, func(step *Plan) bool { return step.Name == plan })
	if own < 0 && plan != "" {
		return plan
	}
	for _, step := range slices.Backward(p.Ladder[own+1:]) {
		if step.From == nil || step.From.reachedBy(spend, age) {
			return step.Name
		}
	}
	return plan
}

var thresholdKeys = keys[Threshold]{
	{"spend", func(r *reader, t *Threshold, e entry) { t.Spend = scalar(r, e, parseSpendThreshold) }},
	{"age", func(r *reader, t *Threshold, e entry) { t.Age = scalar(r, e, ParseDuration) }},
}

func parseSpendThreshold(text string) (Spend, error) {
	amount, err := parseWrittenAmount(text)
	if err != nil {
		return 0, err
	}
	spend, ok := spendOf(amount)
	if !ok {
		return 0, fmt.Errorf("%s has more than six decimals", quote(text))
	}
	return spend, nil
}

func readThreshold(r *reader, plan *Plan, e entry) {
	plan.From = new(Threshold)
	f := thresholdKeys.read(r, plan.From, e)
	if len(e.Value.Entries) == 0 && !f.unread {
		r.errs.Add(e.Pos, "from needs spend, age or both, as in from: {spend: 100, age: 7d}")
	}
	if plan.Name == Anonymous {
		r.errs.Add(e.Pos, "a tenant cannot rise to anonymous; remove from")
	}
}

// ladderOf returns the plans that have from, after the plan that is listed just before the first of them.
func ladderOf(r *reader, plans []*Plan) (ladder []*Plan) {
	var previous *Plan
	for _, plan := range plans {
		if plan.Name == Anonymous {
			continue
		}
		if plan.From != nil {
			if ladder == nil && previous != nil && *plan.From != (Threshold{}) {
				ladder = append(ladder, previous)
			}
			ladder = append(ladder, plan)
		}
		previous = plan
	}
	for i := 1; i < len(ladder); i++ {
		lower := ladder[i-1]
		if lower.From != nil && ladder[i].From.reachedBy(lower.From.Spend, lower.From.Age) {
			r.errs.Add(ladder[i].Source.Pos(), "the plan %s asks no more than %s before it, so no tenant would rise to that; "+
				"list the plans from the lowest to the highest", quote(ladder[i].Name), quote(lower.Name))
		}
	}
	return ladder
}
