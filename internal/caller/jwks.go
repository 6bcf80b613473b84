package caller

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/textfile"
)

const (
	maxJWKS     = 1 << 20
	jwksMaxAge  = 5 * time.Minute
	jwksTimeout = 10 * time.Second
	jwksPause   = 5 * time.Second // from the end of one fetch to the start of the next
	jwksWait    = 2 * time.Second // from the start of a fetch, how long requests wait for it
)

// jwks holds the signing keys of a file or a URL. A URL is fetched again only when a
// request finds the keys old or wanting. A fetch that fails leaves the keys as they were.
type jwks struct {
	*common
	keys   atomic.Pointer[keySet] // nil until a URL first answers
	server *remote                // nil for a file
	failed atomic.Bool            // whether the last fetch failed

	mu        sync.Mutex
	fetching  context.Context // nil between fetches; done when requests should wait no longer
	notBefore time.Time
}

func openJWKS(location string, c *common) (*jwks, error) {
	j := &jwks{common: c}
	if !isURL(location) {
		return j, j.read(location)
	}
	var err error
	if j.server, err = newRemote(location, jwksTimeout, maxJWKS); err != nil {
		return nil, fmt.Errorf("jwks: %w", err)
	}
	j.server.transport.Proxy = http.ProxyFromEnvironment // safe, since no caller's secret is sent
	if !c.offline {
		j.refresh()
	}
	return j, nil
}

func (j *jwks) read(path string) error {
	document, err := textfile.Read(path, maxJWKS)
	if err != nil {
		return err
	}
	keys, err := parseKeySet([]byte(document))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	j.store(keys, path)
	return nil
}

// store puts keys in force. It reports the unreadable ones once for each version of the document.
func (j *jwks) store(keys *keySet, place string) {
	old := j.keys.Swap(keys)
	if len(keys.unreadable) > 0 && (old == nil || old.digest != keys.digest) {
		j.logger.Warn("some keys of the JWKS cannot be read, so tokens that they sign are not verified",
			"jwks", place, "unreadable", len(keys.unreadable), "usable", len(keys.keys), "error", keys.faults())
	}
}

// current returns the keys at hand, or nil if there are none or they have
// outlived lifetime. It has old ones refreshed meanwhile.
func (j *jwks) current(now time.Time, lifetime time.Duration) *keySet {
	keys := j.keys.Load()
	if j.server == nil || keys == nil || now.Sub(keys.fetched) < jwksMaxAge {
		return keys
	}
	j.refresh()
	if now.Sub(keys.fetched) >= lifetime {
		return nil
	}
	return keys
}

// countIfStale counts a request that was verified by keys which are overdue and could not be fetched again.
func (j *jwks) countIfStale(keys *keySet, now time.Time) {
	if j.failed.Load() && now.Sub(keys.fetched) >= jwksMaxAge {
		j.stats.Stale.Add(1)
	}
}

// await is for a token that the keys at hand do not verify. It waits a little
// for newer ones, and reports false if their server is failing or slow.
func (j *jwks) await(ctx context.Context) (answering bool) {
	if j.server == nil {
		return true
	}
	if ready := j.refresh(); ready != nil {
		select {
		case <-ready:
		case <-ctx.Done():
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.fetching == nil && !j.failed.Load()
}

// refresh starts a fetch if one is due. It returns nil if there is none worth waiting for.
func (j *jwks) refresh() (ready <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.fetching == nil && !j.now().Before(j.notBefore) {
		var release context.CancelFunc
		j.fetching, release = context.WithTimeout(context.Background(), jwksWait)
		go func() {
			defer release()
			err := j.fetch()
			if err == nil {
				j.stats.Fetched.Add(1)
			} else {
				j.stats.FetchFailed.Add(1)
				j.logger.Warn("the JWKS was not fetched; any keys from before are kept for stale_for",
					"host", j.server.url.Host, "error", err.Error())
			}
			j.mu.Lock()
			defer j.mu.Unlock()
			j.fetching = nil
			j.notBefore = j.now().Add(jwksPause)
			j.failed.Store(err != nil)
		}()
	}
	// A failure long ago, with no request since, says nothing of the server now.
	failing := j.failed.Load() && j.now().Sub(j.notBefore) < jwksMaxAge
	if j.fetching == nil || failing {
		return nil
	}
	return j.fetching.Done()
}

func (j *jwks) fetch() error {
	status, document, err := j.server.get(http.Header{})
	if err != nil {
		return err
	}
	if status != http.StatusOK {
		return unexpectedStatus(status)
	}
	keys, err := parseKeySet(document)
	if err != nil {
		return err
	}
	keys.fetched = j.now()
	j.store(keys, j.server.url.Host)
	return nil
}
