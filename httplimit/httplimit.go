// Package httplimit turns a [weir.Limiter] into net/http middleware:
//
//	handler = httplimit.ByIP(lim)(handler)
//
// Every response gets the quota headers. A refused request gets Retry-After and
// an RFC 9457 body, and never reaches the handler. A [weir.Concurrency] slot is
// held until the handler returns, and a [weir.LeakyQueue] makes a request wait
// for its turn. The handler gets the server's own ResponseWriter, so streaming
// and upgrades work as they did.
//
// A caller who hangs up during the wait does not reach the handler. On HTTP/1 that
// shows only at the end of the body, so up to 1 MiB of it is read ahead. A body that
// declares trailers is not, and nor is one under [http.MaxBytesReader]: put that
// inside this middleware.
//
// Middlewares can be stacked. Responses then list each limit, and give the tightest
// where a header has room for one. Each decides on its own, so a request that an
// inner one refuses stays charged to the outer ones.
package httplimit

import (
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/web/bodymem"
	"github.com/weir/weir/internal/web/limitkey"
	"github.com/weir/weir/internal/web/readahead"
	"github.com/weir/weir/internal/web/wire"
)

// ByIP limits each caller's address: "192.0.2.1", or for IPv6 its network, "2001:db8::/64".
//
// Behind a proxy, give [WithTrustedProxies], or all callers share the proxy's limit.
// The first forwarding header that is ignored is logged, through package slog.
//
// It panics if lim is nil or an option is out of range.
func ByIP(lim *weir.Limiter, options ...Option) func(http.Handler) http.Handler {
	return newMiddleware(lim, nil, options).wrap
}

// ByKey limits each key that the function returns, such as the signed-in user's ID.
// A request whose key is empty is limited by its address, apart from all keys.
//
// Return only what has been verified: a caller who can make up keys gets a new
// limit with each.
//
// It panics if lim or key is nil, or an option is out of range.
func ByKey(lim *weir.Limiter, key func(*http.Request) string, options ...Option) func(http.Handler) http.Handler {
	if key == nil {
		panic("httplimit: the key function is nil")
	}
	return newMiddleware(lim, key, options).wrap
}

type middleware struct {
	limiter   *weir.Limiter
	name      string
	takesSlot bool
	limit     *wire.Limit
	format    wire.Format
	refusals  wire.Refusals
	keys      *limitkey.Finder
	key       func(*http.Request) string // nil for ByIP
	cost      func(*http.Request) int64  // nil is 1
}

func newMiddleware(lim *weir.Limiter, key func(*http.Request) string, options []Option) *middleware {
	if lim == nil {
		panic("httplimit: the limiter is nil")
	}
	c := config{format: wire.Format{Families: wire.DefaultFamilies}}
	for _, option := range options {
		option(&c)
	}
	keys, err := limitkey.New("httplimit", c.client, key != nil)
	if err != nil {
		panic("httplimit: " + err.Error())
	}
	d := lim.Describe()
	rule := &algo.Rule{
		Kind: algo.KindNamed(d.Algorithm), Amount: d.Amount, Size: d.Limit,
		Window: d.Window.Microseconds(), Calendar: algo.Calendar{Period: algo.Period(d.Period)},
	}
	return &middleware{
		limiter: lim, name: d.Name, takesSlot: rule.Kind == algo.Concurrency,
		limit: wire.NewLimit(d.Name, rule), format: c.format, keys: keys, key: key, cost: c.cost,
	}
}

func (m *middleware) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serve(w, r, next) })
}

func (m *middleware) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	var key string
	if m.key != nil {
		key = m.key(r)
	}
	key = m.keys.Key(r.Context(), key, r.RemoteAddr, r.Header)
	cost := int64(1)
	if m.cost != nil {
		cost = m.cost(r)
	}
	if cost < 0 {
		writeNegativeCost(w, cost)
		return
	}

	var d weir.Decision
	var err error
	switch {
	case m.takesSlot:
		var permit *weir.Permit
		permit, err = m.limiter.Acquire(r.Context(), key, weir.Cost(cost))
		if err == nil {
			defer permit.Release()
			d = permit.Decision
		}
	case cost == 1: // the limiter's fastest path
		d, err = m.limiter.Allow(r.Context(), key)
	default:
		d, err = m.limiter.Allow(r.Context(), key, weir.Cost(cost))
	}
	if err != nil {
		if r.Context().Err() == nil {
			slog.ErrorContext(r.Context(), "httplimit: refusing a request that could not be decided",
				"limit", m.name, "error", err)
		}
		d = unavailable
	}
	m.tell(w, r, &d)
	switch {
	case !d.Allowed:
	case d.Delay > 0:
		m.serveAfter(d.Delay, w, r, next)
	default:
		next.ServeHTTP(w, r)
	}
}

// unavailable answers a request that was not decided, or whose context ended before its turn.
var unavailable = weir.Decision{Reason: weir.Unavailable, Uncounted: true}

// tell sets the quota headers, and writes the refusal if d is one.
func (m *middleware) tell(w http.ResponseWriter, r *http.Request, d *weir.Decision) {
	standings := []wire.Standing{{Limit: m.limit}}
	result := &standings[0].Result
	result.Verdict = algo.Verdict(d.Reason)
	result.Uncounted = d.Uncounted
	result.Remaining = d.Remaining
	result.RetryAfter = d.RetryAfter.Microseconds()
	result.Reset = d.ResetAfter.Microseconds()
	m.format.Fields(standings, m.limiter.Now()).Set(w.Header())
	if d.Allowed {
		return
	}
	if provider := wire.ProviderOf(r.Header); provider != 0 {
		provider.Write(w, r.Method, wire.Refuse(standings))
		return
	}
	m.refusals.Write(w, r.Method, m.format, &standings[0])
}

// serveAfter waits for the request's turn, and serves it if its caller is still there.
func (m *middleware) serveAfter(delay time.Duration, w http.ResponseWriter, r *http.Request, next http.Handler) {
	// net/http goes by its own body to tell whether the connection can be used again.
	body := r.Body
	defer func() { r.Body = body }()

	if readahead.RevealsHangUp(r) {
		ahead := readahead.Wrap(&r.Body, r.ContentLength, bodymem.Requests.Claim(bodymem.Sender(r)))
		defer ahead.Release()
		ahead.Start(r)
	}
	err := count.Sleep(r.Context(), delay)
	if err != nil || r.Context().Err() != nil {
		m.tell(w, r, &unavailable)
		return
	}
	next.ServeHTTP(w, r)
}

func writeNegativeCost(w http.ResponseWriter, cost int64) {
	detail := fmt.Sprintf("The request's cost is %d, and must not be negative.", cost)
	w.Header().Set("Content-Type", wire.ProblemContentType)
	w.WriteHeader(http.StatusInternalServerError)
	_, _ = w.Write(wire.Format{}.ErrorProblem(http.StatusInternalServerError, "internal_error", detail))
}
