package algo

// Estimate is the wait, in microseconds, that is reported when nobody can know the real one.
const Estimate = 1_000_000

// State is what one key has used. It starts as State{Rule: r}.
type State struct {
	Rule *Rule // the numbers last applied
	At   int64 // the latest time seen; it never moves back
	Used int64
	// Part is a bucket's progress towards its next token, in 1/Window; what a sliding
	// window's older groups hold; or when the last entry or an anchored window ends.
	Part int64
	// Mark tells which charges can still be refunded. It is the end of a window or of a
	// sliding window's newest group, or else a serial number: of the first charge of a
	// token bucket or an anchored window since it was unused, or of the latest charge.
	Mark int64
	// Parked is usage that a smaller bucket had no room for. It counts again if the
	// bucket grows before it is next full, so that changing size to and fro earns nothing.
	Parked uint32
	// Note is the store's to use. It is here because the space is free.
	Note uint32
}

// Counter is a State with its entries, which may be nil unless it NeedsEntries.
// Advance it first: the other methods speak of the time that it was advanced to.
// Its rule must not have an Amount of 0.
type Counter struct {
	*State
	Entries *Entries
}

// Advance lets time pass until now, and then puts the counter under r.
func (c Counter) Advance(r *Rule, now int64) {
	now = max(now, c.At)
	if r.Kind.IsBucket() {
		c.drain(now)
		if c.Rule != r {
			c.resize(r)
		}
		return
	}
	c.Rule = r
	c.At = now
	switch {
	case r.Kind == SlidingWindow:
		c.slide()
	case r.Kind.HasEntries():
		c.expire()
	case r.Kind == AnchoredWindow:
		c.closeWindowIfOver()
	default:
		c.roll()
		c.Used = max(c.Used, r.Floor)
	}
}

// Room is how many units fit now. It is negative in debt.
func (c Counter) Room() int64 {
	r := c.Rule
	switch r.Kind {
	case LeakyBucket:
		if c.Part+r.Slack >= r.Window {
			return r.Size - c.Used + 1
		}
	case Penalty:
		return -c.Used
	}
	return r.Size - c.Used
}

// InUse is how many units count now, rounded up. It can be more than the rule's Size.
func (s *State) InUse() int64 {
	if s.Rule.Kind.IsBucket() {
		return s.Used + int64(s.Parked)
	}
	return s.Used
}

// Fits reports whether cost would be admitted now.
func (c Counter) Fits(cost int64) bool {
	if c.Rule.Kind == LeakyBucket {
		return c.Room() > 0 && cost <= c.Rule.MaxCost()
	}
	return cost <= c.Room()
}

// Wait is the time until cost fits. It must not fit now, and be at most MaxCost.
func (c Counter) Wait(cost int64) int64 {
	r := c.Rule
	switch r.Kind {
	case TokenBucket:
		return c.timeToDrain(r.Size - cost)
	case LeakyBucket:
		return c.timeToDrain(0) - r.MaxWait
	case SlidingWindow:
		return c.timeToSlide(r.Size - cost)
	case SlidingLog:
		return c.timeToExpire(r.Size - cost)
	case Concurrency:
		return Estimate
	default:
		return c.end() - c.At
	}
}

// Recovery is the time until nothing is used. It reads no entries.
func (s *State) Recovery() int64 {
	r := s.Rule
	switch {
	case s.Used == 0:
		return 0
	case r.Kind.IsBucket():
		return s.timeToDrain(0)
	case r.Kind.HasEntries():
		return s.Part - s.At
	default:
		return s.end() - s.At
	}
}

// Charge adds cost whether or not it fits, and returns the mark that refunds it.
// A slot is held for lease.
func (c Counter) Charge(cost, lease int64) (mark int64) {
	cost = min(cost, maxUsed-c.Used)
	if cost == 0 {
		return 0
	}
	switch r := c.Rule; r.Kind {
	case TokenBucket:
		if c.Used == 0 {
			c.nextMark()
		}
	case AnchoredWindow:
		if c.Used == 0 {
			c.openWindow()
		}
	case LeakyBucket:
		// Only the latest turn can be given back, or two requests would share one.
		c.nextMark()
	case SlidingWindow:
		c.addToGroup(cost)
		return c.Mark
	case SlidingLog:
		c.insert(entry{mark: c.nextMark(), expires: c.At + r.Window, cost: cost})
	case Concurrency:
		c.insert(entry{mark: c.nextMark(), expires: c.At + lease, cost: cost})
	}
	c.Used += cost
	return c.Mark
}

// nextMark starts from the time, so that marks do not repeat after the state is forgotten.
func (s *State) nextMark() int64 {
	s.Mark = max(s.Mark+1, s.At)
	return s.Mark
}

// Settle advances to now and corrects an earlier charge to its final cost.
// A slot is released whatever its final cost.
func (c Counter) Settle(r *Rule, now, mark, charged, final int64) {
	if r.Kind.IsBucket() {
		// The numbers may have changed since the charge, and r must not change them back.
		c.drain(max(now, c.At))
		if c.Used > 0 {
			r = c.Rule
		}
	}
	if r.Kind == Quota && c.Used > 0 && now < c.end() {
		// Nor its start day. The period is running and in use, so only the time and the floor can move.
		c.At = max(c.At, now)
		c.Used = max(c.Used, r.Floor)
	} else {
		c.Advance(r, now)
	}
	switch {
	case r.Kind == Concurrency:
		c.refundEntry(mark, charged)
	case final >= charged:
		c.Charge(final-charged, 0)
	case r.Kind == SlidingWindow:
		c.refundGroup(mark, charged-final)
	case r.Kind == SlidingLog:
		c.refundEntry(mark, charged-final)
	case mark == c.Mark:
		c.Used = max(r.Floor, c.Used-(charged-final))
		if r.Kind.IsBucket() && c.Used == 0 {
			c.Part = 0
			c.Parked = 0
		}
	}
}

// Standing is what a caller is told about one limit. Times are microseconds from now.
type Standing struct {
	Remaining  int64
	RetryAfter int64 // 0 unless refused and waiting helps
	// Reset is when the limit is whole again. After a refusal, or with nothing
	// left, it is when a request of the same cost next fits.
	Reset int64
}

// Standing reports on the counter after a request of this cost got verdict v.
func (c Counter) Standing(v Verdict, cost, now int64) Standing {
	s := Standing{Remaining: max(0, c.Room())}
	switch {
	case c.Rule.IsBalance(): // only a grant brings more
	case v.Exceeded():
		s.Reset = c.Wait(cost)
	case s.Remaining == 0 && c.Rule.Kind != Penalty:
		s.Reset = c.Wait(min(max(cost, 1), c.Rule.MaxCost()))
	case c.Rule.Kind == Concurrency:
		s.Reset = min(c.Used, 1) * Estimate
	default:
		s.Reset = c.Recovery()
	}
	if s.Reset > 0 {
		s.Reset += c.At - now // a clock that stepped back has to catch up first
	}
	if v.Exceeded() {
		s.RetryAfter = s.Reset
	}
	return s
}
