package enforce

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/weir/weir/internal/policy"
)

// Reading one's standing costs no quota, but it costs Redis a call.
var usageBudget = newBudget("endpoints.usage", 10, 50)

// endpoint returns the handler of a request that Weir answers itself, or nil.
func (e *Enforcer) endpoint(v *version, r *http.Request) func(*version, http.ResponseWriter, *http.Request) {
	if path := v.policy.Endpoints.Usage; path != "" && r.URL.Path == path && isRead(r.Method) {
		return e.serveUsage
	}
	return nil
}

func isRead(method string) bool { return method == http.MethodGet || method == http.MethodHead }

// serveUsage tells callers their own standing, under the limits whose numbers are published.
func (e *Enforcer) serveUsage(v *version, w http.ResponseWriter, r *http.Request) {
	req := &Request{HTTP: r}
	a := &Admission{request: r, Judgement: Judgement{Policy: v.policy, Client: e.clientOf(req, v.resolver)}}
	e.identify(v, req, &a.Judgement)
	attribute, value := a.Subject()
	if err := e.spend(usageBudget, attribute+"="+value, a); err != nil || !a.Allowed {
		a.refuse(w, err)
		return
	}
	q := e.inquire(v, &a.Judgement, nil)
	q.whole = true
	q.survey(slices.DeleteFunc(slices.Clone(v.policy.Limits), func(l *policy.Limit) bool {
		return l.Shadow || l.Secondary
	}))
	usage := Usage{Subject: attribute + "=" + keyEscaper.Replace(value), Plan: a.Plan}
	if err := q.peek(r.Context(), &usage); err != nil {
		a.refuse(w, errUndecided)
		return
	}
	for i := range usage.Limits {
		usage.Limits[i].Override = nil // its reason is for operators
	}
	setCORS(w.Header(), &v.policy.Response, r, true)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(usage) // a caller who has gone cannot be told
}
