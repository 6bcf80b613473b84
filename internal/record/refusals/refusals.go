// Package refusals keeps why requests were refused, so that "why was this customer refused at 14:02?" has an answer.
//
// A [Log] observes an enforcer. It counts every refusal by minute, subject and cause, and keeps a sample of them whole,
// with the standing of that moment. Both wait in bounded memory and are written each second. Verified callers and
// addresses have separate bounds, in memory and in the tables, so a flood from addresses takes nothing from a tenant.
// [Log.Find] searches what was kept.
package refusals

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/problem"
)

// Retention is how long a refusal is kept.
const Retention = 7 * 24 * time.Hour

const closeTimeout = 2 * time.Second

// Log is safe for concurrent use.
type Log struct {
	db                  *database.DB
	logger              *slog.Logger
	now                 func() time.Time
	verified, addresses *sampler
	writing             chan struct{} // held through a write; unlike a mutex, a caller can give up waiting for it
}

// Start records the refusals of e from now on.
func Start(db *database.DB, e *enforce.Enforcer) *Log {
	l := newLog(db, e)
	db.Every("write refusals", time.Second, l.write)
	db.Every("remove old refusals", time.Minute, l.prune)
	return l
}

func newLog(db *database.DB, e *enforce.Enforcer) *Log {
	l := &Log{db: db, logger: e.Logger(), now: e.Now, writing: make(chan struct{}, 1)}
	l.verified = newSampler(1, bounds{groups: 2000, repeats: 1000, waiting: 20_000, rows: 1_000_000})
	l.addresses = newSampler(0, bounds{groups: 200, repeats: 200, waiting: 2000, rows: 100_000})
	if !db.Durable() { // the tables are in memory too
		l.verified.rows = 20_000
		l.addresses.rows = 2000
	}
	e.Observe(enforce.Observer{Refused: l.note})
	return l
}

// note runs on the request's goroutine. For a refusal that is only counted, it allocates nothing.
func (l *Log) note(ctx context.Context, a *enforce.Admission, err *problem.Error) {
	if err != nil && !enforce.TurnedAway(ctx, err) {
		return
	}
	c := causeOf(a, err)
	s := l.verified
	if c.attribute == "ip" {
		s = l.addresses
	}
	if at, keep := s.count(l.now, c); keep {
		s.keep(newRefusal(at, c, a, err))
	}
}

// Close writes what is waiting, once the database's jobs have stopped. Refusals are only an aid,
// so their loss is logged and does not fail the stop. A nil Log has nothing to write.
func (l *Log) Close() {
	if l == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := l.write(ctx); err != nil {
		l.logger.Warn("the latest refusals were not recorded", "error", err)
	}
}

// write stores all that is waiting now. After a failure it stays, and may be written again.
func (l *Log) write(ctx context.Context) error {
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, s := range []*sampler{l.verified, l.addresses} {
		for more := true; more; {
			var b batch
			b, more = s.nextBatch(l.now().Add(-Retention))
			if err := l.writeBatch(ctx, s.verified, b); err != nil {
				return err
			}
			s.written(b)
		}
	}
	return nil
}

const insertCounts = `INSERT INTO weir_refusal_counts
	(id, micros, verified, subject, tag, limit_name, code, refused, sampled) VALUES ROWS
	ON CONFLICT (id) DO UPDATE SET refused = excluded.refused, sampled = excluded.sampled`

func (l *Log) writeBatch(ctx context.Context, verified int64, b batch) error {
	if len(b.samples)+len(b.totals) == 0 {
		return nil
	}
	var samples, counts [][]any
	for _, r := range b.samples {
		text, err := json.Marshal(r)
		if err != nil {
			return err
		}
		samples = append(samples,
			[]any{r.id, r.Time.UnixMicro(), verified, r.RequestID, r.Tenant, r.User, r.Key, r.IP, string(text)})
	}
	for _, t := range b.totals {
		g := t.group
		counts = append(counts,
			[]any{g.id, g.minute.UnixMicro(), verified, g.subject, int64(g.tag), g.limit, g.code, t.refused, t.sampled})
	}
	return l.db.Write(ctx, func(tx *database.Tx) error {
		err := tx.Insert(`INSERT INTO weir_refusals (id, micros, verified, request_id, tenant, user_name, key_id, ip, refusal)
			VALUES ROWS ON CONFLICT DO NOTHING`, samples, nil)
		if err != nil {
			return err
		}
		return tx.Insert(insertCounts, counts, nil)
	})
}
