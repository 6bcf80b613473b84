package helm_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit/dbtest"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

const (
	token  = "the-token-of-the-release"
	bearer = "Authorization: Bearer " + token

	// patientStore keeps a busy machine from passing for an outage of Redis.
	patientStore = "env: [{name: WEIR_STORE_TIMEOUT, value: 10s}]"
)

func newNamespace() namespace {
	return namespace{secrets: map[string]map[string]string{"weir": {"token": token}}}
}

// startAPI starts an API that tells what it was sent, and returns the value that makes it the upstream.
func startAPI(t *testing.T) string {
	t.Helper()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprintf(w, "size=%d key=%s", size, r.Header.Get("Authorization"))
	}))
	t.Cleanup(api.Close)
	return "upstream: " + api.URL
}

func wantStatus(t *testing.T, what string, got answer, want int) {
	t.Helper()
	if got.status != want {
		t.Errorf("%s: got %d %s, want %d", what, got.status, got.body, want)
	}
}

func TestTheProxyLimitsAndGuardsItsAdminPort(t *testing.T) {
	p := startPod(t, render(t, startAPI(t)), newNamespace())
	for _, want := range []int{200, 200, 429} {
		wantStatus(t, "a request", p.get(t, "http", "/"), want)
	}
	wantStatus(t, "the admin API with no token", p.get(t, "admin", "/v1/overrides"), 401)
	wantStatus(t, "the metrics", p.get(t, "admin", "/metrics"), 200)

	underExec := weir(t, "usage", "--subject", "ip=127.0.0.1")
	underExec.Env = append(underExec.Env, p.env...)
	if output, err := underExec.CombinedOutput(); err != nil || !strings.Contains(string(output), "api") {
		t.Errorf("weir usage: %v\n%s", err, output)
	}
}

func TestAStoppedPodIsNotReadyButServes(t *testing.T) {
	p := startPod(t, render(t, startAPI(t), "{stopDelaySeconds: 3600, stopTimeoutSeconds: 60}"), newNamespace())
	p.Signal(syscall.SIGTERM)
	must(t, p.AwaitOutput("delay=1h0m0s"))
	if p.passes(t, p.Readiness) || !p.passes(t, p.Liveness) {
		t.Error("want a pod that is alive and not ready")
	}
	wantStatus(t, "a request on a new connection", p.get(t, "http", "/"), 200)
	if p.spec.Grace != 3670 {
		t.Errorf("the grace period is %d s, want the delay, the timeout and 10 s", p.spec.Grace)
	}
}

func TestAQuotaOutlastsItsPod(t *testing.T) {
	ns := newNamespace()
	ns.claim = t.TempDir()
	policy := fmt.Sprintf(`policy: "limits: {api: {quota: 1/day, timezone: %s}}"`, testenv.NoonZone())
	release := render(t, "{mode: decisions, stopDelaySeconds: 0}", policy)
	for _, want := range []int{200, 429} {
		p := startPod(t, release, ns)
		url := "http://" + p.addrs["http"] + "/v1/check"
		wantStatus(t, "a check with no token", send(t, plainClient, http.MethodPost, url, "{}"), 401)
		wantStatus(t, "a check", send(t, plainClient, http.MethodPost, url, "{}", bearer), want)
		p.Signal(syscall.SIGTERM)
		if code := p.Wait(); code != 0 || !strings.Contains(p.Output(), "timeout=25s") {
			t.Errorf("the pod ended with %d, or had not the chart's timeout", code)
		}
	}
}

func TestReplicasShareOneLimitAndOneRecord(t *testing.T) {
	ns := newNamespace()
	ns.secrets["weir"]["store"] = redistest.Start(t).URL()
	ns.secrets["weir"]["database"] = dbtest.StartPostgres(t).URL()
	release := render(t, startAPI(t), withStore, patientStore, "{replicas: 2, secrets: {database: {name: weir}}}")
	pods := []*pod{startPod(t, release, ns), startPod(t, release, ns)}
	for i, want := range []int{200, 200, 429, 429} {
		wantStatus(t, "a request", pods[i%2].get(t, "http", "/"), want)
	}
	if got := pods[0].get(t, "admin", "/readyz"); !strings.Contains(got.body, `"database":"available"`) {
		t.Errorf("/readyz has %s", got.body)
	}
}

