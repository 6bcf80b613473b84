package middleware

import (
	"net/http"
)

// Failure is why a handler that forwards requests has no response to pass on. It decides what the request costs.
type Failure uint8

const (
	// Unreached means that none of the request was sent to the upstream. Every limit refunds it.
	Unreached Failure = iota + 1
	// Unanswered means that the upstream may have done the work, so an estimate stands.
	Unanswered
	// Incomplete means that the caller hung up or broke its body after the upstream was reached. Nothing is refunded.
	Incomplete
)

// Report tells the middleware that made w of a failure. Call it before answering in the upstream's place.
func Report(w http.ResponseWriter, failure Failure) {
	x := w.(*exchange)
	x.failure = failure
	if failure == Unreached {
		x.admission.Refund(x.ctx)
		x.fields = x.admission.Fields()
	}
}

// ReportStatus tells the middleware that made w to count the response as one of this status, whichever was sent.
func ReportStatus(w http.ResponseWriter, status int) {
	if x := w.(*exchange); x.status != 0 {
		x.status = status
	}
}
