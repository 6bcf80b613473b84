package examples_test

import (
	"net"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/weir/weir/internal/testkit/testenv"
)

func TestFastAPIApp(t *testing.T) {
	t.Parallel()
	python := testenv.Program(t, "weir-python")
	weir, _ := startWeir(t, "weir.yaml")
	addr := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	cmd := command(".", python, "-B", "-m", "uvicorn", "--app-dir", "python", "--port", port, "app:app")
	cmd.Env = append(cmd.Env, "WEIR_URL=http://"+weir, "PYTHONPATH="+filepath.Join(testenv.Root(t), "clients/python/src"))
	start(t, addr, cmd)

	if got := send(t, addr, "GET /", "X-API-Key: demo-pro"); got.body != `"Hello, acme. You are on the pro plan."` {
		t.Errorf("a tenant got %+v", got)
	}
	// A stranger has 10. Each search is charged 5, and then costs 3.
	for _, remaining := range []string{"5", "2"} {
		got := send(t, addr, "GET /search?q=e")
		if got.body != `["sluice","weir"]` || got.header.Get("X-RateLimit-Remaining") != remaining {
			t.Errorf("a search got %+v, want %s remaining", got, remaining)
		}
	}
	wantRefusal(t, send(t, addr, "GET /search"), http.StatusTooManyRequests, "rate_limit_exceeded")
}
