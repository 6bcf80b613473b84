package enforce

import (
	"net/http"
	"slices"

	"github.com/weir/weir/internal/algo"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/wire"
)

// A preflight costs no quota. But anyone can dress a request as one, so each
// address has a budget for them, far above what browsers need.
var (
	preflightRule  = &algo.Rule{Kind: algo.TokenBucket, Amount: 100, Window: 1_000_000, Size: 500}
	preflightSpace = store.NewSpace("preflight", preflightRule, "ip")
	preflightWire  = wire.NewSecondary("preflight")
)

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.ContentLength == 0 &&
		r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

func (e *Enforcer) admitPreflight(a *Admission) *Error {
	now, err := e.engine.Now()
	if err != nil {
		return errUndecided
	}
	var result store.Result
	op := store.Op{Space: preflightSpace, Rule: preflightRule, Cost: 1}
	result.Verdict, result.Standing, _ = e.engine.Memory.Take(&op, a.Client.Key, now)
	if a.Allowed = result.Verdict == algo.Allowed; !a.Allowed {
		a.Refusal = wire.Refuse([]wire.Standing{{Limit: preflightWire, Result: result}})
	}
	return nil
}

const exposedHeaders = "Retry-After, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, " +
	"X-RateLimit-Resource, RateLimit, RateLimit-Policy, RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset"

// setCORS lets a page of an allowed origin read the quota headers. Who may read a
// response is the upstream's to say, except for one that Weir writes itself.
func setCORS(h http.Header, response *policy.Response, r *http.Request, ours bool) {
	origins := r.Header["Origin"]
	if len(origins) != 1 {
		return
	}
	allowed, listed := response.AllowsOrigin(origins[0])
	if !allowed {
		return
	}
	if !slices.Contains(h["Access-Control-Expose-Headers"], exposedHeaders) {
		h.Add("Access-Control-Expose-Headers", exposedHeaders)
	}
	switch {
	case ours && listed:
		h.Set("Access-Control-Allow-Origin", origins[0])
		h.Set("Access-Control-Allow-Credentials", "true")
		h.Set("Vary", "Origin")
	case ours:
		h.Set("Access-Control-Allow-Origin", "*")
	}
}
