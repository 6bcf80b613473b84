// Package algo is the arithmetic of every limit: functions of state, rule,
// time and cost, with no clock, lock or I/O.
//
// Times are microseconds since the Unix epoch and all arithmetic is in
// integers. The Lua in package redis mirrors it function for function.
package algo

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/money"
)

// The range in which Go and Lua give the same results.
const (
	MaxAmount = 1_000_000_000_000
	MinWindow = time.Millisecond
	MaxWindow = 366 * 24 * time.Hour

	// Forever, about 142 years, stands for any longer time.
	Forever = 1 << 52

	// MaxMoney is the largest quota of money, which is $4,000,000 in billionths.
	MaxMoney = 4000 * MaxAmount

	// maxUsed bounds debt. It is below 2^52, so that the sum of two counts is exact as a Lua number.
	maxUsed = 4500 * MaxAmount
)

// Kind is an algorithm. The values are stored and sent to Lua, so they are fixed.
type Kind uint8

// The algorithms.
const (
	SlidingWindow Kind = iota + 1
	TokenBucket
	SlidingLog
	FixedWindow
	LeakyBucket
	Quota
	Concurrency
	// Penalty counts nothing. Once tripped, it refuses for one window.
	Penalty
	// AnchoredWindow is a fixed window that opens with the first charge.
	AnchoredWindow
)

var kindNames = [...]string{
	"unknown", "sliding_window", "token_bucket", "sliding_log", "fixed_window",
	"leaky_bucket", "quota", "concurrency", "penalty", "anchored_window",
}

// String returns the name that a policy file uses.
func (k Kind) String() string { return kindNames[k] }

// KindNamed is the inverse of [Kind.String]. It returns 0 for any other name.
func KindNamed(name string) Kind { return Kind(max(0, slices.Index(kindNames[:], name))) }

// IsBucket reports whether usage drains continuously.
func (k Kind) IsBucket() bool { return k == TokenBucket || k == LeakyBucket }

// HasEntries reports whether the state holds an entry for each charge.
func (k Kind) HasEntries() bool { return k == SlidingLog || k == Concurrency }

// Spec is a limit's numbers as a person gives them.
type Spec struct {
	Kind     Kind
	Money    bool
	Amount   int64         // per window or period, or at once for Concurrency; 0 blocks
	Window   time.Duration // not for Quota or Concurrency
	Burst    int64         // TokenBucket only
	MaxWait  time.Duration // LeakyBucket only
	Calendar Calendar      // Quota only
	Floor    int64         // Quota only
}

// Rule is a valid Spec in microseconds. It is shared, so it never changes.
type Rule struct {
	Kind   Kind
	Money  bool // amounts are billionths of a dollar
	Amount int64
	Window int64
	// Size is how many units of cost 1 an idle counter admits at once.
	Size    int64
	MaxWait int64
	// Slack is the part of a turn, in 1/Window, by which MaxWait exceeds Size-1 turns.
	Slack int64
	// Floor is the least that a quota's count can be. A lower count is raised to it, and no refund goes below it.
	Floor    int64
	Calendar Calendar
}

// NewRule validates s. Durations are rounded up to whole microseconds.
func NewRule(s Spec) (*Rule, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	r := &Rule{Kind: s.Kind, Money: s.Money, Amount: s.Amount, Window: micros(s.Window), Size: s.Amount}
	switch s.Kind {
	case TokenBucket:
		r.Size = s.Burst
	case LeakyBucket:
		r.MaxWait = micros(s.MaxWait)
		queued, slack := mulDiv(r.MaxWait, r.Amount, 0, r.Window)
		if queued >= MaxAmount {
			return nil, fmt.Errorf("a longest wait of %v would queue more than 10^12 requests", s.MaxWait)
		}
		r.Size = queued + 1
		r.Slack = slack
	case Quota:
		r.Window = 0
		r.Calendar = s.Calendar.withDefaults()
		r.Floor = s.Floor
	case Concurrency:
		r.Window = 0
	}
	if r.Amount == 0 {
		r.Size = 0
	}
	return r, nil
}

func (s Spec) validate() error {
	switch {
	case s.Kind < SlidingWindow || s.Kind > AnchoredWindow:
		return errors.New("no algorithm is chosen")
	case s.Amount < 0 || s.Amount > MostOf(s.Kind, s.Money):
		return fmt.Errorf("the amount is %d, and must be from 0 to 10^12", s.Amount)
	case s.Floor < 0 || s.Floor > maxUsed:
		return fmt.Errorf("the floor is %d, and must be from 0 to %d", s.Floor, int64(maxUsed))
	case s.Kind == Quota:
		return s.Calendar.validate()
	case s.Kind == Concurrency:
		return nil
	case s.Window < MinWindow || s.Window > MaxWindow:
		return fmt.Errorf("the window is %v, and must be from 1ms to 366 days", s.Window)
	case s.Kind == TokenBucket && (s.Burst < min(1, s.Amount) || s.Burst > MaxAmount):
		return fmt.Errorf("the burst is %d, and must be from 1 to 10^12", s.Burst)
	case s.MaxWait < 0 || s.MaxWait > MaxWindow:
		return fmt.Errorf("the longest wait is %v, and must be from 0 to 366 days", s.MaxWait)
	}
	return nil
}

// MostOf returns the largest amount that a rule can have.
func MostOf(kind Kind, isMoney bool) int64 {
	if isMoney && kind == Quota {
		return MaxMoney
	}
	return MaxAmount
}

// Currency says how the rule's amounts are written.
func (r *Rule) Currency() money.Currency {
	if r.Money {
		return money.USD
	}
	return ""
}

// MaxCost is the largest cost that can ever fit. A leaky bucket has no room to
// fill, so it takes up to a window's amount and makes later requests wait it out.
func (r *Rule) MaxCost() int64 {
	if r.Kind == LeakyBucket {
		return max(r.Amount, r.Size)
	}
	return r.Size
}

// Shape describes what must stay the same for usage to carry over to other numbers.
// Stored keys are derived from it, so its text is fixed.
func (r *Rule) Shape() string {
	if r.Money {
		return r.timeShape() + " money"
	}
	return r.timeShape()
}

func (r *Rule) timeShape() string {
	switch r.Kind {
	case SlidingWindow, SlidingLog, FixedWindow, AnchoredWindow:
		return fmt.Sprintf("%v %d", r.Kind, r.Window)
	case Quota:
		return fmt.Sprintf("%v %v %v", r.Kind, r.Calendar.Period, r.Calendar.Zone)
	default:
		return r.Kind.String()
	}
}

func micros(d time.Duration) int64 { return (d + time.Microsecond - 1).Microseconds() }

// Duration converts microseconds, saturating at Forever.
func Duration(micros int64) time.Duration {
	return time.Duration(min(micros, Forever)) * time.Microsecond
}
