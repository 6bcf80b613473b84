package caller

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/caller/keyfile"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/clientip"
	"github.com/weir/weir/internal/web/request"
)

const (
	maxCalls    = 10_000      // queued or in flight; past it, no unknown credential is asked about
	outageRetry = time.Second // for each credential
)

// lookup finds who holds a credential: in this instance's cache, then in the fleet's, then from the user's service.
type lookup struct {
	*common
	*answers
	config             policy.Lookup
	service            *lookupService
	scope              string        // the same for lookups that would be given the same answers
	lifetime           time.Duration // of a verified answer, while the service fails
	headStart          time.Duration // sharedHeadStart, except in tests
	outages, overspent *floodlog.Logger
}

// answers is what a lookup has learnt. It outlasts a change of settings, since an outage is just when they are changed.
type answers struct {
	// The two are apart so that invented credentials cannot push out real ones.
	verified, unverified *cache[answer]
	budget               *budget

	mu    sync.Mutex // guards calls, and writes to the caches
	calls map[keyfile.Digest]*call
}

// question is a credential to be looked up.
type question struct {
	secret  string
	bearer  bool
	digest  keyfile.Digest
	address string
}

// answer is what is known of a credential.
type answer struct {
	caller *request.Caller // nil if it was rejected, or nothing is known
	at     time.Time       // when the service last answered; zero if it never has
	failed time.Time       // when the latest call failed; zero if it did not
	seen   int64           // the latest of the fleet's drops that the answer is known to have survived
}

// call is the work on one credential, which all the requests that carry it share.
type call struct {
	done    chan struct{}
	answer  answer
	current bool // false if the service failed or was not asked, and answer is what was known before
}

func openLookup(config policy.Lookup, c *common, before []*lookup) (*lookup, error) {
	service, err := openLookupService(config)
	if err != nil {
		return nil, err
	}
	logger := c.logger.With("host", service.url.Host)
	l := &lookup{
		common: c, config: config, service: service,
		scope: scopeOf(config), lifetime: config.Outage.Lifetime(config.Cache), headStart: sharedHeadStart,
		outages:   floodlog.New(logger, "an identity lookup failed; callers verified before are kept for stale_for"),
		overspent: floodlog.New(logger, "too many unknown credentials to look up; the caller is not verified"),
	}
	for _, old := range before {
		if old.scope == l.scope {
			l.answers = old.answers
			return l, nil
		}
	}
	l.answers = &answers{
		verified: newCache[answer](), unverified: newCache[answer](),
		budget: newBudget(c.now), calls: map[keyfile.Digest]*call{},
	}
	return l, nil
}

// scopeOf leaves out secrets, which are rotated, and the paths to them, which differ between machines.
func scopeOf(config policy.Lookup) string {
	parts := []string{config.URL, config.Header}
	for _, header := range config.Headers {
		if header.Text != "" && !header.Secret {
			parts = append(parts, header.Name, header.Text)
		}
	}
	return strings.Join(parts, "\n")
}

func (l *lookup) identify(ctx context.Context, h http.Header, client clientip.Client) (*request.Caller, error) {
	secret, bearer := credential(h, l.config.Header)
	if secret == "" {
		return nil, nil
	}
	digest := digestOf(secret, bearer)
	known := l.cached(digest)
	if known.seen == l.fleet.Drops().Latest() && l.fresh(known) {
		l.stats.LocalHits.Add(1)
		return known.caller, nil
	}
	if !httpguts.ValidHeaderFieldValue(secret) {
		return nil, nil
	}
	return l.await(ctx, &question{secret, bearer, digest, client.Key})
}

func digestOf(secret string, bearer bool) keyfile.Digest {
	digest := keyfile.Hash(secret)
	if bearer {
		digest[len(digest)-1]++ // the service may know the secret in only one of its forms
	}
	return digest
}

