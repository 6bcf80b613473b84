// Package proxy forwards requests to upstreams, and changes as little as it can.
//
// A [Proxy] stands behind the middleware, whose judgement it takes from each request's
// context to tell the upstream who is calling. When a request gets no response, it tells
// the middleware how far the request went, which decides what is refunded.
package proxy

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/front/answer"
	"github.com/weir/weir/internal/front/fastpath"
	"github.com/weir/weir/internal/front/middleware"
	"github.com/weir/weir/internal/front/proxy/upstream"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

const bufferSize = 32 << 10

// Config describes the upstreams.
type Config struct {
	Pools          *upstream.Pools
	Timeout        time.Duration // to begin each answer
	MaxConnections int           // to each upstream; 0 is any number
	Key            *Key          // sent to the default pool in place of the callers' own, or nil
}

// Proxy passes requests to their upstreams. It is safe for concurrent use.
type Proxy struct {
	reverse   httputil.ReverseProxy
	transport *transport
	pools     *upstream.Pools
	key       *Key
	failures  *floodlog.Logger
	closing   sync.Once
}

// New returns a proxy. It does not run the pools' health checks.
func New(c Config, logger *slog.Logger) *Proxy {
	p := &Proxy{failures: floodlog.New(logger, "upstream failed"), transport: newTransport(c), pools: c.Pools, key: c.Key}
	p.reverse = httputil.ReverseProxy{
		Rewrite:      p.rewrite,
		Transport:    p.transport,
		BufferPool:   &bufferPool{sync.Pool{New: func() any { return new([bufferSize]byte) }}},
		ErrorHandler: p.fail,
		ErrorLog:     p.failures.AsErrorLog(),
	}
	return p
}

// lendsKey reports whether the pool is the provider's. A route's own upstreams never get the key.
func (p *Proxy) lendsKey(pool *upstream.Pool) bool { return p.key != nil && pool == p.pools.Default }

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	trip := tripOf(r.In)
	r.SetURL(trip.host.URL)
	judgement := enforce.JudgementFrom(r.In.Context())
	toProvider := p.lendsKey(trip.pool) || judgement.Policy.MetersLLM && judgement.Provider() != 0
	if !toProvider { // a provider answers only to its own name
		r.Out.Host = r.In.Host
	}
	// ReverseProxy drops the parameters that it cannot parse, such as those after a semicolon.
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	// When the upstream ends a call first, closing the body must end the wait for the caller's next message.
	// ReverseProxy's own wrapper does not pass that on.
	if trip.grpc && r.Out.Body != nil {
		r.Out.Body = &trip.body
	}
	// After an upgrade to HTTP/2, the connection would carry requests that Weir never sees.
	if strings.Contains(strings.ToLower(r.Out.Header.Get("Upgrade")), "h2c") {
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
	}
	// This comes after the headers named in Connection are removed, so a caller cannot drop these.
	if p.lendsKey(trip.pool) { // the upstream is a third party, and is not told who calls
		request.SetIdentityHeaders(r.Out.Header, nil, "")
		p.key.lend(r.Out, judgement)
		return
	}
	setForwardingHeaders(r, judgement)
	removeUntrustedHeaders(r.Out.Header, judgement)
	request.SetIdentityHeaders(r.Out.Header, judgement.Caller, judgement.Plan)
	if trace := judgement.Trace; trace != nil && trace.Inject != nil {
		trace.Inject(r.Out.Header)
	}
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	j := enforce.JudgementFrom(r.Context())
	pool := p.pools.For(j)
	if j.Lent != nil {
		unsignBody(j.Lent)
	}
	w.Header()["Content-Type"] = nil // or net/http guesses one where the upstream sent none
	trip := newTrip(r, pool)
	defer trip.end()
	if pool.InClearText() && !trip.grpc && fastpath.Took(r.Context()) {
		p.relay(w, trip)
		return
	}
	p.reverse.ServeHTTP(w, &trip.request)
	if trip.grpc {
		reportGRPCStatus(w)
	}
}

// Close ends the idle connections, and the requests whose callers have left.
func (p *Proxy) Close() {
	p.closing.Do(func() { close(p.transport.closed) })
	p.transport.closeIdle()
	p.failures.Flush()
}

var (
	errTimeout     = problem.New(http.StatusGatewayTimeout, "upstream_timeout", "The API did not answer in time.")
	errUnavailable = problem.New(http.StatusBadGateway, "upstream_unavailable",
		"The API is unreachable, or gave no valid answer.")
)

// fail answers a request that got no response. The cause goes to the log alone, since it names inner addresses.
func (p *Proxy) fail(w http.ResponseWriter, r *http.Request, err error) {
	trip := tripOf(r)
	j := enforce.JudgementFrom(r.Context())
	incomplete := trip.Err() != nil || trip.body.broken.Load()
	switch {
	case trip.conn == nil:
		middleware.Report(w, middleware.Unreached)
	case incomplete:
		middleware.Report(w, middleware.Incomplete)
	default:
		middleware.Report(w, middleware.Unanswered)
	}
	if trip.body.broken.Load() {
		err = trip.body.cause // writing a request hides it
	}
	if fault, ok := errors.AsType[*problem.Error](err); ok { // a limit found fault with the body on its way
		answer.WriteError(w, j, fault)
		return
	}
	if incomplete {
		answer.WriteProblem(w, j, problem.Incomplete())
		return
	}
	p.failures.Error(err.Error())
	if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		answer.WriteProblem(w, j, errTimeout)
		return
	}
	answer.WriteProblem(w, j, errUnavailable)
}

// bufferPool keeps pointers to arrays, which go in and out of a sync.Pool with no allocation.
type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte       { return b.pool.Get().(*[bufferSize]byte)[:] }
func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
