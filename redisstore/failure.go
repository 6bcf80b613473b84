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
	conn     *redisconn.Conn
	prefix   string
	node     *coalescer
	local    *memory.Store
	log      *floodlog.Logger
	degraded atomic.Int64
	closed   atomic.Bool
}

// Redis returns the connection and the key prefix, for what a fleet shares beside its counts.
func (f *failover) Redis() (conn *redisconn.Conn, prefix string) { return f.conn, f.prefix }

// Apply implements store.Store.
func (f *failover) Apply(ctx context.Context, call store.Call, out []store.Result) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if f.closed.Load() {
		return errClosed
	}
	if call.Ops[0].Charge.Local {
		f.local.Apply(call, out)
		return nil
	}
	if call.Verb == store.Reset {
		f.local.Apply(call, out)
	}

	var err error
	if breaker := f.node.breaker; breaker.isOpen() {
		err = cmp.Or(breaker.failing(), errBreakerOpen)
	} else {
		err = f.node.do(ctx, call, out)
	}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return ctx.Err()
	case call.Verb != store.Take && call.Verb != store.Peek:
		return fmt.Errorf("no answer from Redis: %w", err)
	case errors.Is(err, errOverloaded):
		// The failure mode has no say here, or a flood could open the gate.
		for i := range call.Ops {
			out[i] = uncounted(&call.Ops[i], algo.Overloaded)
		}
		f.note(call, out, err)
	default:
		f.decideAlone(call, out)
		f.note(call, out, err)
	}
	return nil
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
