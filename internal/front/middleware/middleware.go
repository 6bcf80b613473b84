// Package middleware is the front that requests pass through: a net/http handler behind a policy.
// Both gate.Handler and the proxy are this.
//
// It sees all of a request, so it can enforce every kind of limit. It follows the response to
// add the quota headers and to read the true cost, and it answers endpoints.usage and endpoints.boost itself.
package middleware

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/answer"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
	"github.com/weir/weir/internal/web/route"
)

// New returns next behind the enforcer's policy. It can call [enforce.JudgementFrom], and keep the result.
func New(e *enforce.Enforcer, next http.Handler) http.Handler { return Screened(e, nil, next) }

// Screened is New for a handler that has its own reasons to refuse a request.
func Screened(e *enforce.Enforcer, screen enforce.Screen, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := newExchange(w, r, new(decision), true)
		x.copied.ctx.Judgement = &x.admission.Judgement
		serve(e, x, screen, next)
	})
}

// ForProgram is New for a handler that needs only [enforce.CallerFrom].
// Nothing that it is given leads to the decision once it has returned, so that memory is reused.
func ForProgram(e *enforce.Enforcer, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A limit may replace the body, and an outer gate's caller must be hidden.
		copies := e.Identifies() || r.Body != nil && r.Body != http.NoBody || enforce.CallerFrom(r.Context()) != nil
		x := newExchange(w, r, spareDecisions.Get().(*decision), copies)
		serve(e, x, nil, next)
		x.recycle() // not after a panic
	})
}

func serve(e *enforce.Enforcer, x *exchange, screen enforce.Screen, next http.Handler) {
	a := &x.admission
	r := x.passed
	defer x.removeUploads()
	defer x.request.Release()
	if e.WantsAnswers() {
		*a = enforce.Admission{} // it may be that of an earlier request
		defer x.tellAnswer(e, time.Now())
	}

	var err *problem.Error
	if x.request, err = request.FromHTTP(r); err != nil {
		x.fault = err
		x.sent = err.Status
		err.Write(x.ResponseWriter)
		return
	}
	if e.Policy().Endpoints.IsUsage(r.Method, r.URL.Path) {
		serveUsage(e, x)
		return
	}
	if e.Policy().Endpoints.IsBoost(r.Method, r.URL.Path) {
		serveBoost(e, x)
		return
	}
	if err := e.AdmitScreened(x.ctx, &x.request, a, screen); x.refused(err) {
		return
	}
	x.fields = a.FieldsIn(&x.values) // now, since a reset is counted from the decision
	if a.Caller != nil {
		x.ownRequest().ctx.Caller = a.Caller
	}
	x.pinPath()
	x.metering = x.newMetering()
	defer x.finish()
	next.ServeHTTP(x, x.passed)
	x.begin(http.StatusOK) // what a handler that wrote nothing has answered
	x.returned = true
}

func serveUsage(e *enforce.Enforcer, x *exchange) {
	usage, err := e.OwnUsage(x.ctx, &x.request, &x.admission)
	if !x.refused(err) {
		answer.SetCORS(x.Header(), &x.admission.Judgement, true)
		problem.WriteJSON(x.ResponseWriter, usage)
	}
}

func serveBoost(e *enforce.Enforcer, x *exchange) {
	var start *enforce.BoostStart
	if x.passed.Method == http.MethodPost {
		start = &enforce.BoostStart{Limit: x.passed.URL.Query().Get("limit"), By: "the customer"}
	}
	boosts, err := e.OwnBoosts(x.ctx, &x.request, &x.admission, start)
	if !x.refused(err) {
		answer.SetCORS(x.Header(), &x.admission.Judgement, true)
		problem.WriteJSON(x.ResponseWriter, boosts)
	}
}

// pinPath sees to it that the upstream gets the path that was judged: with its escapes, and no dot segments to resolve.
func (x *exchange) pinPath() {
	r := x.passed
	if r.URL.RawPath == "" && !strings.Contains(r.URL.Path, "/.") {
		return
	}
	if cleaned := route.RemoveDotSegments(route.SentPath(r.URL)); cleaned != r.URL.EscapedPath() {
		u := *r.URL
		u.RawPath = cleaned
		u.Path, _ = url.PathUnescape(cleaned) // it was a valid encoding, and has only lost whole segments
		r = &x.ownRequest().Request
		r.URL = &u
		r.RequestURI = u.RequestURI()
	}
}
