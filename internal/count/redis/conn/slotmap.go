package conn

import "slices"

// slotMap has each slot's primary, or nil. It never changes, so what every heartbeat asks of it is worked out once.
type slotMap struct {
	bySlot     [slots]*Node
	primaries  []*Node // in the order of their first slots
	firstSlots map[*Node]int
}

type slotRange struct {
	first, last int64
	owner       *Node
}

// has reports whether the ranges have those owners already.
func (m *slotMap) has(ranges []slotRange) bool {
	for _, r := range ranges {
		for slot := r.first; slot <= r.last; slot++ {
			if m.bySlot[slot] != r.owner {
				return false
			}
		}
	}
	return true
}

// with returns a copy in which the ranges have those owners.
func (m *slotMap) with(ranges []slotRange) *slotMap {
	next := &slotMap{bySlot: m.bySlot, firstSlots: map[*Node]int{}}
	for _, r := range ranges {
		for slot := r.first; slot <= r.last; slot++ {
			next.bySlot[slot] = r.owner
		}
	}
	var last *Node
	for slot, owner := range &next.bySlot {
		if owner != nil && owner != last && !slices.Contains(next.primaries, owner) {
			next.primaries = append(next.primaries, owner)
			next.firstSlots[owner] = slot
		}
		last = owner
	}
	return next
}

// assign gives the ranges their owners, and leaves the other slots as they are.
func (c *Conn) assign(ranges ...slotRange) {
	for {
		old := c.owners.Load()
		from := old
		if old == nil {
			from = new(slotMap)
		} else if old.has(ranges) {
			return
		}
		if c.owners.CompareAndSwap(old, from.with(ranges)) {
			return
		}
	}
}
