package prom

import (
	"cmp"
	"context"

	"github.com/weir/weir/internal/caller"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/problem"
)

var (
	identityCalls = describe("weir_identity_calls_total",
		"Calls to a lookup service or for a JWKS.", "source", "outcome")
	identityHits = describe("weir_identity_cache_hits_total",
		"Lookups that a cache made needless.", "cache")
	identityDegraded = describe("weir_identity_degraded_total",
		"Requests whose credential could not be checked, by what became of them.", "fallback")
	unknownPlans = describe("weir_identity_unknown_plans_total",
		"Requests whose caller has a plan that the policy lacks.")
)

func (out scrape) identity(stats *caller.Stats) {
	out.counter(identityCalls, stats.Verified.Load(), "lookup", "ok")
	out.counter(identityCalls, stats.Denied.Load(), "lookup", "denied")
	out.counter(identityCalls, stats.Failed.Load(), "lookup", "failed")
	out.counter(identityCalls, stats.Skipped.Load(), "lookup", "skipped")
	out.counter(identityCalls, stats.Fetched.Load(), "jwks", "ok")
	out.counter(identityCalls, stats.FetchFailed.Load(), "jwks", "failed")
	out.counter(identityHits, stats.LocalHits.Load(), "local")
	out.counter(identityHits, stats.SharedHits.Load(), "shared")
	out.counter(identityDegraded, stats.Stale.Load(), "stale")
	out.counter(identityDegraded, stats.Refused.Load(), "refuse")
	out.counter(identityDegraded, stats.Downgraded.Load(), "anonymous")
	out.counter(unknownPlans, stats.UnknownPlans.Load())
}

// failed counts a request that was refused because its caller is not known, or may not have the upstream key.
func (m *metrics) failed(_ context.Context, a *enforce.Admission, err *problem.Error) {
	switch err.Code {
	case enforce.ErrIdentityUnavailable.Code, enforce.ErrIdentityRequired.Code,
		enforce.NotAModelCall, enforce.NotYourObject:
		m.requests.inc(labels{a.PlanLabel(), cmp.Or(a.RouteName(), noRoute), err.Code})
	}
}
