package storetest

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/count/algo"
)

var zones = []string{
	"UTC", "America/New_York", "America/Santiago", "America/Havana", "Asia/Kathmandu", "Australia/Lord_Howe",
}

// dice make limits and costs from a seed. Odd seeds use the whole range of numbers,
// and even ones small numbers, which meet at boundaries more often.
type dice struct {
	*rand.Rand
	huge bool
}

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0)), seed%2 == 1} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// between is as likely to give one order of magnitude as another, and favours the top.
func (d dice) between(low, high int64) int64 {
	if d.oneIn(4) {
		return max(low, high-d.Int64N(3))
	}
	return min(high, max(low, int64(float64(low)*math.Pow(float64(high)/float64(low), d.Float64()))))
}

func (d dice) amount() int64 {
	if d.huge {
		return d.between(1, algo.MaxAmount)
	}
	return 1 + d.Int64N(12)
}

func (d dice) window() time.Duration {
	if d.huge {
		return algo.Duration(d.between(algo.MinWindow.Microseconds(), algo.MaxWindow.Microseconds()))
	}
	return pick(d, ms, 7*ms, second, 1500*ms, minute, hour)
}

func (d dice) start() int64 { return origin.UnixMicro() + d.Int64N(algo.MaxWindow.Microseconds()) }

func (d dice) limit(kind algo.Kind, name string) limit {
	l := per(kind, 1, d.window())
	if kind == algo.Quota {
		l = quota(1, pick(d, algo.Day, algo.Week, algo.Month), pick(d, zones...), 0)
	}
	return d.renumber(l.named(name))
}

// renumber changes only what leaves a limit's counters in place.
func (d dice) renumber(l limit) limit {
	for {
		if l.Amount == 0 || !d.oneIn(4) {
			l.Amount = d.amount()
		}
		if (l.Kind.IsBucket() || l.Kind == algo.Penalty) && d.oneIn(2) {
			l.Window = d.window()
		}
		switch l.Kind {
		case algo.TokenBucket:
			l.Burst = pick(d, l.Amount, d.amount())
		case algo.LeakyBucket:
			l.MaxWait = pick(d, 0, l.Window, d.window())
		case algo.Quota:
			if l.Calendar.Period == algo.Never {
				l.Floor = pick(d, 0, d.Int64N(l.Amount+1), l.Amount)
				break
			}
			l.Calendar.StartDay = d.IntN(1 + [...]int{algo.Day: 1, algo.Week: 7, algo.Month: 31}[l.Calendar.Period])
		case algo.Concurrency:
			l.lease = d.window()
		case algo.Penalty:
			l.Amount, l.cost = 1, 0
		default:
		}
		if _, err := algo.NewRule(l.Spec); err == nil { // a leaky bucket's queue may be too long
			return l
		}
	}
}

// cost is one that can fit.
func (d dice) cost(l limit) int64 {
	if l.Amount == 0 {
		return 1
	}
	most := newAccount(l.Spec).maxCost()
	return pick(d, 1, 1+d.Int64N(most), 1+d.Int64N(1+most/4), d.between(1, most))
}

// pause is a time in microseconds over which l changes noticeably.
func (d dice) pause(l limit) int64 {
	span := max(l.Window, l.lease)
	if l.Kind == algo.Quota {
		span = pick(d, day, 20*day)
	}
	return d.Int64N(1 + span.Microseconds()/pick[int64](d, 1, 3, 20))
}
