package policy

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/internal/policy/yamltree"
	"github.com/weir/weir/internal/web/clientip"
)

// Condition is one entry of when: an attribute and the values that it may have.
type Condition struct {
	Attr     Attr
	Values   []string // in lower case where case is ignored
	written  []string // in place of Values, where a variable may have given a secret
	prefixes clientip.Networks
	favours  bool // a caller may gain by it, so an address must surely be in the prefixes
}

// caseless are the attributes whose values match in any letter case.
var caseless = []AttrKind{AttrMethod, AttrHost, AttrPlan, AttrRoute, AttrPath, AttrBody, AttrModel}

// Holds reports whether value is one of the condition's. For ip it is the plain address.
// A missing value is "", and never holds.
func (c *Condition) Holds(value string) bool {
	switch {
	case c.Attr.Kind == AttrIP:
		addr, _ := netip.ParseAddr(value) // no prefix contains the zero address
		addr = addr.Unmap().WithZone("")
		if c.favours {
			return c.prefixes.Has(addr)
		}
		return c.prefixes.MayHave(addr)
	case c.Attr.Kind == AttrModel:
		value = strings.ToLower(value)
		return value != "" && slices.ContainsFunc(c.Values, func(glob string) bool { return MatchesGlob(glob, value) })
	case slices.Contains(caseless, c.Attr.Kind):
		return slices.ContainsFunc(c.Values, func(v string) bool { return strings.EqualFold(v, value) })
	default:
		return slices.Contains(c.Values, value)
	}
}

// Shown returns the values as people may see them.
func (c *Condition) Shown() []string {
	if c.written != nil {
		return c.written
	}
	return c.Values
}

func readWhen(r *reader, e entry, routes []*Route) []Condition {
	entries, ok := mapping(r, e, "attributes with values, such as {method: POST}")
	if ok && len(entries) == 0 {
		r.errs.Add(e.Pos, "when is empty; give it a condition such as {method: POST}, or remove it")
	}
	conditions := make([]Condition, len(entries))
	for i, child := range entries {
		attr, err := r.attrOn(routes, child.Key)
		if err == nil && attr.Kind == AttrCaller {
			err = errors.New("a caller can be known in four ways; write tenant, user, key or ip")
		}
		if err == nil && attr.Kind == AttrEndpoint {
			err = errors.New("endpoint goes only in per; to single one out, give it a route")
		}
		if err != nil {
			r.errs.Add(child.Pos, "when: %v", err)
			continue
		}
		c := &conditions[i]
		c.Attr = attr
		if attr.Kind == AttrIP {
			child = splitNetworks(child)
		}
		c.Values = filledList(r, child, func(text string) (string, error) { return c.parseValue(r, text) })
		if n := (Source{child}).Written(); n != nil && (attr.Kind == AttrKey || attr.Kind == AttrPath) {
			c.written = []string{n.Written}
			if n.Kind == yamltree.List {
				c.written = convert(n.Items, func(item *yamltree.Node) string { return cmp.Or(item.Written, item.Text) })
			}
		}
	}
	return conditions
}

// readPriorityWhen is readWhen for a rule that can put a caller first.
func readPriorityWhen(r *reader, e entry, routes []*Route) []Condition {
	conditions := readWhen(r, e, routes)
	for i := range conditions {
		conditions[i].favours = true
	}
	return conditions
}

func (c *Condition) parseValue(r *reader, text string) (string, error) {
	if text == "" {
		return "", errors.New("an empty value never holds")
	}
	var err error
	switch c.Attr.Kind {
	case AttrIP:
		var prefix netip.Prefix
		prefix, err = parseNetwork(text)
		c.prefixes = append(c.prefixes, prefix)
	case AttrPlan:
		_, err = r.plans.find(text)
	case AttrRoute:
		_, err = r.limitedRoute(text)
	case AttrMethod:
		if !plainWord.MatchString(text) {
			err = errors.New("write one method, or a list such as [POST, PUT]")
		}
	}
	if slices.Contains(caseless, c.Attr.Kind) {
		text = strings.ToLower(text)
	}
	return text, err
}
