package cli

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/testkit/testenv"
)

func startNamed(t *testing.T, name string) string {
	return startAPI(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, name, " ", r.URL.Path, " ", r.Header.Get("Authorization"))
	})
}

func TestRoutesHaveTheirOwnUpstreamsAndNeverTheKey(t *testing.T) {
	routes := func(upstream string) string {
		return roomyPolicy + "routes:\n  all: {match: /, shared_account: true}\n" +
			"  files: {match: /files/, upstream: " + upstream + "}\n"
	}
	e := startEdge(t, routes(startNamed(t, "first")), "--upstream", startNamed(t, "provider"), "--upstream-key", "sk")
	for path, want := range map[string]string{
		"/v1/models":         "provider /v1/models Bearer sk",
		"/files/a":           "first /files/a ",
		"/files/a%2Fb":       "first /files/a/b ",
		"/x/../files/a":      "first /files/a ",
		"/files/../secret":   "provider /secret Bearer sk",
		"/files/..%2Fsecret": "provider /files/../secret Bearer sk",
	} {
		if got := fetchText(nil, "http://"+e.public+path); got != want {
			t.Errorf("%s gave %q, want %q", path, got, want)
		}
	}
	second := startNamed(t, "second")
	writeFile(t, e.policy, routes("["+second+"/base]"))
	testenv.Eventually(t, "the reload", func() bool {
		return fetchText(nil, "http://"+e.public+"/files/a") == "second /base/files/a "
	})
	scrape := fetchText(nil, "http://"+e.admin+"/metrics")
	if strings.Count(scrape, "weir_upstream_healthy{") != 2 || !strings.Contains(scrape, second+`/base"} 1`) {
		t.Errorf("the metrics are not those of the upstreams in force:\n%s", scrape)
	}
	wantRun(t, "explain --policy "+e.policy+" GET /files/a", 0, `upstream +`+second)
	old := e.policy + ".old"
	writeFile(t, old, routes("http://127.0.0.1:1"))
	if _, out, _ := run(t, "diff "+old+" "+e.policy); !strings.Contains(out, "the upstream differs") {
		t.Errorf("diff says %s", out)
	}
}

func TestHealthPathTakesAnUpstreamOutAndBack(t *testing.T) {
	var ready atomic.Bool
	flaky := startAPI(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" && !ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, "flaky")
	})
	e := startEdge(t, roomyPolicy, "--upstream", flaky+" "+startNamed(t, "steady"), "--upstream-health", "/healthz")
	e.awaitLog("an upstream is unhealthy", 1)
	for range 4 {
		if fetchText(nil, "http://"+e.public) == "flaky" {
			t.Fatal("an unhealthy upstream got a request")
		}
	}
	if scrape := fetchText(nil, "http://"+e.admin+"/metrics"); !strings.Contains(scrape,
		`weir_upstream_healthy{upstream="`+flaky+`"} 0`) {
		t.Errorf("the metrics are\n%s", scrape)
	}
	ready.Store(true)
	testenv.Eventually(t, "its return", func() bool { return fetchText(nil, "http://"+e.public) == "flaky" })
}

func TestPathThatLeavesItsRouteDoesNotGetTheKey(t *testing.T) {
	policy := roomyPolicy + "routes: {files: {match: /files/, upstream: " + startNamed(t, "files") + "}, " +
		"named: {match: /named/, shared_account: true}}"
	e := startEdge(t, policy, "--upstream", startNamed(t, "provider"), "--upstream-key", "sk")
	for _, path := range []string{"/files/../v1/batches", "/named/../v1/batches"} {
		if got := fetchText(nil, "http://"+e.public+path); !strings.Contains(got, "not_a_model_call") {
			t.Errorf("%s gave %q", path, got)
		}
	}
	scrape := fetchText(nil, "http://"+e.admin+"/metrics")
	allowed := regexp.MustCompile(`outcome="allowed".*} [1-9]`)
	if !strings.Contains(scrape, `outcome="not_a_model_call"`) || allowed.MatchString(scrape) {
		t.Errorf("the metrics are\n%s", scrape)
	}
}
