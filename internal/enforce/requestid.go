package enforce

import (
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
