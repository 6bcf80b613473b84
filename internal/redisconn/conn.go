// Package redisconn turns a store URL into a connection that never sends a
// command twice.
package redisconn

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

const (
	connectTimeout = time.Second
	// maxConnections is more than the callers ever have in flight.
	maxConnections = 16
	bufferBytes    = 32 << 10
)

var errNotConnected = errors.New("not connected to Redis")

// Conn is a Redis deployment that may be down. It is safe for concurrent use.
type Conn struct {
	option  rueidis.ClientOption
	display string

	client atomic.Pointer[rueidis.Client] // nil until the first Connect succeeds
	mu     sync.Mutex                     // held while the client is made or closed
	closed bool
}

// New checks the URL. It does not connect.
func New(url string) (*Conn, error) {
	option, display, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	option.DialCtxFn = dial
	option.Dialer.Timeout = connectTimeout
	option.DisableCache = true
	option.DisableRetry = true
	option.ForceSingleClient = true
	option.ClientSetInfo = rueidis.DisableClientSetInfo
	// Callers do their own batching. A connection to themselves spares each call
	// two hops between goroutines.
	option.DisableAutoPipelining = true
	option.PipelineMultiplex = -1
	option.BlockingPoolSize = maxConnections
	option.ReadBufferEachConn, option.WriteBufferEachConn = bufferBytes, bufferBytes
	// Every call has a deadline of its own, which this must not undercut.
	option.ConnWriteTimeout = time.Minute
	return &Conn{option: option, display: display}, nil
}

// String returns the URL without its credentials.
func (c *Conn) String() string { return c.display }

// Connect makes sure that a connection is ready, so that the next call does not
// spend its short deadline on a handshake.
func (c *Conn) Connect(ctx context.Context) error {
	if c.client.Load() == nil {
		made := make(chan error, 1)
		go func() { made <- c.makeClient() }() // it takes no context
		select {
		case err := <-made:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return c.do(func(client rueidis.Client) rueidis.RedisResult {
		return client.Do(ctx, client.B().Ping().Build())
	}).Error()
}

func (c *Conn) makeClient() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.client.Load() != nil {
		return nil
	}
	client, err := rueidis.NewClient(c.option)
	if err == nil {
		c.client.Store(&client)
	} else if client != nil {
		client.Close()
	}
	return err
}

// Run runs a script by its hash, or by its text if the server has lost it.
func (c *Conn) Run(ctx context.Context, script *rueidis.Lua, keys, args []string) rueidis.RedisResult {
	return c.do(func(client rueidis.Client) rueidis.RedisResult { return script.Exec(ctx, client, keys, args) })
}

// do tries again only if not a byte was sent, as after a restart while the connection lay idle.
func (c *Conn) do(send func(rueidis.Client) rueidis.RedisResult) (result rueidis.RedisResult) {
	client := c.client.Load()
	if client == nil {
		return rueidis.NewErrorResult(errNotConnected)
	}
	for range maxConnections + 1 {
		if result = send(*client); !errors.Is(result.NonRedisError(), errHungUp) {
			break
		}
	}
	return result
}

// Close ends the connections.
func (c *Conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if client := c.client.Swap(nil); client != nil {
		(*client).Close()
	}
}

// IsRejection reports whether err says that the URL is wrong, rather than that Redis is down.
func IsRejection(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return true
	}
	if refusal, ok := errors.AsType[*rueidis.RedisError](err); ok {
		for _, sign := range []string{"WRONGPASS", "NOAUTH", "NOPERM", "DB index", "user executing the script"} {
			if strings.Contains(refusal.Error(), sign) {
				return true
			}
		}
	}
	return false
}
