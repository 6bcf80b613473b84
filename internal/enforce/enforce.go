// Package enforce is the decision core: a policy in force.
//
// A front builds a [request.Request] and calls [Enforcer.Admit], which takes three steps:
//
//  1. Judge: find the caller, the routes, and the limits that apply, each with its key and cost.
//  2. Charge: take from all of those limits or from none, in one call to the [count.Store].
//  3. Wait: for a leaky bucket's turn, and for a place in the fair queue.
//
// The front answers from the [Admission], and calls [Admission.Finish] when the request ends. That
// releases its slots and corrects its costs. Each [Observer] is told of all this.
//
// The package also reloads the policy, applies overrides and reads a subject's usage.
// It writes no response, and knows neither Redis nor a file of counts.
package enforce

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/account"
	"github.com/weir/weir/internal/caller"
	"github.com/weir/weir/internal/caller/keyfile"
	"github.com/weir/weir/internal/cost/graphql"
	"github.com/weir/weir/internal/cost/price"
	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/memory"
	"github.com/weir/weir/internal/enforce/fair"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/textfile"
	"github.com/weir/weir/internal/web/clientip"
	"github.com/weir/weir/internal/web/request"
)

// Config is what stays the same across reloads. The zero value counts in memory.
type Config struct {
	Shared count.Store
	State  state.Backend // nil keeps overrides in the process
	Clock  func() time.Time
	Logger *slog.Logger
	// Caller is asked before the policy's sources. It returns nil if it does not know.
	Caller func(*http.Request) *request.Caller
	// Accounts is what requests read of the record, or nil if there is none.
	Accounts *account.Accounts
	// Attach is called before the first request, to add observers. An error stops the enforcer from starting.
	Attach []func(*Enforcer) error

	// Transient says that counts are meant to end with the process, so there is no warning that they will.
	Transient bool
	// Offline is for requests from a log. It asks no identity source, prices no query and has no queue.
	Offline bool
	// Explaining is for requests that are only judged, so a policy that needs the record is taken without one.
	Explaining bool
	// Checking is nil but for weir check.
	Checking *Checking
	// EnforceShadows makes the limits in shadow mode refuse as others do.
	EnforceShadows bool
}

// Enforcer is safe for concurrent use.
type Enforcer struct {
	background background
	names      namesCache

	engine    count.Engine
	memory    *memory.Store // the engine's store unless that is shared, and always the built-in budgets'
	fleet     *state.Fleet
	config    Config
	region    string // the store's, or ""
	logger    *slog.Logger
	shadowLog *floodlog.Logger
	uploads   fair.Uploads
	webhooks  WebhookStats
	termsLog  *floodlog.Logger
	current   atomic.Pointer[version]
	reloads   atomic.Pointer[Reloads]
	observers atomic.Pointer[[]Observer] // replaced, never changed
	recording atomic.Bool                // an observer has Used
	answering atomic.Bool                // an observer has Answered

	mu      sync.Mutex // held through a reload
	path    string     // empty if the policy came from no file
	watched []textfile.Stamp
	queue   *fair.Queue
	closed  bool
	stop    chan struct{}
}

// version is one policy with what is built from it. A request sees one version from start to end.
type version struct {
	policy     *policy.Policy
	resolver   *clientip.Resolver
	identifier *caller.Identifier
	directory  *account.Directory // nil if there is no record
	pricers    map[*policy.Route]*graphql.Pricer
	prices     *price.Table
	receivers  []Receiver
	firstRows  func() map[string]*keyfile.Key // by tenant; made when an event first needs it
	queue      *fair.Queue                    // nil if nothing queues
	fleet      *fleetSlots                    // nil if the fleet shares none

	overrides atomic.Pointer[overrideIndex]
	indexing  sync.Mutex
}

// New puts p in force. It watches no file.
func New(p *policy.Policy, c Config) (*Enforcer, error) {
	e := newEnforcer(c)
	if err := e.install(p); err != nil {
		return nil, err
	}
	return e.join(c)
}

// Parse is New for the text of a policy.
func Parse(text []byte, c Config) (*Enforcer, error) {
	p, err := policy.Parse("policy", text)
	if err != nil {
		return nil, err
	}
	return New(p, c)
}

func newEnforcer(c Config) *Enforcer {
	logger := cmp.Or(c.Logger, slog.Default())
	local := memory.New(memory.DefaultMaxKeys)
	e := &Enforcer{
		engine:    count.Engine{Store: cmp.Or[count.Store](c.Shared, local), Clock: c.Clock},
		memory:    local,
		config:    c,
		logger:    logger,
		shadowLog: floodlog.New(logger, "a shadow limit would refuse"),
		termsLog:  floodlog.New(logger, "a caller's attribute cannot be used, so the limit falls back on its own terms"),
		stop:      make(chan struct{}),
	}
	e.region = e.engine.Store.Health().Region
	if c.Checking != nil {
		e.region = c.Checking.Region
	}
	e.observers.Store(new([]Observer))
	return e
}

