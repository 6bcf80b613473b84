package weirclient

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"
)

// forgetAfter bounds memory, and how long an absurd Retry-After can shut a host.
const forgetAfter = 10 * time.Minute

var credentialHeaders = [...]string{"Authorization", "X-Api-Key", "Api-Key", "Private-Token", "X-Shopify-Access-Token"}

// key is a digest, so that no credential outlives its request.
type key [sha256.Size]byte

func keyOf(req *http.Request, custom func(*http.Request) string) key {
	host := strings.ToLower(req.URL.Host)
	if custom != nil {
		return sha256.Sum256(fmt.Appendf(nil, "%s\n%s", host, custom(req)))
	}
	text := append(make([]byte, 0, 256), host...)
	for _, name := range credentialHeaders {
		text = append(append(text, '\n'), req.Header.Get(name)...)
	}
	return sha256.Sum256(text)
}

// pacers holds a pacer for each key in recent use.
type pacers struct {
	mu    sync.Mutex
	byKey map[key]*pacer
	swept time.Time
}

func (all *pacers) join(k key, budget int) *pacer {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey == nil {
		all.byKey = map[key]*pacer{}
	}
	if now := time.Now(); now.Sub(all.swept) >= time.Minute {
		all.swept = now
		maps.DeleteFunc(all.byKey, func(_ key, p *pacer) bool { return p.users == 0 && p.idle(now) })
	}
	p := all.byKey[k]
	if p == nil {
		p = newPacer(budget)
		all.byKey[k] = p
	}
	p.users++
	return p
}

func (all *pacers) leave(p *pacer) {
	all.mu.Lock()
	defer all.mu.Unlock()
	p.users--
}
