package gate

import (
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
)

// Event is one limit's answer to one request. The metrics of the weir command are made from the same events.
type Event struct {
	Limit string // its name, or "capacity" for the queue
	Plan  string
	Route string // "" if none matches
	Key   string // whose count it is, such as "tenant=acme"; never a credential
	Cost  int64

	// Allowed is the outcome of the whole request, and Reason is this limit's own answer.
	// They differ when another limit refused, and under a shadow limit.
	Allowed    bool
	Reason     weir.Reason
	RetryAfter time.Duration
	Shadow     bool          // a shadow limit, or announced numbers that do not apply yet
	Degraded   bool          // decided without the shared store
	Took       time.Duration // the whole decision, with any wait for a turn
}

// WithObserver calls observe for each limit of each request that is allowed or refused.
// It runs on the request's goroutine, so it must be quick and safe for concurrent use.
func WithObserver(observe func(Event)) Option {
	return func(c *config) {
		c.Observe = func(a *enforce.Admission) {
			request := Event{Plan: a.Plan, Route: a.RouteName(), Allowed: a.Allowed, Took: a.Took}
			for i := range a.Limits {
				if applied, e := &a.Limits[i], request; !applied.Terms.Unlimited {
					e.Limit, e.Key, e.Cost, e.Shadow = applied.Limit.Name, applied.Op.Key, applied.Op.Cost, applied.Op.Shadow
					e.Reason, e.Degraded = weir.Reason(applied.Result.Verdict), applied.Result.Degraded
					e.RetryAfter = algo.Duration(applied.Result.RetryAfter)
					observe(e)
				}
			}
			if a.Shed != "" {
				request.Reason, request.RetryAfter = weir.Overloaded, time.Duration(a.Refusal.RetryAfter)*time.Second
			}
			if request.Limit = policy.CapacityName; a.Queued && (a.Allowed || a.Shed != "") {
				observe(request)
			}
		}
	}
}
