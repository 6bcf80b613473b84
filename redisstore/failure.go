package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/weir/weir/internal/algo"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/redisconn"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/memory"
)

var (
	errClosed      = errors.New("the Redis store is closed")
	errBreakerOpen = errors.New("the breaker is open")
)

// failover is the store.Store: it asks Redis, and decides what Redis cannot.
type failover struct {
	nodes    *nodes
	local    *memory.Store
	log      *floodlog.Logger
	degraded atomic.Int64
	closed   atomic.Bool
}

// Redis returns the connection and the key prefix, for what a fleet shares beside its counts.
func (f *failover) Redis() (conn *redisconn.Conn, prefix string) { return f.nodes.conn, f.nodes.prefix }

// Apply implements store.Store.
func (f *failover) Apply(ctx context.Context, call store.Call, out []store.Result) error {
	if err := callerGone(ctx); err != nil {
		return err
	}
	if f.closed.Load() {
		return errClosed
	}
	if call.Verb == store.Reset {
		f.local.Apply(call, out)
	}
	var cause, err error
	switch {
	case f.nodes.conn.IsCluster():
		cause, err = f.applyToCluster(ctx, call, out)
	case call.Ops[0].Charge.Local:
		f.local.Apply(call, out)
	default:
		cause, err = f.conclude(ctx, call, out, f.nodes.home.ask(ctx, call, out))
	}
	if cause != nil && err == nil {
		f.note(call, out, cause)
	} else if f.degraded.Load() > 0 {
		f.local.Tidy(call.Now) // or what an outage counted would stay until the next
	}
	return err
}

// callerGone is ctx.Err, but nil for a caller who stays for the failure mode's answer.
func callerGone(ctx context.Context) error {
	if err := ctx.Err(); err != nil && !errors.Is(context.Cause(ctx), store.ErrAnswerDue) {
		return err
	}
	return nil
}

// conclude decides a call to which Redis gave no answer, and then returns that failure as the cause.
func (f *failover) conclude(
	ctx context.Context, call store.Call, out []store.Result, failure error,
) (cause, err error) {
	switch {
	case failure == nil:
	case callerGone(ctx) != nil:
		return nil, ctx.Err()
	case call.Verb != store.Take && call.Verb != store.Peek:
		return nil, fmt.Errorf("no answer from Redis: %w", failure)
	case errors.Is(failure, errOverloaded):
		// The failure mode has no say here, or a flood could open the gate.
		for i := range call.Ops {
			out[i] = uncounted(&call.Ops[i], algo.Overloaded)
		}
	default:
		f.decideAlone(call, out)
	}
	return failure, nil
}

// decideAlone applies each op's failure mode, still all or nothing.
func (f *failover) decideAlone(call store.Call, out []store.Result) {
	var places []int
	local := store.Call{Verb: call.Verb, Now: call.Now}
	for i := range call.Ops {
		op := &call.Ops[i]
		switch op.OnFailure {
		case store.FailLocal:
			places, local.Ops = append(places, i), append(local.Ops, *op)
			continue
		case store.FailOpen:
			out[i] = uncounted(op, algo.Allowed)
		case store.FailClosed:
			out[i] = uncounted(op, algo.Unavailable)
		}
		if out[i].Verdict != algo.Allowed && !op.Shadow {
			local.Verb = store.Peek
		}
	}
	results := make([]store.Result, len(places))
	f.local.Apply(local, results)
	for i, place := range places {
		out[place] = results[i]
		out[place].Degraded, out[place].Charge.Local = true, true
	}
}

// uncounted gives op the verdict v, unless it can never fit, which needs no counter to tell.
func uncounted(op *store.Op, v algo.Verdict) store.Result {
	result := store.Result{Verdict: v, Degraded: true, Uncounted: true, Size: op.Rule.Size}
	if refusal := op.Rule.Refusal(op.Cost); refusal.Final() {
		result.Verdict = refusal
	} else if v != algo.Allowed {
		result.RetryAfter = algo.Estimate
	}
	return result
}

// note counts and logs a decision made without Redis. It leaves out the keys,
// which may be credentials.
func (f *failover) note(call store.Call, out []store.Result, cause error) {
	if call.Verb != store.Take {
		return
	}
	f.degraded.Add(1)
	f.log.Warn(func() []slog.Attr {
		limits := make([]string, len(call.Ops))
		for i, op := range call.Ops {
			limits[i] = fmt.Sprintf("%s:%v:%v", cmp.Or(op.Space.Name, "default"), op.OnFailure, out[i].Verdict)
		}
		return []slog.Attr{
			slog.Bool("allowed", store.Passed(call.Ops, out)),
			slog.String("limits", strings.Join(limits, ",")),
			slog.String("cause", cause.Error()),
		}
	})
}
