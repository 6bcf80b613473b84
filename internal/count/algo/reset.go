package algo

// A charge from before a reset must not be refunded to the count after it. So the marks
// after a reset differ from all before it:
//
//   - Buckets, logs, slots and anchored windows keep their serial number.
//   - A sliding window's marks are times, and its clock moves past the last.
//   - A fixed window's or a quota's mark is its end, plus one for each reset since it began.
//     An end is a multiple of markUnit, so the two can be told apart.

// markUnit is what every end of a fixed window or of a quota's period is a multiple of.
func (r *Rule) markUnit() int64 {
	if r.Kind == Quota {
		return 1_000_000
	}
	return r.Window
}

// resets is how often the present window or period has been reset. It is 0 for other kinds.
func (s *State) resets() int64 {
	if kind := s.Rule.Kind; kind != Quota && kind != FixedWindow {
		return 0
	}
	return s.Mark % s.Rule.markUnit()
}

// end is when the present window, period or penalty ends.
func (s *State) end() int64 {
	if s.Rule.Kind == AnchoredWindow {
		return s.Part
	}
	return s.Mark - s.resets()
}

// Reset forgets what is used.
func (c Counter) Reset() {
	c.Used = 0
	c.Part = 0
	c.Parked = 0
	if c.Entries != nil {
		*c.Entries = Entries{}
	}
	switch r := c.Rule; r.Kind {
	case FixedWindow, Quota:
		c.Mark = c.end() + (c.resets()+1)%r.markUnit()
	case SlidingWindow:
		c.At = max(c.At, c.Mark-r.Window+1)
	default:
	}
}

// Lifetime is the time until the state can be forgotten. That is its Recovery, unless it has been reset.
func (s *State) Lifetime() int64 {
	if s.Used == 0 && s.resets() > 0 {
		return max(0, s.end()-s.At)
	}
	return s.Recovery()
}

// Retention is how long a store keeps the state. A quota whose calendar may change stays past its Lifetime, since the
// next period must know when this one ended.
func (s *State) Retention() int64 {
	if s.Rule.Calendar.MayChange {
		return s.end() - s.At + s.Rule.Calendar.Shortest()
	}
	return s.Lifetime()
}
