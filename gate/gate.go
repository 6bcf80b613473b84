// Package gate enforces a policy file inside a Go program:
//
//	g, err := gate.Load("policy.yaml")
//	http.ListenAndServe(addr, g.Handler(mux))
package gate

import (
	"log/slog"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/clientip"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/seal"
	"github.com/weir/weir/internal/store/memory"
	"github.com/weir/weir/internal/wire"
)

// Gate is a policy in force. It is safe for concurrent use.
type Gate struct {
	engine   engine.Engine
	logger   *slog.Logger
	policy   *policy.Policy
	limits   []*wire.Limit
	resolver *clientip.Resolver
}

// Option configures [Load] and [Parse].
type Option func(*Gate)

// WithStore keeps the counts in s, and not in memory.
func WithStore(s weir.Store) Option { return func(g *Gate) { g.engine.Shared = seal.Open(s) } }

// WithLogger sets where warnings go. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(g *Gate) { g.logger = logger } }

// Load puts the policy file at path in force.
func Load(path string, options ...Option) (*Gate, error) {
	p, err := policy.Load(path)
	if err != nil {
		return nil, err
	}
	return newGate(p, options)
}

// Parse is [Load] for the text of a policy.
func Parse(text []byte, options ...Option) (*Gate, error) {
	p, err := policy.Parse("policy", text)
	if err != nil {
		return nil, err
	}
	return newGate(p, options)
}

func newGate(p *policy.Policy, options []Option) (*Gate, error) {
	resolver, err := clientip.New(clientip.Config{})
	if err != nil {
		return nil, err
	}
	g := &Gate{logger: slog.Default(), policy: p, resolver: resolver}
	g.engine.Memory = memory.New(memory.DefaultMaxKeys)
	for _, option := range options {
		option(g)
	}
	for _, limit := range p.Limits {
		g.limits = append(g.limits, wire.NewLimit(limit.Name, limit.Rule))
	}
	return g, nil
}

// Close ends the gate's use. It does not close the store.
func (g *Gate) Close() error { return nil }
