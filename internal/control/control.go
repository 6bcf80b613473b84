// Package control keeps what the instances of a fleet must agree on, apart from their counts.
// Each instance works from a copy of its own, so no request depends on Redis for it.
package control

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/internal/redisconn"
	"github.com/weir/weir/internal/store"
)

const (
	// keySpace follows the store's prefix. Its version covers the layout of keys and of their values.
	keySpace = "control:1:"

	syncInterval = time.Second
	syncTimeout  = 500 * time.Millisecond
)

// redisBacked is the store that package redisstore seals.
type redisBacked interface {
	Redis() (conn *redisconn.Conn, prefix string)
}

// Fleet is one instance's view of what its fleet shares. It is safe for concurrent use.
type Fleet struct {
	conn   *redisconn.Conn // nil for an instance on its own
	prefix string
	logger *slog.Logger
	secret secret

	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex // held during a sync
	syncedAt time.Time  // when the latest began
	syncErr  error
}

// Open joins the fleet that counts in shared, or for nil makes a fleet of one.
// It succeeds while Redis is down. The context bounds only the first sync.
func Open(ctx context.Context, shared store.Store, logger *slog.Logger) *Fleet {
	f := &Fleet{logger: logger, stop: func() {}}
	f.secret.invent()
	if redis, ok := shared.(redisBacked); ok {
		f.conn, f.prefix = redis.Redis()
		_ = f.Sync(ctx) // it is logged, and tried again
		ctx, f.stop = context.WithCancel(context.Background())
		f.running.Go(func() { f.keepInSync(ctx) })
	}
	return f
}

// Close ends the syncing. It does not close the store.
func (f *Fleet) Close() {
	f.stop()
	f.running.Wait()
}

func (f *Fleet) keepInSync(ctx context.Context) {
	ticker := time.NewTicker(syncInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			_ = f.Sync(ctx)
		}
	}
}

// Sync brings the copy up to date now, and gives back to Redis what it has lost.
// Callers that wait at the same time share one exchange.
func (f *Fleet) Sync(ctx context.Context) error {
	if f.conn == nil {
		return nil
	}
	asked := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.syncedAt.After(asked) {
		return f.syncErr
	}
	began := time.Now()
	bounded, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	err := f.syncSecret(bounded)
	if ctx.Err() != nil {
		return ctx.Err() // which says nothing of Redis
	}
	if err != nil && f.syncErr == nil {
		f.logger.Warn("cannot read the fleet's receipt secret; going on with the one at hand", "error", err)
	}
	f.syncedAt, f.syncErr = began, err
	return err
}

func (f *Fleet) key(name string) string { return f.prefix + keySpace + name }
