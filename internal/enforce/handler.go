package enforce

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/route"
)

// Handler returns next behind the policy.
func (e *Enforcer) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := e.current.Load()
		if serve := e.endpoint(v, r); serve != nil {
			serve(v, w, r)
			return
		}
		x := &exchange{ResponseWriter: w}
		x.ctx = judgedContext{r.Context(), &x.admission.Judgement}
		x.request = *r.WithContext(&x.ctx)
		r = &x.request
		if err := e.admit(v, &Request{HTTP: r}, &x.admission); err != nil || !x.admission.Allowed {
			x.admission.refuse(w, err)
			return
		}
		removeDotSegments(r)
		x.metering = newMetering(&x.admission, r)
		defer x.finish()
		next.ServeHTTP(x, r)
		x.begin(http.StatusOK) // what a handler that wrote nothing has answered
		x.returned = true
	})
}

// removeDotSegments sees to it that the upstream cannot resolve them to another path than was judged.
func removeDotSegments(r *http.Request) {
	if !strings.Contains(r.URL.Path, "/.") {
		return
	}
	sent := r.URL.EscapedPath()
	if cleaned := route.RemoveDotSegments(sent); cleaned != sent {
		u := *r.URL
		u.RawPath = cleaned
		u.Path, _ = url.PathUnescape(cleaned) // it was a valid encoding, and has only lost whole segments
		r.URL, r.RequestURI = &u, u.RequestURI()
	}
}

// judgedContext is context.WithValue without an allocation of its own.
type judgedContext struct {
	context.Context
	judgement *Judgement
}

type judgementKey struct{}

func (c *judgedContext) Value(key any) any {
	if key == (judgementKey{}) {
		return c.judgement
	}
	return c.Context.Value(key)
}

// JudgementFrom returns the judgement of the request that Handler passed on, or nil.
func JudgementFrom(ctx context.Context) *Judgement {
	j, _ := ctx.Value(judgementKey{}).(*Judgement)
	return j
}
