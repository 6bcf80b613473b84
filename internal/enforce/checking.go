package enforce

import (
	"log/slog"
	"sync"

	"github.com/weir/weir/internal/caller"
	"github.com/weir/weir/internal/policy"
)

// Checking is for a policy that is tried and not served. Its files are read as usual, and no server is asked.
type Checking struct {
	Region string // that the store would have
	// Excuse is given each error about a file or variable that holds secrets. It returns nil to go on without them.
	Excuse func(error) error
}

func (e *Enforcer) excuse(err error) error {
	if e.config.Checking == nil {
		return err
	}
	return e.config.Checking.Excuse(err)
}

// openSources opens the policy's ways to identify a caller.
func (e *Enforcer) openSources(p *policy.Policy, previous *caller.Identifier) (*caller.Identifier, error) {
	if e.config.Checking != nil {
		return caller.Check(p, e.logger, e.excuse)
	}
	return caller.New(p, previous, e.logger)
}

// Afresh returns an enforcer with this one's policy and files, and with nothing counted. It is for an enforcer
// that is Checking, since the two share their identity sources.
func (e *Enforcer) Afresh(c Config) (*Enforcer, error) {
	c.Logger = slog.New(slog.DiscardHandler)
	c.Transient = true
	fresh := newEnforcer(c)
	old := e.current.Load()
	v := &version{
		policy: old.policy, resolver: old.resolver, identifier: old.identifier, pricers: old.pricers, prices: old.prices,
	}
	v.firstRows = sync.OnceValue(v.indexRows)
	fresh.current.Store(v)
	return fresh.join(c)
}
