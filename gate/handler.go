package gate

import (
	"net/http"
	"time"

	"github.com/weir/weir/internal/algo"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/wire"
)

// Handler returns next behind the policy.
func (g *Gate) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serve(w, r, next) })
}

func (g *Gate) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	client := g.resolver.Resolve(r.RemoteAddr, r.Header)
	ops := make([]store.Op, len(g.limits))
	for i, limit := range g.policy.Limits {
		ops[i] = store.Op{Space: limit.Space, Rule: limit.Rule, Key: client.Key, Cost: 1, OnFailure: g.policy.OnFailure}
		if limit.Per == policy.Global {
			ops[i].Key = "global"
		}
	}
	results := make([]store.Result, len(ops))
	hold, err := g.engine.Acquire(r.Context(), ops, results)
	defer hold.Settle() //nolint:errcheck // if the store is down, slots come back when their leases end
	if err == nil && hold != nil {
		err = engine.Sleep(r.Context(), engine.Delay(ops, results))
	}
	standings := make([]wire.Standing, len(ops))
	for i := range ops {
		if err != nil {
			results[i] = store.Result{Verdict: algo.Unavailable, Uncounted: true}
		}
		standings[i] = wire.Standing{Limit: g.limits[i], Result: results[i]}
	}
	format := wire.Format{Families: g.policy.Response.Families}
	fields := format.Fields(standings, time.Now())
	fields.Set(w.Header())
	if !store.Passed(ops, results) {
		refusal := wire.Refuse(standings)
		format.WriteRefusal(w, r.Method, &refusal)
		return
	}
	next.ServeHTTP(&responseWriter{ResponseWriter: w, fields: fields}, r)
}

// responseWriter puts the quota headers right just before they are sent.
type responseWriter struct {
	http.ResponseWriter
	fields wire.Fields
}

func (w *responseWriter) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.fields.Set(w.Header())
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
