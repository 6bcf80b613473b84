package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/gateconfig"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/state/redisstate"
)

// Option configures [Load] and [Parse].
type Option func(*config)

type config = gateconfig.Config

// WithStore keeps the counts in s, and not in memory. The gate does not close it.
func WithStore(s weir.Store) Option {
	if s == nil || s.Counts() == nil {
		return invalid("the store given to WithStore is nil or was never opened")
	}
	return func(c *config) { c.Shared = s.Counts() }
}

// WithDataDir keeps quota counts and the record (overrides, tenants, keys and usage) in dir across restarts.
// With a store, it keeps only what was served in an outage and is still to be written.
// A crash loses the last seconds of counts. Only one gate can use a directory at a time.
func WithDataDir(dir string) Option {
	return func(c *config) { c.Record.Dir = dir }
}

// WithDatabase keeps the record of a fleet in PostgreSQL, at a URL such as postgres://user:password@host/database.
// It needs [WithStore]. The gate loads even while PostgreSQL is down.
func WithDatabase(url string) Option {
	if url == "" {
		return invalid("the URL given to WithDatabase is empty")
	}
	return func(c *config) { c.Record.URL = url }
}

// WithLogger sets where reloads and warnings are logged. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) { c.Logger = logger }
}

// WithClock makes limits read the time from now. It is for tests.
func WithClock(now func() time.Time) Option {
	return func(c *config) { c.Clock = now }
}

// invalid returns an option that keeps the gate from starting.
func invalid(cause string) Option {
	return func(c *config) {
		c.Attach = append(c.Attach, func(*enforce.Enforcer) error { return errors.New("gate: " + cause) })
	}
}

// configure opens the record, if the options name a place for one.
func configure(options []Option) (enforce.Config, *record.Record, error) {
	var given config
	for _, option := range options {
		option(&given)
	}
	c := given.Config
	where := given.Record
	switch {
	case c.Shared != nil:
		c.State = redisstate.BesideWithData(c.Shared, where.Dir)
	case where.URL != "":
		return c, nil, errors.New("gate: WithDatabase needs WithStore; for one instance, give WithDataDir")
	case where.Dir == "":
		return c, nil, nil
	}
	r, err := record.Open(context.Background(), where, &c)
	if err != nil {
		return c, nil, fmt.Errorf("gate: %w", err)
	}
	return c, r, nil
}