// DataError says that Config.State cannot be used, and not that the policy is at fault.
type DataError struct{ error }

func (e *DataError) Unwrap() error { return e.error }

// join opens what the fleet shares. It comes after the policy is read, so that a bad file touches nothing.
func (e *Enforcer) join(c Config) (*Enforcer, error) {
	var err error
	e.fleet, err = state.Open(context.Background(), state.Config{
		Backend: c.State, Memory: e.memory, Clock: c.Clock, Logger: e.logger,
	})
	if err != nil {
		e.current.Load().identifier.Close()
		return nil, &DataError{err}
	}
	e.current.Load().identifier.Join(e.fleet)
	e.current.Load().identifier.ReadRecord(e.directory())
	isQuota := func(l *policy.Limit) bool { return l.Own.Rule.Kind == algo.Quota }
	if i := slices.IndexFunc(e.Policy().Limits, isQuota); i >= 0 && !e.fleet.Durable() && !c.Transient {
		e.logger.Warn("quota counts start from zero at each restart; keep them with Redis or a data directory "+
			"(--store or --data)", "limit", e.Policy().Limits[i].Name)
	}
	for _, attach := range c.Attach {
		if err := attach(e); err != nil {
			return nil, errors.Join(err, e.Close())
		}
	}
	return e, nil
}

// install replaces the policy, or changes nothing.
func (e *Enforcer) install(p *policy.Policy) error {
	if places := p.Variables.Unexpanded; len(places) > 0 {
		e.logger.Warn("${...} is read as text; for variables, give the policy version: 2",
			"first", places[0].String(), "values", len(places))
	}
	resolver, resolverErr := clientip.New(p.Identify.Client)
	pricers, schemaErr := loadPricers(p)
	prices, pricesErr := loadPrices(p)
	receivers, receiversErr := e.loadReceivers(p)
	if e.config.Offline {
		p = new(*p)
		p.Identify.Sources = nil
		p.Capacity = nil
		pricers = nil
	}
	var previous *caller.Identifier
	if old := e.current.Load(); old != nil {
		previous = old.identifier
	}
	err := errors.Join(e.checkRecord(p), e.checkRegions(p), resolverErr, schemaErr, pricesErr, receiversErr)
	if err != nil && e.config.Checking == nil { // opening a source may start a fetch
		return p.Variables.Conceal(err)
	}
	identifier, sourcesErr := e.openSources(p, previous)
	if err := errors.Join(err, sourcesErr); err != nil {
		return p.Variables.Conceal(err)
	}
	v := &version{policy: p, resolver: resolver, identifier: identifier, pricers: pricers, receivers: receivers}
	v.prices = prices
	v.directory = e.directory()
	v.firstRows = sync.OnceValue(v.indexRows)
	e.shareCapacity(v)
	e.current.Store(v)
	e.noteReload(nil)
	if previous != nil {
		previous.Close()
	}
	for _, o := range *e.observers.Load() {
		if o.Reloaded != nil {
			o.Reloaded(p)
		}
	}
	return nil
}

// Policy returns the policy that is in force now.
func (e *Enforcer) Policy() *policy.Policy { return e.current.Load().policy }

// Logger returns where the enforcer logs.
func (e *Enforcer) Logger() *slog.Logger { return e.logger }

// Engine returns what keeps the counts.
func (e *Enforcer) Engine() *count.Engine { return &e.engine }

// Memory returns the counts that the enforcer keeps in this process.
func (e *Enforcer) Memory() *memory.Store { return e.memory }

// Health is the store's, with all the keys that this process keeps.
func (e *Enforcer) Health() count.Health {
	health := e.engine.Store.Health()
	if e.engine.Store.Shared() {
		local := e.memory.Health()
		health.Keys += local.Keys
		health.Evicted += local.Evicted
	}
	return health
}

// Now returns the time that limits and overrides go by.
func (e *Enforcer) Now() time.Time { return e.engine.Clock.Now() }

// Fleet returns what the instances share, apart from counts.
func (e *Enforcer) Fleet() *state.Fleet { return e.fleet }

// Close ends all background work, and saves what State keeps. Requests are still judged, by the last policy.
func (e *Enforcer) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil
	}
	e.closed = true
	close(e.stop)
	e.current.Load().identifier.Close()
	e.shadowLog.Flush()
	e.termsLog.Flush()
	for _, o := range *e.observers.Load() {
		if o.Closed != nil {
			o.Closed()
		}
	}
	return e.fleet.Close()
}
