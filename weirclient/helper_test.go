package weirclient_test

import (
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/gate"
)

const api = "http://api.test/"

// network carries requests to a handler in the test's own bubble of time.
type network struct {
	handler http.Handler
	latency time.Duration // each way, give or take a fifth
	stall   time.Duration // the most that a busy machine adds to one trip in fifty

	mu            sync.Mutex
	random        *rand.Rand
	sent, refused int
}

func (n *network) travel() {
	n.mu.Lock()
	if n.random == nil {
		n.random = rand.New(rand.NewPCG(1, 2))
	}
	d := time.Duration(float64(n.latency) * (0.8 + 0.4*n.random.Float64()))
	if n.stall > 0 && n.random.IntN(50) == 0 {
		d += time.Duration(n.random.Int64N(int64(n.stall)))
	}
	n.mu.Unlock()
	time.Sleep(d)
}

func (n *network) RoundTrip(req *http.Request) (*http.Response, error) {
	n.travel()
	in, w := req.Clone(req.Context()), httptest.NewRecorder()
	in.RemoteAddr, in.RequestURI = "192.0.2.1:1000", req.URL.RequestURI()
	if in.Body == nil {
		in.Body = http.NoBody
	}
	w.Header().Set("Date", time.Now().UTC().Format(http.TimeFormat))
	n.handler.ServeHTTP(w, in)
	n.travel()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.sent++; w.Code == http.StatusTooManyRequests {
		n.refused++
	}
	return w.Result(), nil
}

// weirAPI is Weir in front of a handler that takes so long.
func weirAPI(t *testing.T, policy string, work time.Duration) *network {
	t.Helper()
	g, err := gate.Parse([]byte(policy), gate.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.Close() })
	handler := g.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(work) }))
	return &network{handler: handler, latency: 5 * time.Millisecond}
}

// reply is a response, with a header on each line.
type reply struct {
	status        int
	headers, body string
}

// script gives its replies in turn, and then 200s. It notes when each request came, and its body.
type script struct {
	replies []reply

	mu     sync.Mutex
	start  time.Time
	times  []time.Duration
	bodies []string
}

func play(replies ...reply) *script { return &script{replies: replies, start: time.Now()} }

func (s *script) RoundTrip(req *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, body := reply{status: http.StatusOK}, []byte(nil)
	if len(s.times) < len(s.replies) {
		r = s.replies[len(s.times)]
	}
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	s.times, s.bodies = append(s.times, time.Since(s.start)), append(s.bodies, string(body))
	h := http.Header{"Content-Type": {"application/json; charset=utf-8"}}
	for line := range strings.Lines(r.headers) {
		name, value, _ := strings.Cut(line, ":")
		h.Set(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return &http.Response{StatusCode: r.status, Header: h, Body: io.NopCloser(strings.NewReader(r.body))}, nil
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func request(ctx context.Context, method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		panic(err)
	}
	return req
}

func do(rt http.RoundTripper, req *http.Request) (reply, error) {
	resp, err := (&http.Client{Transport: rt}).Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{status: resp.StatusCode, body: string(body)}, err
}

func get(ctx context.Context, rt http.RoundTripper, url string) (reply, error) {
	return do(rt, request(ctx, http.MethodGet, url, nil))
}

func wantStatus(t *testing.T, rt http.RoundTripper, url string, want int) {
	t.Helper()
	if got, err := get(t.Context(), rt, url); got.status != want {
		t.Errorf("got %d, %v; want %d", got.status, err, want)
	}
}

// bubble runs test on a simulated clock, from 1800000000. That of synctest starts too early to look like an epoch time.
func bubble(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Unix(1_800_000_000, 0)))
		test(t)
	})
}
