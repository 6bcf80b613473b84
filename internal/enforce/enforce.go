// Package enforce is a policy in force: it finds what applies to a request,
// charges it, and settles it. Package gate is its public front, and the decision
// service and the command's tools call it directly.
package enforce

import (
	"cmp"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clientip"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/identity"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/memory"
)

// Config is what stays the same across reloads. The zero value counts in memory.
type Config struct {
	Shared store.Store
	Clock  func() time.Time
	Logger *slog.Logger
	// Caller is asked before the policy's sources. It returns nil if it does not know.
	Caller func(*http.Request) *identity.Identity
}

// Enforcer is safe for concurrent use.
type Enforcer struct {
	engine    engine.Engine
	caller    func(*http.Request) *identity.Identity
	logger    *slog.Logger
	shadowLog *floodlog.Logger
	current   atomic.Pointer[version]

	mu      sync.Mutex // held through a reload
	path    string     // empty if the policy came from no file
	watched []stamp
	closed  bool
	stop    chan struct{}
}

// version is one policy with what is built from it. A request sees one version from start to end.
type version struct {
	policy     *policy.Policy
	resolver   *clientip.Resolver
	identifier *identity.Identifier
}

// New puts p in force. It watches no file.
func New(p *policy.Policy, c Config) (*Enforcer, error) {
	e := newEnforcer(c)
	if err := e.install(p); err != nil {
		return nil, err
	}
	return e, nil
}

func newEnforcer(c Config) *Enforcer {
	logger := cmp.Or(c.Logger, slog.Default())
	return &Enforcer{
		engine:    engine.Engine{Memory: memory.New(memory.DefaultMaxKeys), Shared: c.Shared, Clock: c.Clock},
		caller:    c.Caller,
		logger:    logger,
		shadowLog: floodlog.New(logger, "a shadow limit would refuse"),
		stop:      make(chan struct{}),
	}
}

// install replaces the policy, or changes nothing.
func (e *Enforcer) install(p *policy.Policy) error {
	resolver, err := clientip.New(p.Identify.Client)
	if err != nil {
		return err
	}
	var previous *identity.Identifier
	if old := e.current.Load(); old != nil {
		previous = old.identifier
	}
	identifier, err := identity.New(p.Identify, previous, e.logger)
	if err != nil {
		return err
	}
	e.current.Store(&version{policy: p, resolver: resolver, identifier: identifier})
	if previous != nil {
		previous.Close()
	}
	return nil
}

// Policy returns the policy that is in force now.
func (e *Enforcer) Policy() *policy.Policy { return e.current.Load().policy }

// Engine returns what keeps the counts.
func (e *Enforcer) Engine() *engine.Engine { return &e.engine }

func (e *Enforcer) now() time.Time {
	if e.engine.Clock != nil {
		return e.engine.Clock()
	}
	return time.Now()
}

// Close ends all background work. Requests are still judged, by the last policy.
func (e *Enforcer) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	e.closed = true
	close(e.stop)
	e.current.Load().identifier.Close()
	e.shadowLog.Flush()
}
