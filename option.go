package weir

import (
	"time"

	"github.com/weir/weir/internal/count"
)

// Store keeps counts that several processes share. Package redisstore makes one, and other programs cannot.
type Store interface {
	// Counts is for Weir's own packages, and may change in any release. It is nil for a store that was never opened.
	Counts() count.Store
}

// FailureMode is what decides a request when the shared store does not answer in time.
type FailureMode uint8

const (
	// FailLocal goes on from what the store last said, with this process's share of what
	// remained. What it allows is written to the store when that is back. It is the default.
	FailLocal FailureMode = iota
	// FailOpen allows the request, and that is written later too.
	FailOpen
	// FailClosed refuses the request as [Unavailable].
	FailClosed
)

// Option configures [New].
type Option func(*config)

type config struct {
	store     Store
	onFailure FailureMode
	clock     func() time.Time
	observer  func(Event)
	maxKeys   int
}

// WithStore keeps the counts in s, and not in the limiter's own memory.
// A plain nil leaves them there, but a nil pointer to a store is an error from [New].
func WithStore(s Store) Option { return func(c *config) { c.store = s } }

// WithFailureMode sets what decides while the store of [WithStore] is down.
func WithFailureMode(mode FailureMode) Option { return func(c *config) { c.onFailure = mode } }

// WithClock makes the limiter read the time from now, and not from the monotonic
// clock or from Redis. It is for tests and replays. [Limiter.Wait] still sleeps in real time.
func WithClock(now func() time.Time) Option { return func(c *config) { c.clock = now } }

// WithObserver calls observe for each limit of each request that is allowed or
// refused. It runs on the caller's goroutine, so it must be quick and safe for
// concurrent use.
func WithObserver(observe func(Event)) Option { return func(c *config) { c.observer = observe } }

// WithMaxKeys caps the keys that the limiter keeps in its own memory. The default
// is a million. At the cap it forgets keys that have recovered, then those with the
// least share used, and last those that are being refused. A held slot is never forgotten.
// Rates and quotas each have this many keys, so a flood of one evicts none of the other.
func WithMaxKeys(n int) Option { return func(c *config) { c.maxKeys = n } }
