package gate

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
)

// Event is one limit's answer to one request. The metrics of the weir command count the same answers.
type Event struct {
	Limit string // its name, or "capacity" for the queue
	Plan  string // as the caller's source gave it, which may be one that the policy lacks
	Route string // "" if none matches
	Key   string // whose count it is, such as "tenant=acme"; never a credential
	Cost  int64
	First bool // true of one event of each request, so that requests can be counted

	// Allowed is the outcome of the whole request, and Reason is this limit's own answer.
	// They differ when another limit refused, and under a shadow limit.
	Allowed    bool
	Reason     weir.Reason
	RetryAfter time.Duration
	Shadow     bool             // a shadow limit, or announced numbers that do not apply yet
	Overridden bool             // the numbers were an override's
	Degraded   bool             // decided without the shared store
	OnFailure  weir.FailureMode // what decides without it

	EarlyRetry bool          // the request came before the Retry-After that this gate last gave its caller
	Took       time.Duration // the whole decision, with any wait
	Waited     time.Duration // for a turn under this limit, or in the queue
	Shed       string        // why the queue refused: shed, queue_full, timeout, left or fleet_full
}

// WithObserver calls observe for each limit of each request that is allowed or refused.
// It runs on the request's goroutine, so it must be quick and safe for concurrent use.
// A gate may have any number of observers, which are called in the order given.
func WithObserver(observe func(Event)) Option {
	if observe == nil {
		return invalid("the function given to WithObserver is nil")
	}
	return func(c *config) {
		c.Attach = append(c.Attach, func(e *enforce.Enforcer) error {
			retries := enforce.NewRetries()
			e.Observe(enforce.Observer{Decided: func(_ context.Context, a *enforce.Admission) {
				sendEvents(a, retries.Note(a), observe)
			}})
			return nil
		})
	}
}

func sendEvents(a *enforce.Admission, earlyRetry bool, observe func(Event)) {
	common := Event{
		Plan: a.Plan, Route: a.RouteName(), First: true, Allowed: a.Allowed, EarlyRetry: earlyRetry, Took: a.Took,
	}
	for i := range a.Limits {
		if applied := &a.Limits[i]; !applied.Tier.Unlimited {
			observe(common.under(applied))
			common.First = false
		}
	}
	if a.ReachedQueue() {
		observe(common.inQueue(a))
	}
}

func (e Event) under(applied *enforce.Applied) Event {
	op := &applied.Op
	result := &applied.Result
	e.Limit = applied.Limit.Name
	e.Key = op.Key
	e.Cost = op.Cost
	e.Reason = weir.Reason(result.Verdict)
	e.RetryAfter = algo.Duration(result.RetryAfter)
	e.Shadow = op.Shadow
	e.Overridden = applied.Override != nil
	e.Degraded = result.Degraded
	e.OnFailure = weir.FailureMode(op.OnFailure)
	if e.Allowed && !e.Shadow {
		e.Waited = algo.Duration(result.Delay)
	}
	return e
}

func (e Event) inQueue(a *enforce.Admission) Event {
	e.Limit = policy.CapacityName
	e.Waited = a.Waited
	e.Shed = a.Shed
	if a.Shed != "" {
		e.Reason = weir.Overloaded
		e.RetryAfter = time.Duration(a.Refusal().RetryAfter) * time.Second
	}
	return e
}
