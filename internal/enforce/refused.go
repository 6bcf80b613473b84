package enforce

import (
	"context"

	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/wire"
)

// RequestID names a request that was refused: by the id that it came with, or else by a new one.
func (a *Admission) RequestID() string {
	if a.requestID == "" && a.Request != nil {
		a.requestID = wire.IncomingRequestID(a.Request.Header)
	}
	if a.requestID == "" {
		a.requestID = wire.NewRequestID(a.enforcer.Now(), wire.CallerTag(a.Owner()))
	}
	return a.requestID
}

// WithID returns a copy of the error that Admit gave, with the request's id. The error itself may be shared.
func (a *Admission) WithID(err *problem.Error) *problem.Error {
	own := *err
	own.RequestID = a.RequestID()
	return &own
}

// LockedOut reports whether the limit refused because of a lockout.
func (a *Applied) LockedOut() bool { return a.blockedFor > 0 }

// KeyForLog returns the key of the limit's count, with nothing in it that could be a credential.
func (a *Applied) KeyForLog() string { return cutForLog(a.Op.Key) }

// ResolveSubject gives a subject its address as callers are known by it, and refuses one that holds an API key.
func (e *Enforcer) ResolveSubject(s Subject) (Subject, *problem.Error) {
	return e.current.Load().resolve(s)
}

func tellRefusal(ctx context.Context, observers []Observer, a *Admission, err *problem.Error) {
	for i := range observers {
		if refused := observers[i].Refused; refused != nil {
			refused(ctx, a, err)
		}
	}
}
