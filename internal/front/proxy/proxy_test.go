package proxy

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/middleware"
	"github.com/weir/weir/internal/front/proxy/upstream"
	"github.com/weir/weir/internal/testkit/testenv"
)

const (
	get        = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
	halfUpload = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nab"
	badChunk   = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\nnot a chunk\r\n"
)

// rig is a proxy behind a policy, on a clock that stands still.
type rig struct {
	t        *testing.T
	proxy    *Proxy
	enforcer *enforce.Enforcer
	address  string
	left     atomic.Int64 // requests whose context has ended
	ended    atomic.Int64 // requests whose handler has returned
}

func newRig(t *testing.T, policy, upstreams string, adjust func(*transport)) *rig {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	path := filepath.Join(t.TempDir(), "weir.yaml")
	must(t, os.WriteFile(path, []byte(policy), 0o600))
	clock := func() time.Time { return time.Date(2030, 1, 10, 12, 0, 0, 0, time.UTC) }
	e, err := enforce.Load(path, enforce.Config{Logger: quiet, Clock: clock})
	must(t, err)
	t.Cleanup(func() { _ = e.Close() })
	var c upstream.Config
	for text := range strings.FieldsSeq(upstreams) {
		target, err := url.Parse(text)
		must(t, err)
		c.URLs = append(c.URLs, target)
	}
	r := &rig{t: t, enforcer: e, proxy: New(Config{Pools: upstream.New(c, quiet), Timeout: time.Hour}, quiet)}
	r.proxy.transport.abandonedTimeout = time.Hour
	if adjust != nil {
		adjust(r.proxy.transport)
	}
	handler := middleware.Screened(e, r.proxy.Screen, r.proxy)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		defer r.ended.Add(1)
		go func() {
			<-request.Context().Done()
			r.left.Add(1)
		}()
		handler.ServeHTTP(w, request)
	}))
	t.Cleanup(front.Close)
	t.Cleanup(r.proxy.Close)
	r.address = front.Listener.Addr().String()
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startUpstream(t *testing.T, handler http.HandlerFunc) string {
	upstream := httptest.NewServer(handler)
	t.Cleanup(upstream.Close)
	return upstream.URL
}

func (r *rig) send(request string) net.Conn {
	r.t.Helper()
	conn, err := net.Dial("tcp", r.address)
	must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	must(r.t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	_, err = io.WriteString(conn, request)
	must(r.t, err)
	return conn
}

func (r *rig) wantStatus(conn net.Conn, want int) {
	r.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(r.t, err)
	defer response.Body.Close()
	if response.StatusCode != want {
		r.t.Fatalf("status %d, want %d", response.StatusCode, want)
	}
}

func (r *rig) await(what string, counter *atomic.Int64, n int64) {
	r.t.Helper()
	testenv.Eventually(r.t, what, func() bool { return counter.Load() == n })
}

// wantUsed checks the usage of each limit, in the policy's order, once so many requests have ended.
func (r *rig) wantUsed(requests int64, want string) {
	r.t.Helper()
	r.await("the requests to end", &r.ended, requests)
	usage, problem := r.enforcer.Usage(r.t.Context(), enforce.Query{Subject: enforce.Subject{IP: "127.0.0.1"}})
	if problem != nil {
		r.t.Fatal(problem)
	}
	var used []int64
	for _, limit := range usage.Limits {
		used = append(used, limit.Used)
	}
	if got := fmt.Sprint(used); got != want {
		r.t.Errorf("used %s, want %s", got, want)
	}
}
