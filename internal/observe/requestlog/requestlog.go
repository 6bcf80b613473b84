// Package requestlog writes the access log: a line of JSON for each request, as package accesslog can read it.
//
// [Observe] joins it to an enforcer. A line has no query, header or body, since any of them may hold a secret.
package requestlog

import (
	"context"
	"encoding/json"
	"regexp"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/floodlog"
)

const timeLayout = "2006-01-02T15:04:05.000000Z"

var traceParent = regexp.MustCompile(`^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}`)

type line struct {
	Time      string `json:"time"`
	RequestID string `json:"request_id"`
	TraceID   string `json:"trace_id,omitempty"`
	Method    string `json:"method"`
	Host      string `json:"host,omitempty"`
	Path      string `json:"path"`
	Status    int    `json:"status,omitempty"`
	// Duration is left out where the end is not seen, or weir tune would take the decision for the whole request.
	Duration  *float64 `json:"duration_ms,omitempty"`
	Decision  float64  `json:"decision_ms"`
	Client    string   `json:"client,omitempty"`
	Tenant    string   `json:"tenant,omitempty"`
	User      string   `json:"user,omitempty"`
	KeyID     string   `json:"key_id,omitempty"`
	Plan      string   `json:"plan"`
	Route     string   `json:"route,omitempty"`
	Outcome   string   `json:"outcome"`
	RefusedBy []string `json:"refused_by,omitempty"`
}

// Observe writes a line to the queue for each request that e is asked about from now on.
func Observe(e *enforce.Enforcer, queue *floodlog.Queue) {
	write := func(_ context.Context, a *enforce.Admission, answer enforce.Answer) {
		encoder := json.NewEncoder(queue)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(lineOf(a, answer)) // it is one write, which a queue never fails
	}
	e.Observe(enforce.Observer{Answered: write, DroppedLines: queue.Dropped})
}

func lineOf(a *enforce.Admission, answer enforce.Answer) *line {
	l := &line{
		Time: answer.Began.UTC().Format(timeLayout), RequestID: a.RequestID(), TraceID: traceID(a),
		Method: floodlog.Clip(a.Request.Method), Host: floodlog.Clip(a.Request.Host), Path: a.PathForLog(),
		Status: answer.Status, Decision: milliseconds(a.Took), Plan: floodlog.Clip(a.Plan), Route: a.RouteName(),
		Outcome: a.OutcomeName(answer.Err), RefusedBy: a.RefusedBy(),
	}
	if answer.Ended {
		l.Duration = new(milliseconds(time.Since(answer.Began)))
	}
	if a.Client.Addr.IsValid() {
		l.Client = a.Client.Addr.String()
	}
	if who := a.Caller; who != nil {
		l.Tenant = floodlog.Clip(who.Tenant)
		l.User = floodlog.Clip(who.User)
		l.KeyID = floodlog.Clip(who.Key)
	}
	return l
}

// traceID is that of the decision's span, or with tracing off, of the trace that the request came in.
func traceID(a *enforce.Admission) string {
	if a.Trace != nil {
		return a.Trace.ID
	}
	if parts := traceParent.FindStringSubmatch(a.Request.Header.Get("Traceparent")); parts != nil {
		return parts[1]
	}
	return ""
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
