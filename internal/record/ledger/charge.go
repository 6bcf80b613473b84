package ledger

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"time"

	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/enforce"
)

// Why a charge is refused.
var (
	ErrOtherCharge  = errors.New("its id belongs to another charge")
	ErrPeriodClosed = errors.New("its period has closed")
)

// Charge records usage that happened elsewhere, once for each id, and charges the store if its period is running.
// Timed says that the caller gave the time, so that a repeat must give the same.
// Note is called inside the transaction that records a new charge.
//
// The record and the store cannot change in one step. The store is charged by whichever call then
// claims that, so a repeat finishes what a failed call began, and the store is never charged twice.
func (l *Ledger) Charge(
	ctx context.Context, id string, c *enforce.OutsideCharge, timed bool, note func(*database.Tx) error,
) (repeated bool, err error) {
	e := entryOf(&c.Use, totalsOf(&c.Use))
	now := l.clock.Now()
	var happened int64
	if timed {
		happened = c.Use.Time.Unix()
	}
	err = l.transact(ctx, func(tx *database.Tx) error {
		isNew, err := tx.Exec(`INSERT INTO weir_charges (id, limit_name, subject, amount, happened, received, due)
			VALUES ($1, $2, $3, $4, $5, $6, 0) ON CONFLICT DO NOTHING`, id, e.Limit, e.Subject, e.Used, happened, now.Unix())
		if err != nil {
			return err
		}
		if isNew > 0 {
			if err := l.recordCharge(tx, id, &e, now); err != nil {
				return err
			}
			return note(tx)
		}
		repeated = true
		var same int
		err = tx.One(`SELECT 1 FROM weir_charges WHERE id = $1 AND limit_name = $2 AND subject = $3 AND amount = $4
			AND happened = $5`, []any{id, e.Limit, e.Subject, e.Used, happened}, &same)
		if errors.Is(err, sql.ErrNoRows) {
			return ErrOtherCharge
		}
		return err
	})
	if err != nil {
		return false, err
	}
	return repeated, l.countCharge(ctx, id, c, now)
}

func (l *Ledger) recordCharge(tx *database.Tx, id string, e *entry, now time.Time) error {
	entries := []entry{*e}
	if err := writeHours(tx, entries); err != nil {
		return err
	}
	book, err := lockPeriods(tx, entries)
	if err != nil {
		return err
	}
	r := book.add(e)
	due := r.ends
	if e.Credits {
		due = math.MaxInt64
	} else if r.closed != 0 || r.ends <= now.Add(-CloseDelay).Unix() {
		return ErrPeriodClosed
	}
	if _, err := tx.Exec(`UPDATE weir_charges SET due = $1 WHERE id = $2`, due, id); err != nil {
		return err
	}
	return l.writePeriods(tx, book)
}

func (l *Ledger) countCharge(ctx context.Context, id string, c *enforce.OutsideCharge, now time.Time) error {
	// A caller who hangs up must not leave the charge claimed and uncounted.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWriteTimeout)
	defer cancel()
	var claimed int64
	err := l.db.Write(ctx, func(tx *database.Tx) (err error) {
		claimed, err = tx.Exec(`UPDATE weir_charges SET due = 0 WHERE id = $1 AND due > $2`, id, now.Unix())
		return err
	})
	if err != nil || claimed == 0 {
		return err
	}
	return c.Count()
}
