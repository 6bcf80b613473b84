package enforce

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/url"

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
		r = r.WithContext(&x.ctx)
		if err := e.admit(v, &Request{HTTP: r}, &x.admission); err != nil || !x.admission.Allowed {
			x.admission.refuse(w, err)
			return
		}
		removeDotSegments(r)
		defer x.finish()
		next.ServeHTTP(x, r)
		x.begin(http.StatusOK) // what a handler that wrote nothing has answered
	})
}

// removeDotSegments sees to it that the upstream cannot resolve them to another path than was judged.
func removeDotSegments(r *http.Request) {
	sent := r.URL.EscapedPath()
	if cleaned := route.RemoveDotSegments(sent); cleaned != sent {
		u := *r.URL
		u.RawPath = cleaned
		u.Path, _ = url.PathUnescape(cleaned) // it was a valid encoding, and has only lost whole segments
		r.URL, r.RequestURI = &u, u.RequestURI()
	}
}

// exchange is one request's ResponseWriter. It sets the quota headers at the last
// moment, when it can merge them with the handler's and no 1xx can clear them.
type exchange struct {
	http.ResponseWriter
	ctx       judgedContext
	admission Admission
	begun     bool
	outcome   Outcome
}

func (x *exchange) begin(status int) {
	if x.begun {
		return
	}
	x.begun = true
	x.admission.SetHeaders(x.Header())
	if x.admission.hold != nil && x.ctx.Err() == nil {
		x.outcome.Status = status // a caller who hangs up earns no refund
	}
}

func (x *exchange) finish() {
	x.begin(0) // after a panic, for whoever recovers it
	x.admission.Finish(x.outcome)
}

func (x *exchange) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		x.begin(status)
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(data []byte) (int, error) {
	x.begin(http.StatusOK)
	return x.ResponseWriter.Write(data)
}

// Flush and Hijack are here, and not left to Unwrap, because handlers assert their interfaces.
func (x *exchange) Flush() { _ = x.FlushError() }

func (x *exchange) FlushError() error {
	x.begin(http.StatusOK)
	return http.NewResponseController(x.ResponseWriter).Flush()
}

func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	x.begin(http.StatusSwitchingProtocols)
	return http.NewResponseController(x.ResponseWriter).Hijack()
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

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
