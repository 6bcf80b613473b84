// Package record is what a business must remember: tenants, keys, grants, usage, refusals and webhooks.
//
// Counts decide, and the record remembers. It lives in SQL, and no request waits for it. Each part is a
// package below this one, which either keeps a copy in memory for the enforcer to read, or observes the enforcer and
// writes what it saw. [Open] joins them all to an enforcer's configuration.
package record

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/account"
	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/record/credits"
	"github.com/weir/weir/internal/record/ledger"
	"github.com/weir/weir/internal/record/refusals"
	"github.com/weir/weir/internal/record/tenants"
	"github.com/weir/weir/internal/record/webhook"
)

// Config says where the record is. With neither field it is in memory.
type Config struct {
	URL string // of PostgreSQL
	Dir string // the data directory
}

// Exists is false for a shared store with no URL, since a record on each instance would disagree with the others.
func (c Config) Exists(sharedStore bool) bool { return !sharedStore || c.URL != "" }

// Record is safe for concurrent use. A fleet that has Redis and no database has a nil Record.
type Record struct {
	DB       *database.DB
	Credits  *credits.Credits // set once the enforcer is made
	Ledger   *ledger.Ledger
	Webhooks *webhook.Sender // set once the enforcer is made
	Refusals *refusals.Log
	Tenants  *tenants.Store

	rebuilder *redis.Rebuilder // nil without Redis
}

// Open opens the record, and adds it to the configuration of an enforcer that is yet to be made.
// It returns nil where no record [Config.Exists].
func Open(ctx context.Context, c Config, into *enforce.Config) (*Record, error) {
	if !c.Exists(into.Shared != nil) {
		return nil, nil
	}
	db, err := database.Open(ctx, database.Config{URL: c.URL, Dir: c.Dir, Logger: into.Logger})
	if err != nil {
		return nil, err
	}
	r := &Record{DB: db, Ledger: ledger.New(db, c.Dir)}
	into.Accounts = new(account.Accounts)
	into.State = stateIn(db, c.Dir, into.State)
	grants := &into.Accounts.Grants
	into.Attach = append(into.Attach, func(e *enforce.Enforcer) error {
		r.Credits = credits.Start(db, e, grants)
		return nil
	})
	r.Tenants = tenants.Open(db, into.Clock)
	into.Accounts.Directory = r.Tenants.Directory()
	into.Attach = append(into.Attach, func(e *enforce.Enforcer) error { return r.attach(ctx, e) })
	return r, nil
}

// attach starts the parts, before the enforcer's first request.
func (r *Record) attach(ctx context.Context, e *enforce.Enforcer) error {
	r.Webhooks = webhook.New(r.DB, e)
	r.Ledger.OnWrite(r.Webhooks.Written)
	r.Ledger.OnClose(r.Webhooks.Closed)
	r.Webhooks.Start()
	r.Refusals = refusals.Start(r.DB, e)
	if err := r.DB.Sync(ctx); err != nil && !r.DB.Shared() { // PostgreSQL may come back
		return err
	}
	if err := r.Ledger.Start(e); err != nil {
		return err
	}
	r.startRebuilder(ctx, e)
	return nil
}

// Ready is false until the tenants, keys and grants have been read once, and Redis has been rebuilt if it needs that.
func (r *Record) Ready() bool {
	return r == nil || r.DB.Loaded() && (r.rebuilder == nil || r.rebuilder.Ready() || !r.DB.Available())
}

// Close writes what is pending. Close the enforcer first.
func (r *Record) Close() error {
	if r == nil {
		return nil
	}
	r.DB.StopJobs()
	if r.rebuilder != nil {
		r.rebuilder.Close()
	}
	r.Webhooks.Close()
	r.Refusals.Close()
	return errors.Join(r.Ledger.Close(), r.DB.Close())
}
