// Package caller finds out who a request's caller is, from the sources that a policy lists:
// a key file, the record's keys, a JWT, a lookup service, or the headers of a trusted proxy.
//
// [New] opens the sources, and [Identifier.Identify] asks them in turn. A source verifies the caller, does not know
// them, or cannot tell because a server is failing. The last is never taken for the second unless the policy says so.
//
// To add a kind of source, give it a field in policy.IdentitySource, implement source, and add a case to open.
package caller

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/weir/weir/internal/account"
	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/textfile"
	"github.com/weir/weir/internal/web/clientip"
	"github.com/weir/weir/internal/web/request"
	"github.com/weir/weir/internal/xslices"
)

// ErrUnavailable says that a credential could be neither verified nor rejected.
var ErrUnavailable = errors.New("the credential cannot be checked now")

// A source verifies callers in one way. It runs nothing between requests, so Identifiers can share it freely.
type source interface {
	// identify returns nil for a caller that it does not know. Its only error is ErrUnavailable.
	identify(ctx context.Context, h http.Header, client clientip.Client) (*request.Caller, error)
	// close drops idle connections and flushes logs. The source still works afterwards.
	close()
}

// opened is a source, with what it takes to tell whether a reload can keep it.
type opened struct {
	source
	config policy.IdentitySource
	stamps []textfile.Stamp // of its files
}

// common is what all sources use, and what outlasts every reload.
type common struct {
	logger *slog.Logger
	now    count.Clock
	fleet  *state.Identities
	stats  Stats

	directory *account.Directory // nil if there is no record
	offline   bool               // no server is asked; see Check
}

func newCommon(logger *slog.Logger, now count.Clock) *common {
	return &common{logger: logger, now: now, fleet: new(state.Identities)}
}

// Identifier asks a policy's sources in turn. It is safe for concurrent use.
type Identifier struct {
	*common
	sources []opened
	plans   *planCheck
}

// New opens the sources of p. Previous is nil at the start. In a reload, what it has learnt is kept.
func New(p *policy.Policy, previous *Identifier, logger *slog.Logger) (*Identifier, error) {
	return newIdentifier(p, previous, logger, time.Now)
}

func newIdentifier(p *policy.Policy, previous *Identifier, logger *slog.Logger, now count.Clock) (*Identifier, error) {
	i := &Identifier{common: newCommon(logger, now), plans: newPlanCheck(p)}
	var before []opened
	if previous != nil {
		i.common = previous.common
		before = previous.sources
	}
	var errs []error
	for _, wanted := range p.Identify.Sources {
		wanted.Source = policy.Source{} // a source that has only moved in the file is unchanged
		s, found := unchanged(before, wanted)
		if t, ok := s.source.(*tokens); ok && !slices.Equal(t.plans, i.plans.named()) {
			found = false // its cached callers were given plans of the old policy
		}
		if !found {
			var err error
			s = opened{config: wanted, stamps: xslices.Map(filesOf(wanted), textfile.StampOf)}
			s.source, err = i.open(wanted, before)
			errs = append(errs, err)
		}
		i.sources = append(i.sources, s)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if err := i.checkKeyFiles(previous); err != nil {
		return nil, err
	}
	return i, nil
}

func (i *Identifier) open(config policy.IdentitySource, before []opened) (source, error) {
	switch {
	case config.ReadsRecord():
		return &recordKeys{config.APIKey.Header, i.common}, nil
	case config.APIKey != nil:
		return openAPIKeys(*config.APIKey, i.common)
	case config.JWT != nil:
		return openJWT(*config.JWT, i.plans.named(), i.common, sourcesOf[*tokens](before))
	case config.Lookup != nil:
		return openLookup(*config.Lookup, i.common, sourcesOf[*lookup](before))
	default:
		return trustedHeaders(config.Headers.Bindings), nil
	}
}

// unchanged returns the source that opening config now would give, if it is among sources.
func unchanged(sources []opened, config policy.IdentitySource) (opened, bool) {
	for _, s := range sources {
		if reflect.DeepEqual(s.config, config) && !s.filesChanged() {
			return s, true
		}
	}
	return opened{}, false
}

func (s *opened) filesChanged() bool {
	return slices.ContainsFunc(s.stamps, func(stamp textfile.Stamp) bool { return !stamp.Current() })
}

// sourcesOf returns the sources of one kind.
func sourcesOf[S source](sources []opened) (kind []S) {
	for k := range sources {
		if s, ok := sources[k].source.(S); ok {
			kind = append(kind, s)
		}
	}
	return kind
}

// Join shares what lookups answer with a fleet, through all later reloads. Call it before the first request.
func (i *Identifier) Join(fleet *state.Fleet) { i.fleet = fleet.Identities() }

// Identify returns the caller from the first source that verifies one, or nil for an anonymous caller.
// If none does and one could not tell, it returns ErrUnavailable, unless that source has on_failure: anonymous.
func (i *Identifier) Identify(ctx context.Context, h http.Header, client clientip.Client) (*request.Caller, error) {
	var refuse, downgrade bool
	for k := range i.sources {
		s := &i.sources[k]
		caller, err := s.identify(ctx, h, client)
		switch {
		case caller != nil:
			return caller, nil
		case err != nil && s.config.Outage().Anonymous:
			downgrade = true
		case err != nil:
			refuse = true
		}
	}
	caller, err := i.keyInAuthorization(h)
	if caller != nil {
		return caller, nil
	}
	if refuse || err != nil {
		i.stats.Refused.Add(1)
		return nil, ErrUnavailable
	}
	if downgrade {
		i.stats.Downgraded.Add(1)
	}
	return nil, nil
}

// Close lets go of idle connections. Requests in flight, and sources that a later Identifier kept, are unharmed.
func (i *Identifier) Close() {
	for k := range i.sources {
		i.sources[k].close()
	}
}

// Files returns the files that a reload must watch.
func Files(config policy.Identify) (files []string) {
	for _, s := range config.Sources {
		files = append(files, filesOf(s)...)
	}
	return files
}

func filesOf(s policy.IdentitySource) (files []string) {
	switch {
	case s.ReadsKeyFile():
		files = append(files, s.APIKey.File)
	case s.JWT != nil && !isURL(s.JWT.JWKS):
		files = append(files, s.JWT.JWKS)
	case s.Lookup != nil:
		for _, header := range s.Lookup.Headers {
			if header.File != "" {
				files = append(files, header.File)
			}
		}
	}
	return files
}
