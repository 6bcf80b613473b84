package diff

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/policy"
)

// compareUpstreams says if any request is sent elsewhere. What that means for callers is not in the policy.
func (c *comparison) compareUpstreams() {
	upstreamsAt := func(s *policy.Spot) string {
		i := slices.IndexFunc(s.Routes, func(r *policy.Route) bool { return r.Upstreams != nil })
		if i < 0 {
			return ""
		}
		return fmt.Sprint(s.Routes[i].Upstreams, s.Routes[i].HealthPath)
	}
	var moved []string
	for _, s := range c.samples {
		if upstreamsAt(s.old) != upstreamsAt(s.new) {
			moved = append(moved, s.new.Pattern)
		}
	}
	if moved != nil {
		c.Unjudged = append(c.Unjudged, "the upstream differs, for "+describeRequests(slices.Compact(moved)))
	}
}

// compareSharing says if a route gains or loses shared_account, which matters only under --upstream-key.
func (c *comparison) compareSharing() {
	isShared := func(r *policy.Route) bool { return r.SharedAccount }
	for _, s := range c.samples {
		if slices.ContainsFunc(s.old.Routes, isShared) != slices.ContainsFunc(s.new.Routes, isShared) {
			c.Unjudged = append(c.Unjudged, "shared_account differs, which changes what callers can reach at the provider")
			return
		}
	}
}