// await is identify for a credential with no fresh answer.
func (l *lookup) await(ctx context.Context, q *question) (*request.Caller, error) {
	c, known := l.join(q)
	if l.fresh(known) {
		l.stats.LocalHits.Add(1)
		return known.caller, nil
	}
	// A known caller does not wait for a service that has just failed.
	if c != nil && (known.failed.IsZero() || !l.usable(known)) {
		select {
		case <-c.done:
			if c.current {
				return c.answer.caller, nil
			}
			known = afterDrops(q, c.answer, l.fleet.Drops())
		case <-ctx.Done():
		}
	}
	if !l.usable(known) {
		return nil, ErrUnavailable
	}
	l.stats.Stale.Add(1)
	return known.caller, nil
}

// fresh reports whether a can be given without asking again.
func (l *lookup) fresh(a answer) bool {
	if a.caller == nil {
		return l.now().Before(a.at.Add(l.config.CacheDenied))
	}
	return l.now().Before(a.at.Add(l.config.Cache))
}

// usable reports whether a can stand in while the service fails.
func (l *lookup) usable(a answer) bool {
	return a.caller != nil && l.now().Before(a.at.Add(l.lifetime))
}

func (all *answers) cached(d keyfile.Digest) answer {
	known, ok := all.verified.get(d)
	if !ok {
		known, _ = all.unverified.get(d)
	}
	return known
}

// remember needs mu.
func (all *answers) remember(d keyfile.Digest, a answer) {
	if a.caller != nil {
		all.verified.put(d, a)
		all.unverified.remove(d)
	} else {
		all.unverified.put(d, a)
		all.verified.remove(d)
	}
}

// join returns what is known of a credential, and the call about it, which it starts if one is due.
func (l *lookup) join(q *question) (*call, answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cached := l.cached(q.digest)
	known := afterDrops(q, cached, l.fleet.Drops())
	if known.seen != cached.seen {
		l.remember(q.digest, known)
	}
	c := l.calls[q.digest]
	if c != nil || l.fresh(known) || l.now().Before(known.failed.Add(outageRetry)) {
		return c, known
	}
	if known.caller == nil && len(l.calls) >= maxCalls {
		l.stats.Skipped.Add(1)
		return nil, known
	}
	c = &call{done: make(chan struct{})}
	l.calls[q.digest] = c
	go l.run(q, c, known)
	return c, known
}

// run does a call. It belongs to no one request, so it goes on if they all leave.
func (l *lookup) run(q *question, c *call, known answer) {
	shared := l.readShared(q)
	known = l.newest(q, known, shared, l.headStart)
	if l.fresh(known) {
		l.stats.SharedHits.Add(1)
		l.finish(q, c, known, true)
		return
	}
	latest, answered := l.ask(q, known)
	if answered {
		l.finish(q, c, latest, true)
		l.writeShared(shared, latest)
		return
	}
	if !l.usable(latest) {
		failed := latest.failed
		latest = l.newest(q, latest, shared, sharedLastChance)
		latest.failed = failed
	}
	l.finish(q, c, latest, false)
}

// ask returns the service's answer, or else known. The budget covers only credentials that were never verified.
func (l *lookup) ask(q *question, known answer) (latest answer, answered bool) {
	budgeted := known.caller == nil
	if budgeted && !l.budget.begin(q.address, l.config.QueueWait()) {
		l.stats.Skipped.Add(1)
		l.overspent.Warn(func() []slog.Attr { return []slog.Attr{slog.String("ip", q.address)} })
		return known, false
	}
	seen := l.fleet.Drops().Latest() // first, so that a drop during the call holds for its answer
	caller, err := l.service.ask(q)
	if budgeted {
		l.budget.end(q.address, caller != nil, err)
	}
	switch {
	case err != nil:
		l.stats.Failed.Add(1)
		l.outages.Error(err.Error())
		known.failed = l.now()
		return known, false
	case caller == nil:
		l.stats.Denied.Add(1)
	default:
		l.stats.Verified.Add(1)
	}
	return answer{caller: caller, at: l.now(), seen: seen}, true
}

func (l *lookup) finish(q *question, c *call, a answer, current bool) {
	c.answer = a
	c.current = current
	l.mu.Lock()
	if !a.at.IsZero() || !a.failed.IsZero() {
		l.remember(q.digest, a)
	}
	delete(l.calls, q.digest)
	l.mu.Unlock()
	close(c.done)
}

func (l *lookup) close() {
	l.service.transport.CloseIdleConnections()
	l.outages.Flush()
	l.overspent.Flush()
}
