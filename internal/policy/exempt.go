package policy

import (
	"slices"

	"github.com/weir/weir/internal/web/clientip"
)

func readExemptNetworks(r *reader, p *Policy, e entry) {
	for _, network := range list(r, splitNetworks(e), parseNetwork) {
		if !slices.Contains(p.Exempt, network) {
			p.Exempt = append(p.Exempt, network)
		}
	}
}

// Exempts reports whether a caller's address frees it from the limit. It does not if the limit is for certain
// addresses, so that a ban still holds, and an exempt network can have a limit of its own.
func (p *Policy) Exempts(client clientip.Client, l *Limit) bool {
	isIP := func(c Condition) bool { return c.Attr.Kind == AttrIP }
	return p.InExemptNetwork(client) && !slices.ContainsFunc(l.When, isIP)
}

// InExemptNetwork reports whether the caller is surely in one.
func (p *Policy) InExemptNetwork(client clientip.Client) bool {
	return len(p.Exempt) > 0 && !client.Relayed && p.Exempt.Has(client.Addr)
}
