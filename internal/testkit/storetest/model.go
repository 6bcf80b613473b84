package storetest

import (
	"maps"
	"math"
	"math/big"
	"slices"
	"sort"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
)

// account is the model of one counter. It shares no formula with package algo:
// it keeps each charge apart, counts in exact fractions, and finds each wait by search.
// Its time only moves forward.
type account struct {
	spec algo.Spec // the numbers last applied
	now  int64
	// charges are those that have not ended, or for a bucket those that can still be refunded.
	charges []*charge
	level   *big.Rat // a bucket's usage at now
	parked  int64    // whole tokens that a smaller bucket had no room for
}

type charge struct {
	forgotten bool // by a reset, so that it cannot be refunded
	cost      int64
	until     int64 // when it stops counting
}

func newAccount(spec algo.Spec) *account { return &account{spec: spec, level: whole(0)} }

func whole(n int64) *big.Rat       { return new(big.Rat).SetInt64(n) }
func plus(a, b *big.Rat) *big.Rat  { return new(big.Rat).Add(a, b) }
func times(a, b *big.Rat) *big.Rat { return new(big.Rat).Mul(a, b) }
func floor(a *big.Rat) int64       { return new(big.Int).Div(a.Num(), a.Denom()).Int64() }

// minus stops at zero.
func minus(a, b *big.Rat) *big.Rat {
	if a.Cmp(b) <= 0 {
		return whole(0)
	}
	return new(big.Rat).Sub(a, b)
}

func (a *account) is(kinds ...algo.Kind) bool { return slices.Contains(kinds, a.spec.Kind) }
func (a *account) isBucket() bool             { return a.is(algo.TokenBucket, algo.LeakyBucket) }
func (a *account) window() int64              { return a.spec.Window.Microseconds() }

func (a *account) earnedIn(micros int64) *big.Rat {
	return times(big.NewRat(a.spec.Amount, a.window()), whole(micros))
}

// used is the usage at t, if nothing more is charged.
func (a *account) used(t int64) *big.Rat {
	if a.isBucket() {
		return minus(a.level, a.earnedIn(t-a.now))
	}
	var counted int64
	for _, c := range a.charges {
		if t < c.until {
			counted += c.cost
		}
	}
	return whole(counted)
}

func (a *account) capacity() *big.Rat {
	switch a.spec.Kind {
	case algo.TokenBucket:
		return whole(a.spec.Burst)
	case algo.LeakyBucket: // the request whose turn it is, and those that can wait for theirs
		return plus(whole(1), a.earnedIn(a.spec.MaxWait.Microseconds()))
	default:
		return whole(a.spec.Amount)
	}
}

func (a *account) size() int64 { return floor(a.capacity()) }

func (a *account) maxCost() int64 {
	if a.is(algo.LeakyBucket) {
		return max(a.spec.Amount, a.size())
	}
	return a.size()
}

func (a *account) idle(t int64) bool { return a.used(t).Sign() == 0 }

// fits returns the test of whether cost would be admitted at a time.
func (a *account) fits(cost int64) func(t int64) bool {
	if a.is(algo.LeakyBucket, algo.Penalty) { // all that matters is that the turn comes in time
		cost = 1
	}
	room := minus(a.capacity(), whole(cost))
	return func(t int64) bool { return a.used(t).Cmp(room) <= 0 }
}

// timeUntil searches for the first microsecond at which done holds.
func (a *account) timeUntil(done func(t int64) bool) int64 {
	if done(a.now) {
		return 0
	}
	return int64(sort.Search(algo.Forever, func(wait int) bool { return done(a.now + int64(wait)) }))
}

func (a *account) pass(now int64) {
	if a.isBucket() {
		if a.level = a.used(now); a.level.Sign() == 0 {
			a.charges, a.parked = nil, 0
		}
	} else if ended := func(c *charge) bool { return c.until <= now }; slices.ContainsFunc(a.charges, ended) {
		a.charges = slices.DeleteFunc(slices.Clone(a.charges), ended) // a peek shares the slice
	}
	a.now = now
}

