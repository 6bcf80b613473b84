package server

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/fastpath"
	"github.com/weir/weir/internal/server/connlimit"
)

func TestChecksThatWereAbandonedInAPauseAreNotDecided(t *testing.T) {
	for _, c := range []struct {
		path    string
		hangsUp bool
		want    string
	}{{"/v1/check", false, "200"}, {"/v1/check", true, "503"}, {"/v1/settle", true, "200"}} {
		decide := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		server := httptest.NewUnstartedServer(skipAbandonedChecks(decide))
		server.Listener = connlimit.New(stallListener{server.Listener, stallTimeout}, 1, slog.New(slog.DiscardHandler))
		server.Config.ConnContext = connlimit.WithConn
		t.Cleanup(server.Close)
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		body := strings.Repeat(" ", 8000) // more than net/http reads with the head
		fmt.Fprintf(conn, "POST %s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s", c.path, len(body), body)
		if c.hangsUp {
			_ = conn.(*net.TCPConn).CloseWrite()
		}
		server.Start()
		got, _ := io.ReadAll(conn)
		_ = conn.Close()
		if !strings.HasPrefix(string(got), "HTTP/1.0 "+c.want) {
			t.Errorf("%+v got %q", c, got)
		}
	}
}

func TestClientThatLeavesDuringItsCheckHoldsNoSlot(t *testing.T) {
	e, err := enforce.Parse([]byte("limits: {slot: {concurrency: 1}}"), enforce.Config{Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	public := listen(t)
	admin := listen(t)
	leaver := dial(t, public.Addr().String())
	var first sync.Once
	e.Observe(enforce.Observer{Decided: func(ctx context.Context, _ *enforce.Admission) {
		first.Do(func() {
			if !fastpath.Took(ctx) {
				t.Error("the check is not on the fast path")
			}
			_ = leaver.Conn.(*net.TCPConn).CloseWrite()
			for !connlimit.ConnFrom(ctx).HungUp() {
				runtime.Gosched()
			}
		})
	}})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = (&Server{Enforcer: e, Log: quiet}).Run(t.Context(), public, admin) })

	const call = "POST /v1/check HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}"
	if status, _ := leaver.say(call); status != http.StatusServiceUnavailable {
		t.Errorf("the client that left got %d", status)
	}
	for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
		if status, _ := exchange(t, public.Addr().String(), call); status != want {
			t.Errorf("got %d, want %d", status, want)
		}
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}
