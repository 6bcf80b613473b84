package middleware

import (
	"bufio"
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/answer"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
	"github.com/weir/weir/internal/web/wire"
)

// exchange is one request's ResponseWriter.
// It sets the quota headers at the last moment, when it can merge them with the handler's and no 1xx can clear them.
//
// It is never reused, since a handler or a server may keep it after the request.
type exchange struct {
	http.ResponseWriter
	*decision             // nil once it is recycled
	values    wire.Values // the response's header points in here
	metering  *metering   // nil if nobody needs the body
	begun     bool        // from then on, writing does not need the decision
}

// decision is the part of an exchange that nobody needs after the request.
// What wraps a body can outlive the handler, so it must hold no pointer to this.
type decision struct {
	original  *http.Request
	ctx       context.Context // as the request came with it, since a handler can replace that
	passed    *http.Request   // what the handler gets: the copy if there is one
	copied    *requestCopy    // nil while nothing in the request needs to change
	request   request.Request
	admission enforce.Admission
	fields    wire.Fields
	status    int            // 0 if it earns no refund
	fault     *problem.Error // why Weir turned the request away, unless a limit did
	sent      int            // the response's status, or 0 if there is none
	failure   Failure        // 0 unless the handler reported one
	returned  bool           // the handler did not panic
}

// requestCopy is a request with its context. It too is never reused.
type requestCopy struct {
	http.Request
	ctx enforce.Context
}

var spareDecisions = sync.Pool{New: func() any { return new(decision) }}

// newExchange copies the request in the same allocation, if it is told to.
func newExchange(w http.ResponseWriter, r *http.Request, d *decision, copies bool) *exchange {
	d.original = r
	d.ctx = r.Context()
	d.passed = r
	d.copied = nil
	d.status = 0
	d.fault = nil
	d.sent = 0
	d.failure = 0
	d.returned = false
	if !copies {
		return &exchange{ResponseWriter: w, decision: d}
	}
	both := new(struct {
		exchange
		request requestCopy
	})
	both.ResponseWriter = w
	both.decision = d
	d.copyTo(&both.request)
	return &both.exchange
}

// ownRequest returns the handler's request, which may then be changed.
func (d *decision) ownRequest() *requestCopy {
	if d.copied == nil {
		d.copyTo(new(requestCopy))
	}
	return d.copied
}

func (d *decision) copyTo(c *requestCopy) {
	c.ctx.Context = d.ctx
	c.Request = *d.original.WithContext(&c.ctx)
	d.copied = c
	d.passed = &c.Request
}

// recycle gives the decision to a later request.
func (x *exchange) recycle() {
	d := x.decision
	x.decision = nil
	x.begun = true
	spareDecisions.Put(d)
}

// refused answers a request that got an error or was not allowed, and reports whether it did.
func (x *exchange) refused(err *problem.Error) bool {
	if (err != nil || !x.admission.Allowed) && x.original.ProtoMajor == 1 && x.request.IsStreaming() {
		x.Header().Set("Connection", "close") // or net/http waits for more of the body before it answers
	}
	x.fault = err
	x.sent = x.admission.StatusOf(err)
	switch {
	case err != nil:
		answer.WriteError(x.ResponseWriter, &x.admission.Judgement, x.admission.WithID(err))
	case !x.admission.Allowed:
		answer.WriteRefusal(x.ResponseWriter, x.request.Method, &x.admission)
	default:
		return false
	}
	return true
}

func (x *exchange) begin(status int) {
	if x.begun {
		return
	}
	x.begun = true
	x.sent = status
	if x.admission.ShowFree(status) {
		x.fields = x.admission.Fields()
	}
	x.fields.Set(x.Header())
	answer.SetCORS(x.Header(), &x.admission.Judgement, false)
	if status != 0 && x.ctx.Err() == nil && x.failure != Incomplete { // a caller who hangs up earns no refund
		x.status = status
		x.admission.Responded()
	}
	if x.metering != nil {
		x.metering.begin(x.Header(), status)
	}
}

func (x *exchange) finish() {
	defer x.metering.free()
	x.begin(0) // after a panic, for whoever recovers it
	x.admission.Finish(x.ctx, enforce.Outcome{
		Status: x.status, Header: x.Header(), Body: x.metering.reading(), Cut: !x.returned || x.ctx.Err() != nil,
		Unanswered: x.failure == Unanswered, LLM: x.metering.endCall(x.ResponseWriter),
	})
	if x.returned && x.metering.holds() {
		x.metering.report(x.ResponseWriter, &x.admission)
	}
}

// tellAnswer gives the status that limits counted, if there is one, since that of a gRPC call is always 200.
func (x *exchange) tellAnswer(e *enforce.Enforcer, began time.Time) {
	if x.sent == 0 && !x.begun { // a panic came before the decision
		return
	}
	told := enforce.Answer{Began: began, Status: cmp.Or(x.status, x.sent), Err: x.fault, Ended: true}
	e.TellAnswer(x.ctx, &x.request, &x.admission, told)
}

// removeUploads deletes the temporary files of a form that was parsed from the copy.
// net/http does that only for the request that it made.
func (x *exchange) removeUploads() {
	if form := x.passed.MultipartForm; form != nil && form != x.original.MultipartForm {
		_ = form.RemoveAll() // as in net/http, nobody is left to tell
	}
}

func (x *exchange) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		x.begin(status)
	}
	if !x.metering.holds() {
		x.ResponseWriter.WriteHeader(status)
	}
}

func (x *exchange) Write(data []byte) (int, error) {
	x.begin(http.StatusOK)
	if x.metering != nil {
		return x.metering.write(x.ResponseWriter, data)
	}
	return x.ResponseWriter.Write(data)
}

// Flush and Hijack are here, and not left to Unwrap, because handlers assert their interfaces.
func (x *exchange) Flush() { _ = x.FlushError() }

func (x *exchange) FlushError() error {
	x.begin(http.StatusOK)
	if x.metering.holds() {
		return nil
	}
	return http.NewResponseController(x.ResponseWriter).Flush()
}

func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	x.begin(http.StatusSwitchingProtocols)
	return http.NewResponseController(x.ResponseWriter).Hijack()
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }
