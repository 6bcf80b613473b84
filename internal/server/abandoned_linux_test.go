package server

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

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