func TestThePolicyTakesVariablesFromSecrets(t *testing.T) {
	const values = `
mode: decisions
env: [{name: COUNT, valueFrom: {secretKeyRef: {name: weir, key: count}}}]
envFrom: [{secretRef: {name: variables}}]
policy: |
  version: 2
  limits:
    api:
      rate: ${COUNT}/${PERIOD}
`
	ns := newNamespace()
	ns.secrets["weir"]["count"] = "7"
	ns.secrets["variables"] = map[string]string{"PERIOD": "h"}
	p := startPod(t, render(t, values), ns)
	got := send(t, plainClient, http.MethodPost, "http://"+p.addrs["http"]+"/v1/check", "{}", bearer)
	if got.header.Get("RateLimit-Policy") != `"api";q=7;w=3600` {
		t.Errorf("got %v", got)
	}
}

func TestEachFileIsReadAgainWhenTheKubeletSwapsIt(t *testing.T) {
	const (
		values = `
secrets: {upstreamKey: {name: provider}, tls: {name: certificate}, files: [files]}
extraArgs: [--token-file=/etc/weir/tokens.txt]
`
		policy = `policy: |
  identify:
    required: true
    trusted_proxies: []
    sources: [{api_key: {header: X-API-Key, file: keys.csv}}]
  limits: {api: {rate: %d/min}}
`
	)
	key := "the-key-of-the-customer-1"
	api := startAPI(t)
	release := render(t, api, values, fmt.Sprintf(policy, 100000))
	ns := newNamespace()
	ns.secrets["provider"] = map[string]string{"upstream-key": "sk-1"}
	ns.secrets["files"] = map[string]string{
		"keys.csv": "key,tenant\n" + key + ",acme\n", "tokens.txt": "support read the-support-token-1\n",
	}
	cert := testenv.NewCertificate(t, "first")
	ns.secrets["certificate"] = map[string]string{"tls.crt": readFile(t, cert.File), "tls.key": readFile(t, cert.KeyFile)}
	p := startPod(t, release, ns)

	secure := func() *tls.Config { return &tls.Config{RootCAs: cert.Roots} }
	call := func() answer {
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: secure(), DisableKeepAlives: true}}
		url := "https://" + p.addrs["http"] + "/v1/chat/completions"
		return send(t, client, http.MethodPost, url, "{}", "X-API-Key: "+key)
	}
	if got := call(); got.body != "size=2 key=Bearer sk-1" {
		t.Fatalf("at first, got %v", got)
	}
	// One file changes at a time, and keeps its length.
	swap := func(what string, inForce func() bool) {
		t.Helper()
		if inForce() {
			t.Fatalf("%s was in force before the swap", what)
		}
		p.syncVolumes(t, release, ns)
		testenv.Eventually(t, what, inForce)
	}

	release = render(t, api, values, fmt.Sprintf(policy, 200000))
	swap("the new policy", func() bool { return call().header.Get("X-RateLimit-Limit") == "200000" })

	key = "the-key-of-the-customer-2"
	ns.secrets["files"]["keys.csv"] = "key,tenant\n" + key + ",acme\n"
	swap("the new key file", func() bool { return call().status == http.StatusOK })

	ns.secrets["provider"]["upstream-key"] = "sk-2"
	swap("the new upstream key", func() bool { return strings.Contains(call().body, "sk-2") })

	ns.secrets["files"]["tokens.txt"] = "support read the-support-token-2\n"
	swap("the new token", func() bool {
		return p.get(t, "admin", "/v1/overrides", "X-Weir-Token: the-support-token-2").status == http.StatusOK
	})

	cert = testenv.NewCertificate(t, "other")
	ns.secrets["certificate"] = map[string]string{"tls.crt": readFile(t, cert.File), "tls.key": readFile(t, cert.KeyFile)}
	swap("the new certificate", func() bool {
		conn, err := tls.Dial("tcp", p.addrs["http"], secure())
		return err == nil && conn.Close() == nil
	})
}
