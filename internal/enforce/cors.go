package enforce

import (
	"net/http"
	"slices"

	"github.com/weir/weir/internal/policy"
)

// A preflight costs no quota. But anyone can dress a request as one, so each
// address has a budget for them, far above what browsers need.
var preflightBudget = newBudget(policy.Preflight, 100, 500)

// isPreflight is false for a request with a credential, which no browser puts in a preflight.
func isPreflight(r *http.Request, identify *policy.Identify) bool {
	has := func(name string) bool { return len(r.Header[name]) > 0 }
	return r.Method == http.MethodOptions && r.ContentLength == 0 &&
		r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != "" &&
		!has("Authorization") && !has("Cookie") && !slices.ContainsFunc(identify.CredentialHeaders(), has)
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
