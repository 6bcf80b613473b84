package gate

import (
	"io"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/observe/requestlog"
)

// WithAccessLog writes a line of JSON to w for each request, as weir serve --access-log does.
//
// One goroutine writes in the background, so a slow w delays no request. Lines that it fails or has no time for
// are counted in [Stats.DroppedLogLines]. [Gate.Close] gives it a second to take the last of them, and leaves it open.
func WithAccessLog(w io.Writer) Option {
	if w == nil {
		return invalid("the writer given to WithAccessLog is nil")
	}
	return func(c *config) {
		c.Attach = append(c.Attach, func(e *enforce.Enforcer) error {
			queue := floodlog.NewQueue(w, e.Logger().With("log", "access"))
			requestlog.Observe(e, queue)
			e.Observe(enforce.Observer{Closed: func() { queue.Close() }})
			return nil
		})
	}
}
