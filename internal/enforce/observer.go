package enforce

import (
	"context"
	"net/http"
	"slices"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
)

// Observer is told what an enforcer does. Metrics, the dashboard and a program's own events are observers.
//
// Any of the functions may be nil. Those that get a context run on the request's goroutine, so they must be
// quick and safe for concurrent use, and must keep nothing that they are given.
type Observer struct {
	// Decided is told of each request that was allowed or refused.
	Decided func(context.Context, *Admission)
	// Failed is told of each that could not be judged or decided. The admission has what was known by then.
	Failed func(context.Context, *Admission, *problem.Error)
	// Refused is told of each that Decided or Failed is told of and that was not allowed, and of those that
	// endpoints.usage turns away. The error is nil for a refusal by a limit.
	Refused func(context.Context, *Admission, *problem.Error)
	// Answered is told of each request, after the others: as it ends if it passes through this process, or else at once.
	Answered func(context.Context, *Admission, Answer)
	// Settled is told when charges become final that were not when they were decided.
	Settled func(context.Context, Settlement)
	// Used is told of each change in what a verified tenant has used of a quota or credits. It too must be quick.
	Used func(Use)
	// Reset is told after Used has been told what a reset forgave. The operator waits for it.
	Reset func(context.Context)
	// Boosted is told of each boost that has started. Whoever started it waits.
	Boosted func(context.Context, BoostCount)

	// Reloaded is told of each policy that replaces another, and Closed of the end. Both run under the enforcer's lock.
	Reloaded func(*policy.Policy)
	Closed   func()

	// DroppedLines is asked of an observer that writes a log.
	DroppedLines func() int64
}

// Settlement is how a request's charges were made final.
type Settlement struct {
	Charges []Charge
	Costs   []int64 // the final cost of each charge
	Status  int     // of the response, or 0 if that is not known
	Err     error   // if the store failed; the charges then stand as they were made
}

// Observe adds an observer, which is told of the requests that start from now on.
func (e *Enforcer) Observe(o Observer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.observers.Store(new(append(slices.Clone(*e.observers.Load()), o)))
	if o.Used != nil {
		e.recording.Store(true)
	}
	if o.Answered != nil {
		e.answering.Store(true)
	}
}

func tellDecision(ctx context.Context, observers []Observer, a *Admission, err *problem.Error) {
	for i := range observers {
		switch o := &observers[i]; {
		case err == nil && o.Decided != nil:
			o.Decided(ctx, a)
		case err != nil && o.Failed != nil:
			o.Failed(ctx, a, err)
		}
	}
	if err != nil || !a.Allowed {
		tellRefusal(ctx, observers, a, err)
	}
}

func (e *Enforcer) tellSettlement(ctx context.Context, s Settlement) {
	for _, o := range *e.observers.Load() {
		if o.Settled != nil {
			o.Settled(ctx, s)
		}
	}
}

func tellRefusal(ctx context.Context, observers []Observer, a *Admission, err *problem.Error) {
	for i := range observers {
		if refused := observers[i].Refused; refused != nil {
			refused(ctx, a, err)
		}
	}
}

// DroppedLines returns how many lines the observers' logs have lost.
func (e *Enforcer) DroppedLines() (lines int64) {
	for _, o := range *e.observers.Load() {
		if o.DroppedLines != nil {
			lines += o.DroppedLines()
		}
	}
	return lines
}

// Trace is the trace that a decision's span is in.
type Trace struct {
	ID string
	// Inject makes the span the parent in the headers of a request to an upstream. It is nil if they are to stay.
	Inject func(http.Header)
}
