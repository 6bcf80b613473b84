package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weir/weir/internal/testkit/testenv"
)

// edge is a running weir serve.
type edge struct {
	t                     *testing.T
	public, admin, policy string
	log                   testenv.Buffer
	stop                  func()
}

const roomyPolicy = "limits: {api: {rate: 1/h, burst: 100000}}\n"

func startEdge(t *testing.T, policy string, args ...string) *edge {
	t.Helper()
	e := &edge{t: t, public: testenv.FreeAddr(t), admin: testenv.FreeAddr(t)}
	e.policy = filepath.Join(t.TempDir(), "weir.yaml")
	writeFile(t, e.policy, policy)
	ctx, stop := context.WithCancel(t.Context())
	e.stop = stop
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	args = append([]string{"serve", "--policy", e.policy, "--listen", e.public, "--admin", e.admin}, args...)
	serving.Go(func() { Run(ctx, args, &e.log, &e.log) })
	e.awaitLog("serving", 1)
	return e
}

func (e *edge) awaitLog(text string, times int) {
	e.t.Helper()
	testenv.Eventually(e.t, "the log to say "+text, func() bool { return strings.Count(e.log.String(), text) >= times })
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fetchText returns the body of a response, or the error.
func fetchText(config *tls.Config, url string) string {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Get(url) //nolint:noctx // the server is the test's own
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func startAPI(t *testing.T, handler http.HandlerFunc) string {
	api := httptest.NewServer(handler)
	t.Cleanup(api.Close)
	return api.URL
}

func tellScheme(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, r.Header.Get("X-Forwarded-Proto"))
}

func TestEveryListenerHasTLSAndWantsAClientCertificate(t *testing.T) {
	own := testenv.NewCertificate(t, "weir")
	client := testenv.NewCertificate(t, "client")
	stranger := testenv.NewCertificate(t, "client")
	envoy := testenv.FreeAddr(t)
	e := startEdge(t, roomyPolicy, "--upstream", startAPI(t, tellScheme), "--grpc", envoy,
		"--tls-cert", own.File, "--tls-key", own.KeyFile, "--tls-client-ca", client.File)
	for _, shown := range []*testenv.Certificate{client, stranger, {}} {
		config := &tls.Config{RootCAs: own.Roots}
		if shown.File != "" {
			config.Certificates = []tls.Certificate{shown.Pair}
		}
		_, err := dialHealth(t, envoy, credentials.NewTLS(config)).Check(t.Context(), &health.HealthCheckRequest{})
		public := fetchText(config, "https://"+e.public) == "https"
		admin := fetchText(config, "https://"+e.admin+"/healthz") == "ok\n"
		if want := shown == client; public != want || admin != want || (err == nil) != want {
			t.Errorf("want %v, and public gave %v, admin %v, and grpc %v", want, public, admin, err)
		}
	}
	list := "override list --admin " + e.admin
	wantRun(t, list+" --admin-ca "+own.File+" --admin-cert "+client.File+" --admin-key "+client.KeyFile, 0, ``)
	revoke := strings.Replace(list, "override list", "keys revoke 0123456789abcdef", 1)
	wantRun(t, revoke+" --admin-ca "+own.File+" --admin-cert "+client.File+" --admin-key "+client.KeyFile, 2,
		`The record has no key`) // which only the instance can have said
	wantRun(t, list+" --admin-ca "+client.File, 2, `is not trusted.*--admin-ca`)
	wantRun(t, list+" --admin-cert "+client.File, 2, `go together`)
}

func TestTLSOnSomeListeners(t *testing.T) {
	own := testenv.NewCertificate(t, "weir")
	files := " --tls-cert " + own.File + " --tls-key " + own.KeyFile
	e := startEdge(t, roomyPolicy, strings.Fields("--tls-listeners public"+files)...)
	if got := fetchText(nil, "http://"+e.admin+"/healthz"); got != "ok\n" {
		t.Errorf("the admin listener gave %q", got)
	}
	for flags, want := range map[string]string{
		"--tls-cert " + own.File:                            `--tls-cert needs --tls-key`,
		"--tls-client-ca " + own.File:                       `--tls-client-ca needs --tls-cert`,
		"--tls-cert " + own.File + " --tls-key " + own.File: `not a certificate and its key`,
		"--tls-listeners all" + files:                       `not one of public, admin, grpc`,
		"--tls-client-ca " + own.KeyFile + files:            `want certificates in PEM`,
		"--upstream-ca " + own.File:                         `--upstream-ca needs --upstream`,
		"--tls-listeners public --tls-client-listeners admin --tls-client-ca " + own.File + files: `admin has no TLS`,
	} {
		wantRun(t, "serve --limit 1/s "+flags, 2, want)
	}
}

func TestCertificateIsReadAgainOnlyWhenThePairIsWhole(t *testing.T) {
	old := testenv.NewCertificate(t, "old")
	next := testenv.NewCertificate(t, "next")
	e := startEdge(t, roomyPolicy, "--tls-cert", old.File, "--tls-key", old.KeyFile)
	cert, err := os.ReadFile(next.File)
	noError(t, err)
	key, err := os.ReadFile(next.KeyFile)
	noError(t, err)
	for _, step := range []struct {
		file, text, logged string
		times              int
		served             *testenv.Certificate
	}{
		{old.File, string(cert) + string(cert[:200]), "stay as they were", 1, old},
		{old.KeyFile, string(key), "stay as they were", 2, old}, // the chain is still cut short
		{old.File, string(cert), "certificate reloaded", 1, next},
	} {
		writeFile(t, step.file, step.text)
		e.awaitLog(step.logged, step.times)
		if got := fetchText(&tls.Config{RootCAs: step.served.Roots}, "https://"+e.admin+"/healthz"); got != "ok\n" {
			t.Fatalf("after %q: %s", step.logged, got)
		}
	}
}

func TestCurlSpeaksHTTP2(t *testing.T) {
	curl := testenv.Program(t, "curl")
	own := testenv.NewCertificate(t, "weir")
	api := startAPI(t, tellScheme)
	const policy = "limits: {api: {rate: 1/h, burst: 1}}"
	secure := startEdge(t, policy, "--upstream", api, "--tls-cert", own.File, "--tls-key", own.KeyFile)
	plain := startEdge(t, policy, "--upstream", api)
	for url, flag := range map[string]string{
		"https://" + secure.public: "--http2", "http://" + plain.public: "--http2-prior-knowledge",
	} {
		scheme, _, _ := strings.Cut(url, ":")
		for _, want := range []string{scheme + " 2 200", " 2 429"} {
			out, err := exec.CommandContext(t.Context(), curl, "-sS", "--noproxy", "*", flag, "--cacert", own.File,
				"-w", " %{http_version} %{http_code}", url).CombinedOutput()
			if err != nil || !strings.HasSuffix(string(out), want) {
				t.Errorf("curl %s gave %s, %v; want %s", flag, out, err, want)
			}
		}
	}
}

func TestWebSocketAndLargeUploadOverTLS(t *testing.T) {
	own := testenv.NewCertificate(t, "weir")
	api := startAPI(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			testenv.EchoWebSocket.ServeHTTP(w, r)
			return
		}
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	})
	// Half of the requests meet the closed port first.
	e := startEdge(t, roomyPolicy, "--upstream", api, "--upstream", "http://"+testenv.FreeAddr(t),
		"--tls-cert", own.File, "--tls-key", own.KeyFile)

	config, err := websocket.NewConfig("wss://"+e.public, "https://"+e.public)
	noError(t, err)
	config.TlsConfig = &tls.Config{RootCAs: own.Roots}
	conn, err := config.DialContext(t.Context())
	noError(t, err)
	defer conn.Close()
	noError(t, websocket.Message.Send(conn, "hello"))
	var echo string
	if err := websocket.Message.Receive(conn, &echo); err != nil || echo != "hello" {
		t.Errorf("the WebSocket sent back %q, %v", echo, err)
	}

	const size = 64 << 20
	upload := strings.NewReader(strings.Repeat("x", size))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own.Roots}, ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "https://"+e.public, upload)
	noError(t, err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	response, err := transport.RoundTrip(r)
	noError(t, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	runtime.ReadMemStats(&after)
	// Holding the body would take all of its size. Under -race, pools drop buffers, which takes up to two thirds.
	allocated := after.TotalAlloc - before.TotalAlloc
	if string(body) != fmt.Sprint(size) || response.ProtoMajor != 2 || allocated >= size {
		t.Errorf("%s bytes arrived by %s, and %d were allocated", body, response.Proto, allocated)
	}
}
