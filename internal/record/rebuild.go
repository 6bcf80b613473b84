package record

import (
	"context"
	"strings"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/record/ledger"
)

const (
	rebuildGap = 100 * time.Millisecond
	// firstRebuildTimeout bounds how long the first attempt can hold up a start.
	firstRebuildTimeout = 20 * time.Second
	// resetTimeout bounds how long a silent database can hold up the answer to a reset.
	resetTimeout = 3 * time.Second
)

// startRebuilder has the ledger's counts brought back whenever Redis loses them. The first attempt
// comes before the first request, so that none finds a spent quota open.
func (r *Record) startRebuilder(ctx context.Context, e *enforce.Enforcer) {
	store, ok := e.Engine().Store.(*redis.Store)
	if !ok {
		return
	}
	r.rebuilder = store.NewRebuilder(redis.Record{
		Available: r.DB.Available,
		Counts: func(ctx context.Context, each func(redis.Recorded) error) error {
			return r.eachCount(ctx, e, each)
		},
	})
	// A reset that only this process knew of could be undone by a rebuild.
	e.Observe(enforce.Observer{Reset: func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, resetTimeout)
		defer cancel()
		_ = r.Ledger.Flush(ctx) // the job that writes tries again
	}})
	e.Observe(enforce.Observer{Boosted: func(ctx context.Context, b enforce.BoostCount) {
		if err := r.noteBoost(ctx, b); err != nil {
			e.Logger().Warn("a boost's count was not recorded, and would be lost with Redis's data", "error", err)
		}
	}})
	ctx, cancel := context.WithTimeout(ctx, firstRebuildTimeout)
	defer cancel()
	_ = r.rebuilder.Run(ctx) // the job tries again, and logs a failure
	r.DB.Every("rebuild Redis", rebuildGap, r.rebuilder.Run)
}

// eachCount gives each the counts that Redis should hold now.
func (r *Record) eachCount(ctx context.Context, e *enforce.Enforcer, each func(redis.Recorded) error) error {
	if err := r.Ledger.Flush(ctx); err != nil {
		return err
	}
	if err := r.eachBoostCount(ctx, e.Now(), each); err != nil {
		return err
	}
	return r.Ledger.Counts(ctx, e.Now(), func(p ledger.Period) error {
		if p.Credits {
			p.Ends = time.UnixMicro(algo.NeverEnds)
		}
		fingerprint, region := p.Home()
		if p.Count() == 0 || region != "" && region != e.Region() {
			return nil
		}
		tag, _, _ := strings.Cut(p.Subject, ",") // a comma in a value is escaped
		op := count.Op{Space: &count.Space{Name: p.Limit, Fingerprint: fingerprint}, Key: p.Subject, TagLen: len(tag)}
		op.Regional = region != ""
		return each(redis.Recorded{Op: op, Used: p.Count(), Size: p.Size, LastUse: p.LastUse, Ends: p.Ends, Now: e.Now()})
	})
}
