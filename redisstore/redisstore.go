// Package redisstore keeps a limiter's counts in Redis, so that any number of
// processes admit exactly what one would.
//
//	store, err := redisstore.Open(ctx, "redis://localhost")
//	lim, err := weir.New(limit, weir.WithStore(store))
//
// One script decides all of a request's limits at once, on Redis's clock.
// Concurrent requests share a run of it, and a lone one is sent straight away.
//
// When Redis does not answer within the timeout, the limiter's failure mode
// decides, and the decision is marked Degraded, counted and logged. Later requests
// do not wait until Redis is back, which the store notices by itself.
//
// It needs Redis 6.2 or later, or Valkey: one server, Sentinel, a Cluster or a proxy.
// On a Cluster, limits in different slots are charged apart, and refunded if one refuses.
package redisstore

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/redis"
)

// Option configures [Open].
type Option func(*config)

type config = redis.Config

// WithTimeout sets how long a decision may wait for Redis, queueing included.
// The default is five times the measured round trip, at least 100 ms and at most 2 s.
func WithTimeout(d time.Duration) Option {
	return func(c *config) {
		c.Timeout = d
		c.FollowDistance = false
	}
}

// WithPrefix sets the start of every key. The default is "weir:".
func WithPrefix(prefix string) Option { return func(c *config) { c.Prefix = prefix } }

// WithCAFile names a PEM file of the authorities that vouch for Redis, or its self-signed certificate.
// The default is the system's authorities.
func WithCAFile(path string) Option { return func(c *config) { c.CAFile = path } }

// WithPasswordFile names a file that holds the password. It is read for each new connection, so it can change.
func WithPasswordFile(path string) Option { return func(c *config) { c.PasswordFile = path } }

// WithRegion names the region whose Redis the store is.
func WithRegion(name string) Option { return func(c *config) { c.Region = name } }

// WithPeer adds another region, and the URL of its Redis. It needs [WithRegion], and every region must
// have all the others as peers. Each decision is still made in this region's Redis, and all but concurrency
// limits then hold across the regions. A URL with no password or authorities uses the files of this store.
func WithPeer(name, url string) Option {
	return func(c *config) { c.Peers = append(c.Peers, redis.Peer{Name: name, URL: url}) }
}

// WithLogger sets where outages and recoveries are logged. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(c *config) { c.Logger = logger } }

// WithDegradedLogger sets where the decisions made without Redis are logged. Past
// ten in a second, they are summarised. The default is the logger of [WithLogger],
// with the attribute stream=degraded.
func WithDegradedLogger(logger *slog.Logger) Option {
	return func(c *config) { c.DegradedLogger = logger }
}

// Store is a weir.Store on Redis, made by [Open]. It is safe for concurrent use, and any number
// of limiters can share one.
type Store struct{ redis *redis.Store }

// Open returns the store at a URL such as
//
//	redis://user:password@host:6379/0
//	valkeys://host
//	unix:///run/redis/redis.sock?db=2
//	redis+sentinel://user:password@host1:26379,host2:26379/master
//
// A Cluster is recognised from the URL of any of its nodes, and a proxy or a sharded service from its answers.
//
// It succeeds while Redis is down, so that an outage cannot keep a program from
// starting. It fails if Redis turns down the credentials or its certificate is
// not trusted. The context bounds only the first attempt to connect.
func Open(ctx context.Context, url string, options ...Option) (*Store, error) {
	c := redis.Config{Timeout: redis.DefaultTimeout, FollowDistance: true, Prefix: redis.DefaultPrefix}
	for _, option := range options {
		option(&c)
	}
	store, err := redis.Open(ctx, url, c)
	if err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	return &Store{store}, nil
}

// Counts implements weir.Store. It is for Weir's own packages, and may change in any release.
func (s *Store) Counts() count.Store {
	if s == nil || s.redis == nil {
		return nil
	}
	return s.redis
}

// Close ends the connections. Limiters that use the store return errors from then on.
func (s *Store) Close() error { return s.redis.Close() }

// Drain gives the share of a peer that is gone to this region and the others.
func (s *Store) Drain(ctx context.Context, peer string) error { return s.redis.Drain(ctx, peer, true) }

// Restore undoes [Store.Drain].
func (s *Store) Restore(ctx context.Context, peer string) error {
	return s.redis.Drain(ctx, peer, false)
}

// Peer is the link to another region.
type Peer struct {
	Name    string
	Lag     time.Duration // the age of the latest news from it
	Silent  bool          // so this region keeps to its share
	Drained bool
}

// Peers returns the state of each link now. It makes no call to Redis.
func (s *Store) Peers() (peers []Peer) {
	for _, r := range s.redis.Health().Regions {
		peers = append(peers, Peer{Name: r.Name, Lag: r.Lag, Silent: r.Silent, Drained: r.Drained})
	}
	return peers
}

// Stats is a store's health. Its counts start at [Open].
type Stats struct {
	Available bool  // false from when Redis, or any primary of a Cluster, fails to decide until it decides again
	Degraded  int64 // decisions made without Redis
	Evicted   int64 // counts that the local fallback dropped at its cap on keys, before they had recovered

	Instances int   // that would share what remains in an outage
	Owed      int   // charges, settlements and lockouts that are waiting for Redis
	Dropped   int64 // those that found no room to wait, and are never counted
	Losses    int64 // times that Redis was found to have lost or evicted data
	Restored  int64 // counts that were then put back

	Answered, TimedOut, Failed int64         // round trips, of which one may carry many decisions
	Took                       time.Duration // by those answered, in all
}

// Stats returns the store's health now. It makes no call to Redis.
func (s *Store) Stats() Stats {
	h := s.redis.Health()
	return Stats{
		Available: h.Available, Degraded: h.Degraded, Evicted: h.Evicted,
		Instances: h.Instances, Owed: h.Owed, Dropped: h.Dropped, Losses: h.Losses, Restored: h.Restored,
		Answered: h.Answered, TimedOut: h.TimedOut, Failed: h.Failed, Took: h.Took,
	}
}
