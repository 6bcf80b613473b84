package enforce

import (
	"context"
	"net/http"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/web/bodyattr"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/readahead"
)

// bodyUse is how far judging has gone with the request's body.
type bodyUse uint8

const (
	bodyFree   bodyUse = iota // it is read when a limit needs it
	bodyPutOff                // it is not to be read yet
	bodyWanted                // the same, and something needs it, so the judgement is only a part
)

// ErrBodyNeeded is the answer to a request whose body is withheld, if a limit needs that. It is no decision:
// nothing is charged, and no observer is told.
var ErrBodyNeeded = problem.New(http.StatusPreconditionRequired, "body_needed",
	"A limit needs the request's body. Nothing was charged; ask again with the body.")

// errUnread leaves a limit out of a judgement that is made without the body.
var errUnread = new(problem.Error)

// mayReadBody notes that the body is wanted, if it is not to be read yet.
func (ev *evaluation) mayReadBody() bool {
	if ev.bodyUse != bodyFree {
		ev.bodyUse = bodyWanted
	}
	return ev.bodyUse == bodyFree
}

// readBody reads the body the first time that it is called, and gives the same answer from then on.
func (ev *evaluation) readBody() (*bodyattr.Body, *problem.Error) {
	if !ev.mayReadBody() {
		return nil, errUnread
	}
	if ev.body == nil && ev.bodyErr == nil {
		maxSize := readahead.MaxRead
		if ev.GraphQL != nil { // pricing takes time for every byte
			maxSize = readahead.MaxSize
		}
		ev.body, ev.bodyErr = ev.Request.Body(ev.Owner(), maxSize)
	}
	return ev.body, ev.bodyErr
}

// Owner is whose share of memory the request's bodies count against.
func (j *Judgement) Owner() string {
	_, value := j.callerAttr()
	return value
}

// refusedUnread asks the limits that were found without the body whether they refuse the request already.
// It charges nothing, so that all the limits can be charged together once the body is read.
func (e *Enforcer) refusedUnread(ctx context.Context, a *Admission) (bool, *problem.Error) {
	ops := appendOps(nil, a.Limits)
	if len(ops) == 0 {
		return false, nil
	}
	results := make([]count.Result, len(ops))
	if err := e.engine.Apply(ctx, count.Peek, ops, results); err != nil {
		return false, errUndecided
	}
	if count.Passed(ops, results) {
		return false, nil
	}
	// Only a real attempt starts a lockout, and counts as a refusal.
	if err := e.charge(ctx, a); err != nil || !a.Allowed {
		return true, err
	}
	// Room has come between the two calls.
	a.refund()
	a.Allowed = false
	a.Delay = 0
	a.settled = false
	a.hold = nil
	return false, nil
}
