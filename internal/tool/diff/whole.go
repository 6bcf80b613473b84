package diff

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/wire"
)

// compareWhole adds the differences that belong to no one limit.
func (c *comparison) compareWhole() {
	was := prefixOf(c.old)
	is := prefixOf(c.new)
	c.add(c.needsNotice(differs("the IPv6 network that is one caller", fmt.Sprint("/", was), fmt.Sprint("/", is),
		effect(is > was, is < was), c.new.Source.Pos("identify", "ipv6_prefix"))))
	c.compareRequired()
	c.compareExempt()
	c.compareHeaders()
	c.compareOwnHeaders()
	c.compareStatuses()
	c.compareQueries()
	c.compareCapacity()
	c.compareWebhooks()
	c.compareLadders()
	c.compareUpstreams()
	c.compareSharing()
	if !samePrices(&c.old.Prices, &c.new.Prices) {
		c.Unjudged = append(c.Unjudged, "prices differs, which may make calls to models dearer or cheaper")
	}
	c.add(differs("the notice period", policy.DescribeDuration(Period(c.old)), policy.DescribeDuration(Period(c.new)),
		Neutral, c.new.Source.Pos("changes")))
	if describeIdentify(c.old) != describeIdentify(c.new) {
		c.Unjudged = append(c.Unjudged, "identify differs, which may give callers other plans and other counts")
	}
}

// samePrices goes by the file's name, since the two policies may lie in different folders.
func samePrices(a, b *policy.Prices) bool {
	sameModel := func(x, y *policy.ModelPrice) bool { return x.Glob == y.Glob && maps.Equal(x.PerMillion, y.PerMillion) }
	return filepath.Base(a.File) == filepath.Base(b.File) && a.Provider == b.Provider &&
		slices.EqualFunc(a.Models, b.Models, sameModel)
}

func (c *comparison) compareRequired() {
	words := map[bool]string{false: "optional", true: "required"}
	was := c.old.Identify.Required
	is := c.new.Identify.Required
	c.add(c.needsNotice(differs("a credential", words[was], words[is], effect(was, is),
		c.new.Source.Pos("identify", "required"))))
}

var resetHeaders = map[wire.Families]string{
	wire.XRateLimit: "X-RateLimit-Reset", wire.IETF: "the RateLimit header", wire.Draft06: "RateLimit-Reset",
}

// compareHeaders adds the differences in how callers are told of the reset.
func (c *comparison) compareHeaders() {
	was := c.old.Response.Format
	is := c.new.Response.Format
	for _, family := range []wire.Families{wire.XRateLimit, wire.IETF, wire.Draft06} {
		describe := func(f wire.Format) string {
			switch {
			case f.Families&family == 0:
				return "not sent"
			case family == wire.XRateLimit && !f.DeltaReset:
				return "seconds from the Unix epoch"
			}
			return "seconds from now"
		}
		d := differs(resetHeaders[family], describe(was), describe(is), Neutral, c.new.Source.Pos("response", "headers"))
		switch {
		case was.Families&family == 0:
		case is.Families&family == 0:
			d.fault = resetFault("clients that read it will not know how long to wait", "keep its family under headers")
		default:
			d.Place = c.new.Source.Pos("response", "reset").String()
			d.fault = resetFault("clients will wait for decades, or not at all", "keep reset as it was")
		}
		c.add(d)
	}
}

// compareQueries adds the differences in how GraphQL queries are priced.
func (c *comparison) compareQueries() {
	type pricing struct{ before, after *policy.GraphQL }
	unpriced := &policy.GraphQL{Model: "none", Source: c.new.Source}
	pricingAt := func(s *policy.Spot) *policy.GraphQL {
		if i := slices.IndexFunc(s.Routes, func(r *policy.Route) bool { return r.GraphQL != nil }); i >= 0 && !s.Exempt {
			return s.Routes[i].GraphQL
		}
		return unpriced
	}
	describe := func(most int64) string {
		if most == 0 {
			return "unlimited"
		}
		return fmt.Sprint(most)
	}
	var priced groups[pricing]
	for _, s := range c.samples {
		priced.add(pricing{pricingAt(s.old), pricingAt(s.new)}, s.new.Pattern)
	}
	for _, g := range priced {
		requests := describeRequests(g.members)
		was := g.key.before
		is := g.key.after
		lower := is.MaxCost != 0 && (was.MaxCost == 0 || is.MaxCost < was.MaxCost)
		c.add(c.needsNotice(differs("the dearest query on "+requests, describe(was.MaxCost), describe(is.MaxCost),
			effect(!lower, lower), is.Source.Pos("max_cost"))))
		c.add(c.needsNotice(differs("the pricing of "+requests, was.Model, is.Model,
			effect(was != unpriced, is != unpriced), is.Source.Pos("model"))))
	}
}

// compareCapacity adds the differences in queueing. They need no notice, since shedding follows the upstream's
// load and its numbers are not published.
func (c *comparison) compareCapacity() {
	c.add(hidden("capacity", c.old.Capacity.Describe(), c.new.Capacity.Describe(), Neutral, c.new.Source.Pos("capacity")))
	if c.old.Capacity == nil || c.new.Capacity == nil {
		return
	}
	if !slices.EqualFunc(c.old.Capacity.Priority, c.new.Capacity.Priority, samePriority) {
		c.Unjudged = append(c.Unjudged, "capacity.priority differs, which changes who is shed first under load")
	}
	var byPlan groups[Difference]
	for _, plan := range c.plans {
		was := c.old.Weight(plan)
		is := c.new.Weight(plan)
		if was != is {
			byPlan.add(hidden("weight under load", fmt.Sprint(was), fmt.Sprint(is), effect(is > was, is < was),
				c.new.Source.Key("plans")), plan)
		}
	}
	for _, g := range byPlan {
		c.Changes = append(c.Changes, Change{g.key, c.audience(g.members)})
	}
}

func samePriority(a, b policy.Priority) bool {
	return a.Level == b.Level &&
		slices.EqualFunc(a.Routes, b.Routes, func(a, b *policy.Route) bool { return a.Name == b.Name }) &&
		slices.EqualFunc(a.When, b.When, func(a, b policy.Condition) bool {
			return a.Attr == b.Attr && slices.Equal(a.Values, b.Values)
		})
}

// describeIdentify leaves out the folders of files, since an old policy is often a copy kept elsewhere.
func describeIdentify(p *policy.Policy) string {
	var text strings.Builder
	fmt.Fprintln(&text, p.Identify.Client.TrustedProxies, p.Identify.Client.Header)
	for _, s := range p.Identify.Sources {
		fmt.Fprintln(&text, s.Outage())
		switch {
		case s.APIKey != nil:
			fmt.Fprintln(&text, s.APIKey.Header, filepath.Base(s.APIKey.File))
		case s.JWT != nil:
			fmt.Fprintln(&text, s.JWT.Header, filepath.Base(s.JWT.JWKS), s.JWT.Claims)
			fmt.Fprintln(&text, s.JWT.Issuers, s.JWT.Tenants, s.JWT.Audiences)
		case s.Lookup != nil:
			fmt.Fprintln(&text, s.Lookup.Header, s.Lookup.URL)
			for _, h := range s.Lookup.Headers {
				fmt.Fprintln(&text, h.Name, h.Text, h.Env, filepath.Base(h.File))
			}
		default:
			fmt.Fprintln(&text, s.Headers.Bindings)
		}
	}
	return text.String()
}
