package ledger

// periods is the rows that a transaction works on. The periods of a quota's series never overlap.
type periods map[series][]*row

// add puts an entry in its period, and returns that.
func (p periods) add(e *entry) *row {
	r := p.find(e)
	if r == nil {
		r = p.begin(e)
	}
	r.changed = true
	if r.closed != 0 {
		r.late = plus(r.late, e.Used)
	}
	r.add(e.totals)
	return r
}

// find returns an entry's period, or nil if it begins one. The store gives a new end to a period that is empty
// when its billing day changes, and so does this.
func (p periods) find(e *entry) *row {
	var running *row
	for _, r := range p[e.series] {
		switch {
		case e.Credits && r.floor != e.Floor:
		case e.FromStore && r.ends == e.Ends:
			return r
		case r.starts <= e.Last && e.Last < r.ends:
			running = r
		}
	}
	// An entry from before the latest use may have the earlier billing day.
	if running == nil || !e.Moves || e.Last < running.Last || running.closed != 0 || running.ends == e.Ends {
		return running
	}
	running.changed = true
	running.ends = p.endBeforeNext(e)
	running.zone = e.Zone
	running.startDay = int64(e.StartDay)
	return running
}

// begin adds the period of an entry that lies in none, between its neighbours.
func (p periods) begin(e *entry) *row {
	r := &row{
		series: e.series, starts: e.Starts, floor: e.Floor, ends: p.endBeforeNext(e),
		length: e.Period, zone: e.Zone, startDay: int64(e.StartDay),
	}
	if e.Credits {
		r.credits = 1
	}
	for _, other := range p[e.series] {
		if other.ends <= e.Last {
			r.starts = max(r.starts, other.ends)
		}
	}
	p[e.series] = append(p[e.series], r)
	return r
}

func (p periods) endBeforeNext(e *entry) int64 {
	ends := e.Ends
	for _, other := range p[e.series] {
		if other.starts > e.Last {
			ends = min(ends, other.starts)
		}
	}
	return ends
}
