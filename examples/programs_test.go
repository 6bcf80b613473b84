package examples_test

import (
	"net/http"
	"os/exec"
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

func TestClients(t *testing.T) {
	t.Parallel()
	for program, script := range map[string]string{"node": "node/check.mjs"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			path, dir := testenv.Program(t, program), t.TempDir()
			weir, _ := startWeir(t, "weir.yaml")
			copyExample(t, filepath.Dir(script), dir, weirAddr, weir)
			for _, c := range []struct {
				args []string
				want string
			}{
				{nil, `^allowed: 5 left\n$`},
				{nil, `^allowed: 0 left\n$`},
				{nil, `^refused with 429: The rate limit "api" is used up. Try again in \d+ s.\n$`},
				{[]string{"demo-pro"}, `^allowed: 195 left\n$`},
			} {
				cmd := exec.Command(path, append([]string{filepath.Join(dir, filepath.Base(script))}, c.args...)...)
				cmd.Env = append(cmd.Environ(), "no_proxy=127.0.0.1")
				if got, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(c.want).Match(got) {
					t.Errorf("got %q, %v; want %s", got, err, c.want)
				}
			}
		})
	}
}
