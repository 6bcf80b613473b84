package gate

import (
	"time"

	"github.com/weir/weir/internal/web/problem"
)

// Error is why a request could not be judged or decided. It is what [Gate.Handler] would answer.
type Error struct {
	Status    int    `json:"status"` // such as 400 or 503
	Code      string `json:"code"`   // such as "invalid_request"
	Detail    string `json:"detail"` // a sentence for people
	RequestID string `json:"request_id,omitempty"`
}

// Error returns the detail.
func (e *Error) Error() string { return e.Detail }

// RetryAfter is how long the caller should wait, or 0 if waiting cannot help.
func (e *Error) RetryAfter() time.Duration { return (*problem.Error)(e).RetryAfter() }

func invalidRequest(format string, args ...any) *Error {
	return (*Error)(problem.Invalid(format, args...))
}
