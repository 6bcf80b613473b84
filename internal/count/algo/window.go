package algo

// roll starts the window that At lies in, once the stored one has ended.
func (s *State) roll() {
	r := s.Rule
	running := s.At < s.end()
	switch {
	case running && r.Kind == Quota && s.Used == 0:
		// The start day may have changed, unless this is the long period that follows a change.
		if end := r.Calendar.End(s.At); !r.Calendar.MayChange || end == s.end() || r.Calendar.End(end) != s.end() {
			s.Mark = end + s.resets()
		}
	case running:
	case r.Kind == Quota:
		end := r.Calendar.End(s.At)
		if s.Used > 0 && end-s.end() < r.Calendar.Shortest() {
			end = r.Calendar.End(end)
		}
		s.Used = 0
		s.Mark = end
	case r.Kind == Penalty:
		s.Used = 0
	default:
		s.Used = 0
		s.Mark = s.At - s.At%r.Window + r.Window
	}
}

// Trip starts a penalty. One that is running is not made longer.
func (s *State) Trip() {
	if s.Used == 0 {
		s.Used = 1
		s.Mark = s.At + s.Rule.Window
	}
}
