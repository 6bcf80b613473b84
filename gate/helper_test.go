package gate_test

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/gateconfig"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/redisstore"
)

const (
	// byHeaders starts a policy that takes the test's word for who is calling.
	byHeaders = `
identify:
  trusted_proxies: [127.0.0.1]
  sources: [{headers: {tenant: Tenant, user: User, plan: Plan, attr.mode: Mode, attr.day: Day}}]
`
	// byKey starts a policy that knows the callers in keys.
	byKey = "identify: {sources: [{api_key: {header: X-API-Key, file: keys.csv}}]}\n"
	keys  = "key,tenant,user,plan\nsecret-of-ann,acme,ann,free\nsecret-of-bob,acme,bob,free\nsecret-of-eve,umbra,eve,free"

	ann, bob, eve = "X-API-Key: secret-of-ann", "X-API-Key: secret-of-bob", "X-API-Key: secret-of-eve"
)

var noon = time.Date(2030, time.January, 10, 12, 0, 0, 0, time.UTC)

// An api is a gate in front of a handler, on a loopback port, with a clock that stands still.
type api struct {
	*gate.Gate
	enforcer *enforce.Enforcer
	t        *testing.T
	path     string // of the policy
	log      testenv.Buffer
	now      atomic.Int64
	server   *httptest.Server
}

// echo answers with the status that a Status header asks for, and the path and body that it got.
func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	status := http.StatusOK
	_, _ = fmt.Sscan(r.Header.Get("Status"), &status)
	w.WriteHeader(status)
	fmt.Fprint(w, r.RequestURI, string(body))
}

func start(t *testing.T, policy string, options ...gate.Option) *api {
	t.Helper()
	return startBefore(t, http.HandlerFunc(echo), policy, options...)
}

func startBefore(t *testing.T, next http.Handler, policy string, options ...gate.Option) *api {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "keys.csv"), keys)
	write(t, filepath.Join(dir, "weir.yaml"), policy)
	return load(t, next, filepath.Join(dir, "weir.yaml"), options...)
}

func load(t *testing.T, next http.Handler, path string, options ...gate.Option) *api {
	t.Helper()
	a := &api{t: t, path: path}
	a.setClock(noon)
	clock := gate.WithClock(func() time.Time { return time.Unix(0, a.now.Load()) })
	options = append(append([]gate.Option{clock}, options...), func(c *gateconfig.Config) {
		c.Attach = append(c.Attach, func(e *enforce.Enforcer) error { a.enforcer = e; return nil })
	})
	var err error
	if a.Gate, err = gate.Load(path, append(options, gate.WithLogger(logTo(&a.log)))...); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { a.Close() })
	a.server = serve(t, a.Handler(next))
	return a
}

func logTo(w io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.Start()
	server.Client().Transport.(*http.Transport).ExpectContinueTimeout = testenv.Patience
	t.Cleanup(server.Close)
	return server
}

// proxyTo returns a reverse proxy to a server that runs upstream.
func proxyTo(t *testing.T, upstream http.HandlerFunc) http.Handler {
	server := serve(t, upstream)
	target := &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: server.Client().Transport,
		ErrorLog:  server.Config.ErrorLog,
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func withRedis(t *testing.T, server *redistest.Server, options ...redisstore.Option) gate.Option {
	t.Helper()
	defaults := []redisstore.Option{redisstore.WithTimeout(testenv.Patience), redisstore.WithLogger(logTo(io.Discard))}
	store, err := redisstore.Open(t.Context(), server.URL(), append(defaults, options...)...)
	must(t, err)
	t.Cleanup(func() { store.Close() })
	return gate.WithStore(store)
}

func onBothStores(t *testing.T, test func(t *testing.T, store ...gate.Option)) {
	t.Run("memory", func(t *testing.T) { test(t) })
	t.Run("redis", func(t *testing.T) { test(t, withRedis(t, redistest.Start(t))) })
}

func (a *api) setClock(now time.Time)  { a.now.Store(now.UnixNano()) }
func (a *api) advance(d time.Duration) { a.now.Add(int64(d)) }

// request builds a request from "METHOD TARGET[ BODY]" and lines such as "Tenant: acme".
func (a *api) request(line string, headers ...string) *http.Request {
	method, rest, _ := strings.Cut(line, " ")
	target, body, _ := strings.Cut(rest, " ")
	r, err := http.NewRequestWithContext(a.t.Context(), method, a.server.URL+target, strings.NewReader(body))
	must(a.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	r.Host = cmp.Or(r.Header.Get("Host"), r.Host)
	return r
}

type reply struct {
	t      *testing.T
	status int // 0 if there was no reply, and then body says why
	header http.Header
	body   string
}

func (a *api) send(r *http.Request) reply {
	response, err := a.server.Client().Do(r)
	if err != nil {
		return reply{t: a.t, body: err.Error()}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return reply{a.t, response.StatusCode, response.Header, string(body)}
}

// want sends a request, and fails the test if the reply has another status.
func (a *api) want(status int, line string, headers ...string) reply {
	a.t.Helper()
	got := a.send(a.request(line, headers...))
	if got.status != status {
		a.t.Fatalf("%.100s %q: got %d, want %d\n%s", line, headers, got.status, status, got.body)
	}
	return got
}

// allows checks that a request passes exactly n more times, and returns the refusal that follows.
func (a *api) allows(n int, line string, headers ...string) reply {
	a.t.Helper()
	for range n {
		a.want(http.StatusOK, line, headers...)
	}
	return a.want(http.StatusTooManyRequests, line, headers...)
}

// has checks headers, given as "Name: value". Repeats are joined by " | ", and an absent header is "Name: ".
func (r reply) has(headers ...string) reply {
	r.t.Helper()
	for _, header := range headers {
		name, want, _ := strings.Cut(header, ": ")
		if got := strings.Join(r.header.Values(name), " | "); got != want {
			r.t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	return r
}

func (r reply) by(limit string) reply {
	r.t.Helper()
	return r.has("X-RateLimit-Resource: " + limit)
}

func (r reply) says(text string) reply {
	r.t.Helper()
	if !strings.Contains(r.body, text) {
		r.t.Errorf("the body is %q, without %q", r.body, text)
	}
	return r
}
