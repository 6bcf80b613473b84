// Package redis is the count.Store that a fleet shares. The binary opens it
// directly, and package redisstore is its public face.
//
// A call passes through these layers:
//
//   - The prefetcher answers what this process has paid for in advance.
//   - Store.apply splits the rest by Cluster slot, and lets the failure modes
//     decide what Redis cannot.
//   - Each server's coalescer joins concurrent calls into a batch, unless its
//     breaker says that the server is down.
//   - The script in lua/ decides the batch, atomically and on Redis's clock.
//
// Three parts carry a fleet through an outage. Each instance keeps what is [known] of each counter,
// and tells the others. While Redis is away it serves its share of that, as [outage] explains, and keeps
// what it served in the [outbox]. [Store.watch] writes that when Redis is back, and puts back what Redis has lost.
// A [Rebuilder] adds what only the record remembers.
//
// With peers, [regions] count each limit together.
//
// Package conn finds the servers and keeps the connections.
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/memory"
	"github.com/weir/weir/internal/count/redis/conn"
	"github.com/weir/weir/internal/floodlog"
)

// What users get unless they choose. Open does not fill these in, since an empty prefix is valid.
const (
	DefaultTimeout = 100 * time.Millisecond
	DefaultPrefix  = "weir:"
)

// Config configures Open.
type Config struct {
	Timeout        time.Duration // how long a call may wait, queueing included; it must be positive
	FollowDistance bool          // once Redis has been timed, its round trip sets the timeout, from DefaultTimeout up
	Prefix         string        // the start of every key
	CAFile         string        // the authorities that vouch for Redis, in place of the system's
	PasswordFile   string        // read again for each new connection
	Logger         *slog.Logger  // for outages and recoveries; nil is slog.Default
	DegradedLogger *slog.Logger  // for decisions made without Redis; nil is Logger with stream=degraded

	Region string // the name of this Redis's region, or ""
	Peers  []Peer // the other regions; they need a Region
	// ManualRegions leaves it to the caller to move counts between regions, with [Store.Seal],
	// [Store.BatchFor] and [Store.Receive]. The peers then need no URL.
	ManualRegions bool
}

// Store is a count.Store. It is safe for concurrent use.
type Store struct {
	conn   *conn.Conn
	prefix string
	id     string // of this instance

	currentTimeout atomic.Int64 // a time.Duration
	followDistance bool

	regionName string
	peerConns  []PeerConn
	regions    *regions // nil without peers

	prefetch *prefetcher
	// home is a lone server, or whichever the sentinels name. It also stands
	// for a Cluster until the first contact shows that it is one.
	home   *server
	owners sync.Map // a Cluster's *conn.Node to its *server
	lanes  lanePool
	// redirects are lanes of their own, so that their records are made on the node that a slot is moving to.
	redirects lanePool
	own       *memory.Store // for a Take that asks to stay in this process

	known         known
	outbox        outbox
	journal       journal
	rebuilder     atomic.Pointer[Rebuilder] // nil without a record
	slotOutages   slotOutages
	unusable      atomic.Pointer[outage] // decides the calls that Redis answers with errUnusable, and never ends
	rosters       sync.Map               // a slot to its *roster
	fleetSize     atomic.Int64
	listening     atomic.Pointer[conn.Node] // nil while there is no subscription
	stopListening atomic.Pointer[context.CancelFunc]
	publishing    sync.Mutex // so that Close waits for a message that is on its way

	ctx    context.Context // ends at Close
	stop   context.CancelFunc
	wake   chan struct{} // has watch look at the servers now
	closed atomic.Bool

	logger                        *slog.Logger
	log, lossLog                  *floodlog.Logger
	warnedOfEviction, newsRefused atomic.Bool
	calls                         count.CallCounter
	degraded, losses, restored    atomic.Int64
	rebuilds                      atomic.Int64
	lastLoss                      atomic.Pointer[time.Time]
}

// Open returns the store at url. It succeeds while Redis is down, so that an outage
// cannot keep a program from starting. It fails if Redis turns down the credentials or
// its certificate is not trusted. The context bounds only the first attempt to connect.
func Open(ctx context.Context, url string, c Config) (*Store, error) {
	client, peers, err := newConns(url, &c)
	if err != nil {
		return nil, err
	}
	s := newStore(client, c)
	s.regionName = c.Region
	s.peerConns = peers
	s.regions = newRegions(&c)
	err = s.probeAll(ctx)
	if conn.IsRejection(err) {
		s.stop()
		client.Close()
		return nil, fmt.Errorf("%v: %w", client, conn.NamePrefix(err, c.Prefix))
	}
	if err != nil {
		s.home.breaker.fail(err, true)
	}
	if err := s.meetPeers(ctx); err != nil {
		return nil, errors.Join(conn.NamePrefix(err, c.Prefix), s.Close())
	}
	subscribed, done := context.WithTimeout(ctx, time.Second)
	go s.listen(done)
	go s.publish()
	go s.watch()
	s.startRegions()
	<-subscribed.Done() // so that what the others serve from now on is heard
	return s, nil
}