// adopt puts the account under new numbers.
func (a *account) adopt(spec algo.Spec) {
	old := *a
	a.spec = spec
	if !a.isBucket() || old.spec.Amount == spec.Amount && old.spec.Window == spec.Window && old.size() == a.size() {
		return
	}
	a.level, a.parked = plus(a.level, whole(a.parked)), 0
	if size := whole(a.size()); a.level.Cmp(size) > 0 {
		a.level, a.parked = size, min(-floor(new(big.Rat).Sub(size, a.level)), math.MaxUint32)
	}
	// A store keeps multiples of 1/window, and rounds against the caller.
	scaled := times(a.level, whole(a.window()))
	if !scaled.IsInt() {
		up := new(big.Int).Div(scaled.Num(), scaled.Denom())
		a.level = new(big.Rat).SetFrac(up.Add(up, big.NewInt(1)), big.NewInt(a.window()))
	}
}

func (a *account) isBalance() bool { return a.spec.Calendar.Period == algo.Never }

// raise charges whatever a quota's count lacks of its floor.
func (a *account) raise() {
	if lacking := a.spec.Floor - floor(a.used(a.now)); lacking > 0 {
		a.charge(lacking, 0)
	}
}

func (a *account) verdict(cost int64) algo.Verdict {
	switch {
	case a.isBalance() && (cost > a.maxCost() || !a.fits(cost)(a.now)):
		return algo.CreditsExhausted
	case cost > a.maxCost():
		return algo.TooCostly
	case a.fits(cost)(a.now):
		return algo.Allowed
	case a.is(algo.Quota):
		return algo.QuotaExceeded
	case a.is(algo.Concurrency):
		return algo.ConcurrencyExceeded
	default:
		return algo.RateExceeded
	}
}

func (a *account) standing(v algo.Verdict, cost int64) (s algo.Standing) {
	if !a.is(algo.Penalty) {
		s.Remaining = floor(minus(a.capacity(), a.used(a.now)))
	}
	switch {
	case a.isBalance():
	case a.is(algo.Concurrency) && !a.idle(a.now):
		s.Reset = second.Microseconds() // nobody knows when a holder will finish
	case v.Exceeded():
		s.Reset = a.timeUntil(a.fits(cost))
	case s.Remaining == 0:
		s.Reset = a.timeUntil(a.fits(min(max(cost, 1), a.maxCost())))
	default:
		s.Reset = a.timeUntil(a.idle)
	}
	if v.Exceeded() {
		s.RetryAfter = s.Reset
	}
	return s
}

func (a *account) charge(cost int64, lease time.Duration) *charge {
	c := &charge{cost: cost}
	if cost == 0 {
		return c
	}
	switch a.spec.Kind {
	case algo.LeakyBucket:
		a.level, a.charges = plus(a.level, whole(cost)), nil
	case algo.TokenBucket:
		a.level = plus(a.level, whole(cost))
	case algo.SlidingWindow:
		c.until = a.groupFor(cost)
		defer a.mergeGroups()
	case algo.FixedWindow:
		c.until = (a.now/a.window() + 1) * a.window()
	case algo.AnchoredWindow:
		c.until = a.anchoredEnd()
	case algo.SlidingLog, algo.Penalty:
		c.until = a.now + a.window()
	case algo.Concurrency:
		c.until = a.now + lease.Microseconds()
	case algo.Quota:
		c.until = a.periodEnd()
	}
	a.charges = append(a.charges, c)
	return c
}

// anchoredEnd returns when all that counts now ends, or if nothing does, one window from now.
func (a *account) anchoredEnd() int64 {
	if _, ends := a.groups(); len(ends) > 0 {
		return ends[0]
	}
	return a.now + a.window()
}

// groups returns what a sliding window counts by when it ends, and those ends in order.
func (a *account) groups() (held map[int64]int64, ends []int64) {
	held = map[int64]int64{}
	for _, c := range a.charges {
		if c.cost > 0 && c.until > a.now {
			held[c.until] += c.cost
		}
	}
	return held, slices.Sorted(maps.Keys(held))
}

// groupFor returns when a charge ends: with the latest group, if that then
// spans at most an eighth of the window and a 32nd of the amount.
func (a *account) groupFor(cost int64) int64 {
	own := a.now + a.window()
	held, ends := a.groups()
	if len(ends) == 0 {
		return own
	}
	latest := slices.Max(ends)
	if 8*(own-latest) <= a.window() && 32*(held[latest]+cost) <= a.spec.Amount {
		return latest
	}
	return own
}

