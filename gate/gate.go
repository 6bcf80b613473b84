// Package gate enforces a policy file inside a Go program, as net/http middleware:
//
//	g, err := gate.Load("weir.yaml")
//	defer g.Close()
//	http.ListenAndServe(addr, g.Handler(mux))
//
// The policy says who is calling, which limits apply, and what a refused caller
// is told. It is the same file that the weir command serves. A program that already
// knows its caller gives [WithCaller]. For work that does not come through net/http, use [Gate.Check].
package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/dashboard"
	"github.com/weir/weir/internal/front/middleware"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/web/problem"
)

// Gate is a policy in force. It is safe for concurrent use.
type Gate struct {
	enforcer *enforce.Enforcer
	record   *record.Record // nil in a gate that was given no place for one
	close    func() error
}

// Load puts the policy file at path in force. Its error has a line for each
// fault, with the file, line and column.
//
// Until [Gate.Close], a change to the file or to its key files is in force within
// about a second, and what callers have used carries over. A bad file is logged
// and leaves the old policy in force.
func Load(path string, options ...Option) (*Gate, error) {
	return newGate(options, func(c enforce.Config) (*enforce.Enforcer, error) { return enforce.Load(path, c) })
}

// Parse is [Load] for the text of a policy. Relative paths in it start at the
// working directory, and no file is watched.
func Parse(text []byte, options ...Option) (*Gate, error) {
	return newGate(options, func(c enforce.Config) (*enforce.Enforcer, error) { return enforce.Parse(text, c) })
}

func newGate(options []Option, start func(enforce.Config) (*enforce.Enforcer, error)) (*Gate, error) {
	config, r, err := configure(options)
	if err != nil {
		return nil, err
	}
	e, err := start(config)
	if err != nil {
		_ = r.Close() // nothing was recorded
		return nil, err
	}
	closeBoth := func() error { return errors.Join(e.Close(), r.Close()) }
	return &Gate{enforcer: e, record: r, close: sync.OnceValue(closeBoth)}, nil
}

// Handler returns next behind the policy. A refused request never reaches next.
// An allowed one does, less any dot segments in its path, and holds its slots
// until next returns. Both get the quota headers.
func (g *Gate) Handler(next http.Handler) http.Handler {
	return middleware.ForProgram(g.enforcer, next)
}

// AdminHandler returns the admin API and the dashboard, as the weir command serves them at --admin, so that
// weir override, weir usage and weir reset work on this gate. Their callers must send token, which cannot be empty.
// Tenants, keys and reports need a record: [WithDataDir] with no store, or [WithDatabase] with a store.
//
// With [WithStore], the program is from then on an instance in the dashboard of its fleet, under its host's name.
//
// Call it once, and serve it on a listener of its own, or under a prefix with [http.StripPrefix].
func (g *Gate) AdminHandler(token string) (http.Handler, error) {
	// With none, anybody who can reach the handler could change limits.
	if token == "" {
		return nil, errors.New("gate: AdminHandler needs a token")
	}
	guard, err := problem.NewGuard(token)
	if err != nil {
		return nil, fmt.Errorf("gate: the token of AdminHandler: %w", err)
	}
	return dashboard.New(g.enforcer, g.record, guard, self()), nil
}

// AdminHandlerWithTokens is [Gate.AdminHandler] for tokens with names and scopes, in a file as
// weir serve --token-file takes. The file is read again when it changes, until the gate is closed.
func (g *Gate) AdminHandlerWithTokens(path string) (http.Handler, error) {
	tokens, err := problem.OpenTokenFile(path, g.enforcer.Logger())
	if err != nil {
		return nil, fmt.Errorf("gate: the tokens of AdminHandlerWithTokens: %w", err)
	}
	watching, stop := context.WithCancel(context.Background())
	g.enforcer.Observe(enforce.Observer{Closed: stop})
	go tokens.Watch(watching.Done())
	return dashboard.New(g.enforcer, g.record, problem.Guard{}.WithFile(tokens), self()), nil
}

// Reload reads the policy's files now. After an error the old policy stays in force.
func (g *Gate) Reload() error { return g.enforcer.Reload() }

// Close ends the watching of files and other background work, and saves what [WithDataDir] and [WithDatabase] keep.
func (g *Gate) Close() error { return g.close() }
