package redis

import (
	"context"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/redis/conn"
)

// askAgain sends a call whose slot has moved, or is moving, by itself. Its batch need not wait for it,
// and the fewer keys a script has, the likelier they are all on one node.
func (s *Store) askAgain(ctx context.Context, call count.Call, out []count.Result, redirect error) error {
	steps := appendSteps(nil, call)
	var text string
	var err error
	if call.Verb == count.Take || call.Verb == count.Settle {
		text, err = s.runRedirected(ctx, steps, redirect)
	} else {
		text, err = s.runOnce(ctx, batchID{}, steps) // the outbox never repeats it, so it needs no record
	}
	if conn.IsRedirect(err) {
		s.keepSettlements(steps)
	}
	if err != nil {
		return err
	}
	return decode(text, call, out)
}

// runRedirected carries out steps under a record, so that the outbox can find out whether they ran.
func (s *Store) runRedirected(ctx context.Context, steps []step, redirect error) (string, error) {
	id := s.redirects.take()
	id.Slot = slotOf(&steps[0].Op)
	if !conn.IsMoved(redirect) {
		// While a slot moves, a script with several keys runs only where they all exist, so an empty batch makes
		// the record first. If that fails, the steps meet the same error, and deal with it.
		_, _ = s.sendWrites(ctx, id, nil)
		id.Number++
	}
	text, err := s.runOnce(ctx, id, steps)
	if err == nil || conn.NeverRan(err) {
		s.redirects.put(id)
	}
	return text, err
}
