// Package conn turns a store URL into a connection: to one server, to a Cluster, to a proxy,
// or to the primary that sentinels name. [New] checks the URL, [Conn.Connect] finds out which it
// is, and [Conn.Run] sends a script to the server that has its keys. A command that may
// have run is never sent again, since that would charge a request twice.
package conn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/weir/weir/internal/count"
)

const (
	// The layout is read again every refreshEvery, and after an error, but not more often than refreshGap.
	refreshEvery = time.Second
	refreshGap   = 100 * time.Millisecond
)

var (
	errNotConnected = errors.New("not connected to Redis")
	errWrongURL     = errors.New("the store URL is wrong")
)

// Conn is a Redis deployment that may be down. It is safe for concurrent use.
type Conn struct {
	target
	seeds []*Node // the URL's hosts

	anchor  string      // the key that decides which of a proxy's servers is used
	proxied atomic.Bool // the server does not answer HELLO as Redis does

	// Until the first contact neither is set, and afterwards one is.
	primary atomic.Pointer[Node]
	owners  atomic.Pointer[slotMap]

	ctx      context.Context // ends at Close
	stop     context.CancelFunc
	stale    chan struct{}
	watching sync.Once

	mu    sync.Mutex
	nodes map[string]*Node // by address
	inUse []*Node          // the primaries at the last refresh
}

// Config is what goes with a URL.
type Config struct {
	Prefix       string // the start of every key
	CAFile       string // in place of the URL's ca
	PasswordFile string // in place of the URL's password
	URLFirst     bool   // the files are used only where the URL needs one and has none of its own
}

// New checks the URL, and reads the files that go with it. It does not connect.
func New(url string, config Config) (*Conn, error) {
	target, err := parseURL(url, config)
	if err != nil {
		return nil, err
	}
	c := &Conn{target: target, anchor: config.Prefix + "fleet", stale: make(chan struct{}, 1), nodes: map[string]*Node{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	for _, addr := range c.addrs {
		if c.master != "" {
			c.seeds = append(c.seeds, newNode(c, addr, c.sentinel))
		} else {
			c.seeds = append(c.seeds, c.node(addr))
		}
	}
	return c, nil
}

// String returns the URL without its credentials.
func (c *Conn) String() string { return c.display }

// Place is the same for two URLs that have the same hosts and database, however they are written.
func (c *Conn) Place() string {
	return fmt.Sprint(slices.Sorted(slices.Values(c.addrs)), c.master, c.data.SelectDB)
}

// Connect finds out what the URL stands for, unless that is known. Outside a
// Cluster, it then does [Node.Connect] on the primary.
func (c *Conn) Connect(ctx context.Context) error {
	if c.Primary() == nil && !c.IsCluster() {
		if err := c.discover(ctx); err != nil {
			return err
		}
	}
	primary := c.Primary()
	if primary == nil {
		return nil
	}
	if err := primary.Connect(ctx); err != nil || c.master != "" {
		return err
	}
	return primary.findShards(ctx)
}

// Primary returns the server that has every key, or nil on a Cluster and before the first contact.
func (c *Conn) Primary() *Node { return c.primary.Load() }

func (c *Conn) discover(ctx context.Context) error {
	if c.master != "" {
		return c.follow(ctx, c.askSentinels)
	}
	mode, err := askAny(ctx, c.seeds, (*Node).mode)
	switch {
	case err != nil:
		return err
	case mode == "cluster":
		return c.follow(ctx, c.readSlots)
	case mode == "sentinel":
		return fmt.Errorf("%w: it names a sentinel, so it must be %s", errWrongURL, sentinelForm)
	case len(c.seeds) > 1:
		return fmt.Errorf("%w: it has several hosts, which are not a Cluster", errWrongURL)
	}
	c.proxied.Store(mode == "")
	c.primary.Store(c.seeds[0])
	return nil
}

// follow reads the layout, and from then on keeps it up to date.
func (c *Conn) follow(ctx context.Context, refresh func(context.Context) error) error {
	if err := refresh(ctx); err != nil {
		return err
	}
	c.watching.Do(func() {
		go func() {
			for count.Sleep(c.ctx, refreshGap) == nil {
				select {
				case <-c.stale:
				case <-time.After(refreshEvery - refreshGap):
				case <-c.ctx.Done():
					return
				}
				_ = refresh(c.ctx) // if nobody answers, the last layout is the best guess
			}
		}()
	})
	return nil
}

// refreshAfter has the layout read again soon, if err might come from a change in it.
func (c *Conn) refreshAfter(err error) {
	if err != nil && !rueidis.IsRedisNil(err) {
		select {
		case c.stale <- struct{}{}:
		default:
		}
	}
}

// Run runs a script by its hash, or by its text if the server has lost it.
// On a Cluster its keys must share a slot, and it follows redirects.
func (c *Conn) Run(ctx context.Context, script *Script, keys, args []string) rueidis.RedisResult {
	if primary := c.Primary(); primary != nil {
		return primary.run(ctx, script, keys, args, false)
	}
	if c.IsCluster() {
		return c.runInSlot(ctx, script, keys, args)
	}
	return rueidis.NewErrorResult(errNotConnected)
}

// Close ends the connections.
func (c *Conn) Close() {
	c.stop()
	for _, seed := range c.seeds {
		seed.disconnect()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, node := range c.nodes {
		node.disconnect()
	}
}

// IsRejection reports whether err says that the URL is wrong, rather than that Redis is down.
func IsRejection(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, errWrongURL) {
		return true
	}
	if refusal, ok := errors.AsType[*rueidis.RedisError](err); ok {
		for _, sign := range []string{
			"WRONGPASS", "NOAUTH", "NOPERM", "DB index", "SELECT is not allowed", "user executing the script",
			"ACL failure", "invalid password", "no password is set",
		} {
			if strings.Contains(refusal.Error(), sign) {
				return true
			}
		}
	}
	return false
}

// outsidePatterns matches how each version of Redis refuses a key or a channel, in a script or out of one.
var outsidePatterns = regexp.MustCompile(`(permissions to|can't) access`)

// NamePrefix adds what the ACL must allow to an error that says that it forbids a key or a channel.
func NamePrefix(err error, prefix string) error {
	if !IsRejection(err) || !outsidePatterns.MatchString(err.Error()) {
		return err
	}
	return fmt.Errorf("%w; the user's key and channel patterns must match the prefix %q, as ~%[2]s* and &%[2]s* do",
		err, prefix)
}

// NeverRan reports whether err is sure to have come before a script could change anything.
// After any other error it may have run, or may run yet.
func NeverRan(err error) bool {
	_, refused := errors.AsType[*rueidis.RedisError](err)
	failure, ok := errors.AsType[*net.OpError](err)
	return refused || errors.Is(err, errNotConnected) || ok && failure.Op == "dial"
}
