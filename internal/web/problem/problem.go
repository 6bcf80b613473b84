// Package problem is what Weir's HTTP endpoints have in common: errors as in
// RFC 9457, JSON bodies, paths and methods ([API]), and the tokens that guard them ([Guard]).
//
// An [Endpoint] either answers or returns an [Error], which is then written for it.
package problem

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir/internal/web/wire"
)

// Error is the answer to a request that cannot be judged or decided. Nothing in it is a credential.
type Error struct {
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`

	RequestID string `json:"request_id,omitempty"` // of a request that a policy could not judge
}

// New returns an error whose detail is formatted as by [fmt.Sprintf].
func New(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Invalid returns the error for a request that is wrong in itself.
func Invalid(format string, args ...any) *Error {
	return New(http.StatusBadRequest, "invalid_request", format, args...)
}

// Ambiguous returns the error for a request that the upstream might read in another way than Weir.
func Ambiguous(format string, args ...any) *Error {
	return New(http.StatusBadRequest, "ambiguous_request", format, args...)
}

// Incomplete returns the error for a request whose caller stopped sending it.
func Incomplete() *Error {
	return New(http.StatusBadRequest, "request_incomplete", "The request did not arrive whole.")
}

// Unavailable returns the error for a request that may succeed if it is sent again.
func Unavailable(format string, args ...any) *Error {
	return New(http.StatusServiceUnavailable, "limiter_unavailable", format, args...)
}

// NoRoom returns the error for a request whose body there is no memory to hold at the moment.
func NoRoom() *Error {
	return New(http.StatusServiceUnavailable, "overloaded", "Too many request bodies are being held. Try again in 1 s.")
}

func (e *Error) Error() string { return e.Detail }

// RetryAfter is how long the caller should wait, or 0 if waiting cannot help.
func (e *Error) RetryAfter() time.Duration {
	if e.Status == http.StatusServiceUnavailable {
		return time.Second
	}
	return 0
}

// Write sends e as a problem.
func (e *Error) Write(w http.ResponseWriter) { e.WriteIn(w, wire.Format{}) }

// WriteIn sends e as a problem of the type that a policy's refusals have for the same cause.
func (e *Error) WriteIn(w http.ResponseWriter, format wire.Format) {
	body := format.Problem(&wire.Refusal{Status: e.Status, Code: e.Code, Detail: e.Detail, RequestID: e.RequestID})
	e.WriteAs(w, wire.ProblemContentType, body)
}

// WriteAs sends e's status and headers, with a body in another format.
func (e *Error) WriteAs(w http.ResponseWriter, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	if e.RequestID != "" {
		w.Header().Set(wire.RequestIDHeader, e.RequestID)
	}
	if wait := e.RetryAfter(); wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
	}
	if e.Status == http.StatusUnauthorized && w.Header().Get("WWW-Authenticate") == "" {
		w.Header().Set("WWW-Authenticate", "Bearer") // a 401 must have a challenge
	}
	w.WriteHeader(e.Status)
	_, _ = w.Write(body) // a caller who has gone cannot be told
}
