package examples_test

import (
	"net/http"
	"path/filepath"
	"testing"
)

func TestFullPolicyLintsCleanAndServes(t *testing.T) {
	t.Parallel()
	// The services that the policy names do not exist, so they are a server that knows no caller.
	dir, api := t.TempDir(), startAPI(t)
	copyExample(t, "saas", dir, "https://auth.example.com/jwks.json", "http://"+api+"/forbidden",
		"127.0.0.1:9000/whoami", api+"/forbidden")
	output, err := command(".", filepath.Join(binaries, "weir"), "lint", "saas/weir.yaml").CombinedOutput()
	if err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	addr, _ := startWeir(t, filepath.Join(dir, "weir.yaml"), "--upstream", "http://"+api)

	for key, want := range map[string]string{
		"demo-free": "initech free", "demo-pro": "acme pro",
		"demo-pro-test": "acme pro", "demo-enterprise": "globex enterprise",
	} {
		h := wantAllowed(t, send(t, addr, "GET /projects", "X-API-Key: "+key)).Header
		if got := h.Get("X-Weir-Tenant") + " " + h.Get("X-Weir-Plan"); got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
	for request, want := range map[string]int{
		"GET /rate_limit":  http.StatusOK,
		"GET /rate-limits": http.StatusOK,
		`POST /graphql {"query": "{projects(first: 5) {nodes {name}}}"}`: http.StatusOK,
		`POST /graphql {"query": "{absent}"}`:                            http.StatusBadRequest,
	} {
		if got := send(t, addr, request, "X-API-Key: demo-pro", "Content-Type: application/json"); got.status != want {
			t.Errorf("%s: got %+v, want %d", request, got, want)
		}
	}
	for range 10 {
		wantAllowed(t, send(t, addr, "GET /projects"))
	}
	wantRefusal(t, send(t, addr, "GET /projects"), http.StatusTooManyRequests, "rate_limit_exceeded")
}
