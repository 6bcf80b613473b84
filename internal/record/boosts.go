package record

import (
	"context"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/enforce"
)

// Boosts are counted as a quota is, but they are no usage to bill, so they have a table apart from the ledger.

// noteBoost stores a subject's count of this month's boosts, and drops the months that are over.
func (r *Record) noteBoost(ctx context.Context, b enforce.BoostCount) error {
	return r.DB.Write(ctx, func(tx *database.Tx) error {
		if _, err := tx.Exec(`DELETE FROM weir_boosts WHERE ends <= $1`, b.Time.Unix()); err != nil {
			return err
		}
		_, err := tx.Exec(`INSERT INTO weir_boosts (limit_name, counter, subject, ends, used, size, last_used)
			VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (ends, limit_name, counter, subject) DO UPDATE
			SET used = GREATEST(weir_boosts.used, excluded.used), size = excluded.size, last_used = excluded.last_used`,
			b.Op.Space.Name, b.Op.Space.Fingerprint, b.Op.Key, b.Ends.Unix(), b.Used, b.Op.Rule.Size, b.Time.Unix())
		return err
	})
}

// eachBoostCount gives each the counts of this month's boosts.
func (r *Record) eachBoostCount(ctx context.Context, now time.Time, each func(redis.Recorded) error) error {
	const query = `SELECT limit_name, counter, subject, ends, used, size, last_used FROM weir_boosts WHERE ends > $1`
	return r.DB.Each(ctx, query, []any{now.Unix()}, func(rows *database.Rows) error {
		c := redis.Recorded{Op: count.Op{Space: new(count.Space)}, Now: now}
		var ends, last int64
		err := rows.Scan(&c.Op.Space.Name, &c.Op.Space.Fingerprint, &c.Op.Key, &ends, &c.Used, &c.Size, &last)
		if err != nil {
			return err
		}
		c.Ends = database.Time(ends)
		c.LastUse = database.Time(last)
		return each(c)
	})
}
