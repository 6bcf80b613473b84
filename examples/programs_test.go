package examples_test

import (
	"net/http"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/weir/weir/internal/testkit/testenv"
)

func TestGoServer(t *testing.T) {
	t.Parallel()
	addr := testenv.FreeAddr(t)
	start(t, addr, command(".", filepath.Join(binaries, "go"), "-listen", addr))
	for key, want := range map[string]struct{ body, policy string }{
		"demo-free":       {"Hello, initech. You are on the free plan.\n", `"api";q=100;`},
		"demo-pro":        {"Hello, acme. You are on the pro plan.\n", `"api";q=1000;`},
		"demo-enterprise": {"Hello, globex. You are on the enterprise plan.\n", `"api";q=10000;`},
	} {
		got := send(t, addr, "GET /", "X-API-Key: "+key)
		if got.body != want.body || !regexp.MustCompile(want.policy).MatchString(got.header.Get("RateLimit-Policy")) {
			t.Errorf("%s got %+v, want %+v", key, got, want)
		}
	}
	for range 2 {
		if got := send(t, addr, "GET /search"); got.body != "Hello, stranger.\n" {
			t.Errorf("an anonymous search got %+v", got)
		}
	}
	wantRefusal(t, send(t, addr, "GET /search"), http.StatusTooManyRequests, "rate_limit_exceeded")
}