// mergeGroups keeps a sliding window to 64 groups, by ending the two neighbours that hold least together.
func (a *account) mergeGroups() {
	held, ends := a.groups()
	if len(ends) <= 64 {
		return
	}
	var pairs []int64
	for i := range 64 {
		pairs = append(pairs, held[ends[i]]+held[ends[i+1]])
	}
	first := slices.Index(pairs, slices.Min(pairs))
	for _, c := range a.charges {
		if c.until == ends[first+1] {
			c.until = ends[first]
		}
	}
}

func (a *account) periodEnd() int64 {
	if a.isBalance() {
		return math.MaxInt64
	}
	if !a.idle(a.now) { // a period in use runs to its end
		return a.charges[len(a.charges)-1].until
	}
	return a.nextStart(a.spec.Calendar)
}

func (a *account) nextStart(c algo.Calendar) int64 {
	current := periodStart(c, a.now)
	return a.now + a.timeUntil(func(t int64) bool { return periodStart(c, t).After(current) })
}

// periodStart leafs back through the calendar, from the local date at t to a start day.
func periodStart(c algo.Calendar, t int64) time.Time {
	year, month, d := time.UnixMicro(t).In(c.Zone).Date()
	start := max(c.StartDay, 1)
	for date := time.Date(year, month, d, 0, 0, 0, 0, time.UTC); ; date = date.Add(-day) {
		switch {
		case c.Period == algo.Day,
			c.Period == algo.Week && int(date.Weekday()) == start%7,
			c.Period == algo.Month && (date.Day() == start || date.Day() < start && date.Add(day).Day() == 1):
			return date
		}
	}
}

func (a *account) settle(now int64, spec algo.Spec, c *charge, final int64) {
	if a.pass(now); !a.isBucket() || a.idle(now) {
		a.adopt(spec)
	}
	a.raise()
	defer a.raise()
	switch {
	case a.is(algo.Concurrency):
		c.cost = 0
	case final >= c.cost:
		a.charge(final-c.cost, 0)
	case c.forgotten:
	case !a.isBucket():
		c.cost = final
	case slices.Contains(a.charges, c):
		a.level = minus(a.level, whole(c.cost-final))
	}
}

func (c *charge) renew(now int64, lease time.Duration) algo.Verdict {
	if c.cost == 0 || c.forgotten || c.until <= now {
		return algo.ConcurrencyExceeded
	}
	c.until = now + lease.Microseconds()
	return algo.Allowed
}

// model is a store of accounts.
type model map[[2]string]*account

func (m model) account(l limit) *account {
	id := [2]string{l.name, l.key}
	if m[id] == nil {
		m[id] = newAccount(l.Spec)
	}
	return m[id]
}

// decide is Take or Peek. A charge is nil where none was made.
func (m model) decide(verb count.Verb, now int64, limits []limit) ([]count.Result, []*charge) {
	out, charges, accounts := make([]count.Result, len(limits)), make([]*charge, len(limits)), map[int]*account{}
	passed := true
	for i, l := range limits {
		if out[i].Verdict = algo.Blocked; l.Amount > 0 {
			a := m.account(l)
			if verb == count.Peek {
				a = new(*a)
			}
			a.pass(now)
			a.adopt(l.Spec)
			a.raise()
			if verb == count.Take && a.is(algo.Penalty) && out[i-1].Verdict.Exceeded() && a.idle(now) {
				a.charge(1, 0)
			}
			accounts[i], out[i].Verdict, out[i].Size = a, a.verdict(l.cost), a.size()
		}
		passed = passed && (l.shadow || out[i].Verdict == algo.Allowed)
	}
	for i, a := range accounts {
		l := limits[i]
		if passed && out[i].Verdict == algo.Allowed {
			if a.is(algo.LeakyBucket) {
				out[i].Delay = a.timeUntil(a.idle)
			}
			if verb == count.Take {
				charges[i], out[i].Charge = a.charge(l.cost, l.lease), count.Charge{Made: true, Cost: l.cost}
			}
		}
		out[i].Used = -floor(new(big.Rat).Neg(a.used(a.now))) + a.parked
		out[i].Standing = a.standing(out[i].Verdict, l.cost)
	}
	return out, charges
}