// Check returns what Open would find wrong before it connects.
func Check(url string, c Config) error {
	client, peers, err := newConns(url, &c)
	if err != nil {
		return err
	}
	client.Close()
	for _, peer := range peers {
		peer.Conn.Close()
	}
	return nil
}

// newConns checks the settings, and reads the files that they name. It does not connect.
func newConns(url string, c *Config) (*conn.Conn, []PeerConn, error) {
	if c.Timeout <= 0 {
		return nil, nil, fmt.Errorf("the timeout is %v, and must be positive", c.Timeout)
	}
	if strings.ContainsAny(c.Prefix, "{}") {
		return nil, nil, fmt.Errorf("the prefix %q has a brace, which Redis reads as a hash tag", c.Prefix)
	}
	client, err := conn.New(url, conn.Config{Prefix: c.Prefix, CAFile: c.CAFile, PasswordFile: c.PasswordFile})
	if err != nil {
		return nil, nil, err
	}
	peers, err := newPeerConns(client, c)
	return client, peers, err
}

func newStore(client *conn.Conn, c Config) *Store {
	logger := cmp.Or(c.Logger, slog.Default()).With("store", client.String())
	s := &Store{
		conn: client, prefix: c.Prefix, followDistance: c.FollowDistance, id: newName(), wake: make(chan struct{}, 1),
		own: memory.New(memory.DefaultMaxKeys), logger: logger,
		log:     floodlog.New(cmp.Or(c.DegradedLogger, logger.With("stream", "degraded")), "decided without Redis"),
		lossLog: floodlog.New(logger, "Redis had lost or evicted counts, and they were put back"),
	}
	s.currentTimeout.Store(int64(c.Timeout))
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.known.lasting = map[string]*standing{}
	s.known.rates = map[string]*standing{}
	s.known.news = news{keys: [ranks]map[string]struct{}{{}, {}, {}}, waiting: make(chan struct{}, 1)}
	s.outbox = outbox{wake: s.wake, lasting: map[debtID]*debt{}, rates: map[debtID]*debt{}}
	s.fleetSize.Store(1)
	s.home = s.newServer(nil)
	s.prefetch = newPrefetcher(s.apply)
	return s
}

// patience is how long background work waits for Redis. No request is waiting for it.
func (s *Store) patience() time.Duration { return max(s.timeout(), time.Second) }

// Apply implements count.Store.
func (s *Store) Apply(ctx context.Context, call count.Call, out []count.Result) error {
	return s.prefetch.Apply(ctx, call, out)
}

// Shared implements count.Store.
func (s *Store) Shared() bool { return true }

// IsCluster reports whether keys with different tags may be on different servers.
func (s *Store) IsCluster() bool { return s.conn.IsCluster() }

// Health implements count.Store.
func (s *Store) Health() count.Health {
	health := count.Health{
		Available: true, Degraded: s.degraded.Load(), Calls: s.calls.Calls(), BreakerOpen: map[string]bool{},
		Instances: int(s.instances()), Losses: s.losses.Load(), Restored: s.restored.Load(),
		LastLoss: *cmp.Or(s.lastLoss.Load(), new(time.Time)), Rebuilds: s.rebuilds.Load(),
	}
	health.Region = s.regionName
	health.Regions = s.regionsHealth()
	health.Owed, health.Dropped = s.outbox.size()
	for _, sv := range s.servers() {
		name := s.conn.String()
		if sv.node != nil {
			name = sv.node.String()
		}
		health.BreakerOpen[name] = sv.breaker.isOpen()
		health.Available = health.Available && !health.BreakerOpen[name] && sv.breaker.failing() == nil
		if o := sv.outage.Load(); o != nil {
			health.CatchingUp = true
			local := o.counts.Health()
			health.Keys += local.Keys
			health.Evicted += local.Evicted
		}
	}
	s.known.mu.Lock()
	defer s.known.mu.Unlock()
	health.Keys += len(s.known.lasting) + len(s.known.rates)
	health.Forgotten = s.known.evicted
	return health
}

// Redis returns the connection and the key prefix, for what a fleet shares beside its counts.
func (s *Store) Redis() (client *conn.Conn, prefix string) { return s.conn, s.prefix }

// Close returns what was prefetched, writes what is owed if it can, and ends the connections. Later calls fail.
func (s *Store) Close() error {
	s.prefetch.close()
	if s.closed.Swap(true) {
		return nil
	}
	s.deliverAll()
	s.sendLastNews()
	if s.regions != nil {
		s.regions.stop()
	}
	s.stop()
	s.leave()
	s.closePeers()
	s.conn.Close()
	s.log.Flush()
	s.lossLog.Flush()
	if owed, _ := s.outbox.size(); owed > 0 {
		s.logger.Error("stopping while Redis is away, so some of what was served is never counted; "+
			"a data directory (--data) would keep it", "writes", owed)
	}
	return nil
}
