package policy

import (
	"net/netip"
	"slices"
	"strings"
)

// Condition is one entry of when: an attribute and the values that it may have.
type Condition struct {
	Attr     Attr
	Values   []string // as written
	prefixes []netip.Prefix
}

// Holds reports whether value is one of the condition's. For ip it is the plain address.
// A missing value is "", and never holds.
func (c *Condition) Holds(value string) bool {
	switch c.Attr.Kind {
	case AttrIP:
		addr, _ := netip.ParseAddr(value) // no prefix contains the zero address
		addr = addr.Unmap().WithZone("")
		return slices.ContainsFunc(c.prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
	case AttrMethod, AttrHost, AttrPlan, AttrRoute, AttrPath, AttrBody:
		return slices.ContainsFunc(c.Values, func(v string) bool { return strings.EqualFold(v, value) })
	default:
		return slices.Contains(c.Values, value)
	}
}
