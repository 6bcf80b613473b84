//go:build unix

package main

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/weir/weir/internal/testkit/testenv"
)

const (
	traceID   = "0af7651916cd43dd8448eb211c80319c"
	tracedKey = "key-of-acme-0123456789abcdef"
)

// parent returns the traceparent of a sampled span whose id is the number n.
func parent(n int) string { return fmt.Sprintf("00-%s-%016x-01", traceID, n) }

func sendingTo(endpoint string, variables ...string) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) {
		cmd.Env = slices.Concat(cmd.Env, variables, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint})
	}
}

func (i instance) stopCleanly(t *testing.T) {
	t.Helper()
	i.Signal(syscall.SIGTERM)
	if code := i.Wait(); code != 0 {
		t.Fatalf("exit code %d after\n%s", code, i.Output())
	}
}

// policyWithKey gives each caller three requests.
func policyWithKey(t *testing.T) string {
	t.Helper()
	path := writePolicy(t, "identify: {sources: [{api_key: {header: Authorization, file: keys.csv}}]}\n"+
		"plans: {pro: {}}\nlimits: {api: {rate: 3/day, burst: 3}}")
	keys := "key,tenant,plan\n" + tracedKey + ",acme,pro\n"
	must(t, os.WriteFile(filepath.Join(filepath.Dir(path), "keys.csv"), []byte(keys), 0o600))
	return path
}

func echoTrace(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, r.Header.Get("Traceparent")+"|"+r.Header.Get("Tracestate")+"|"+r.Header.Get("Baggage"))
}

func TestProxySendsSpansAndMetricsAndCarriesTheTrace(t *testing.T) {
	for protocol, contentType := range map[string]string{
		"http/protobuf": "application/x-protobuf", "grpc": "application/grpc",
	} {
		c := startCollector(t)
		weir := serveWith(t, sendingTo(c.url, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_SERVICE_NAME=edge",
			"OTEL_RESOURCE_ATTRIBUTES=region=eu", "OTEL_EXPORTER_OTLP_HEADERS=x-team=a%20b"),
			"--upstream", startUpstream(t, echoTrace), "--policy", policyWithKey(t))
		ask := func(traceParent, connection string) string {
			return send(t, http.MethodGet, weir.url+"/reset/s3cret?q=s3cret", "", http.Header{
				"Authorization": {"Bearer " + tracedKey}, "Traceparent": {traceParent}, "Tracestate": {"a=b"},
				"Baggage": {"b=2, a=1"}, "Connection": {connection}, "Upgrade": strings.Fields(connection),
			}).body
		}
		// The fast path hands a request for an upgrade over to net/http.
		seen := []string{ask(parent(1), ""), ask(parent(2), "upgrade"), ask("unreadable", "")}
		ask(parent(4), "")
		scrape := get(t, weir.admin+"/metrics").body
		weir.stopCleanly(t)

		if len(c.spans) != 4 {
			t.Fatalf("%s: %d spans after\n%s", protocol, len(c.spans), weir.Output())
		}
		for i, state := range []string{"a=b", "a=b", ""} {
			want := fmt.Sprintf(`^00-%x-%x-0[13]\|%s\|b=2, a=1$`, c.spans[i].GetTraceId(), c.spans[i].GetSpanId(), state)
			if !regexp.MustCompile(want).MatchString(seen[i]) {
				t.Errorf("the upstream saw %s, want %s", seen[i], want)
			}
		}
		wantParents(t, c, 1, 2, 0, 4)
		refused := textOf(c.spans[3].GetAttributes())
		if refused["weir.outcome"] != "rate_limit_exceeded" || refused["weir.refused_by"] != "api" ||
			refused["weir.tenant"] != "acme" || refused["weir.plan"] != "pro" || refused["weir.request_id"] == "" {
			t.Errorf("the refusal has %v", refused)
		}
		if all := fmt.Sprint(c.spans); strings.Contains(all, "s3cret") || strings.Contains(all, tracedKey) {
			t.Errorf("a secret is in %s", all)
		}
		if c.resource["service.name"] != "edge" || c.resource["region"] != "eu" || c.resource["service.instance.id"] == "" ||
			c.header.Get("X-Team") != "a b" || c.header.Get("Content-Type") != contentType {
			t.Errorf("resource %v, header %v", c.resource, c.header)
		}
		families := regexp.MustCompile(`# TYPE (\S+)`).FindAllStringSubmatch(scrape, -1)
		for _, family := range families {
			if c.metrics[family[1]] == nil {
				t.Errorf("%s was not sent", family[1])
			}
		}
		allowed := c.metrics["weir_requests_total"].GetSum().GetDataPoints()[0]
		if len(c.metrics) != len(families) || allowed.GetAsDouble() != 3 {
			t.Errorf("%d metrics for %d in a scrape, with %v", len(c.metrics), len(families), allowed)
		}
	}
}

// wantParents takes 0 for a span that began its trace.
func wantParents(t *testing.T, c *collector, parents ...int) {
	t.Helper()
	var got, want []string
	for _, span := range c.spans {
		if len(span.GetParentSpanId()) == 0 {
			got = append(got, parent(0))
		} else {
			got = append(got, "00-"+hex.EncodeToString(span.GetTraceId())+"-"+hex.EncodeToString(span.GetParentSpanId())+"-01")
		}
	}
	for _, n := range parents {
		want = append(want, parent(n))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the parents are %v, want %v", got, want)
	}
}

func TestTraceHeadersPassUntouchedWithNoSpan(t *testing.T) {
	for _, variable := range []string{"OTEL_SDK_DISABLED=true", "OTEL_TRACES_SAMPLER=always_off"} {
		c := startCollector(t)
		weir := serveWith(t, sendingTo(c.url, variable), "--upstream", startUpstream(t, echoTrace), "--limit", "9/day")
		seen := send(t, http.MethodGet, weir.url, "", http.Header{"Traceparent": {parent(1)}, "Tracestate": {"odd"}}).body
		weir.stopCleanly(t)
		if seen != parent(1)+"|odd|" || len(c.spans) > 0 {
			t.Errorf("%s: the upstream saw %s, and there are %d spans", variable, seen, len(c.spans))
		}
	}
}

// askEnvoyService sends a descriptor with one entry.
func askEnvoyService(t *testing.T, address, traceParent, key, value string) {
	t.Helper()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	must(t, err)
	defer conn.Close()
	entries := []*ratelimit.RateLimitDescriptor_Entry{{Key: key, Value: value}}
	_, err = rls.NewRateLimitServiceClient(conn).ShouldRateLimit(
		metadata.AppendToOutgoingContext(t.Context(), "traceparent", traceParent),
		&rls.RateLimitRequest{Domain: "d", Descriptors: []*ratelimit.RateLimitDescriptor{{Entries: entries}}})
	must(t, err)
}

func TestDecisionServicesPreferTheTraceOfTheCall(t *testing.T) {
	c := startCollector(t)
	address := testenv.FreeAddr(t)
	weir := serveWith(t, sendingTo(c.url), "--limit", "9/day", "--grpc", address, "--access-log", "-")
	await(t, weir.Process, "msg=serving")
	described := `{"headers": {"traceparent": "` + parent(2) + `"}}`
	for _, own := range []string{parent(1), ""} {
		header := http.Header{"Content-Type": {"application/json"}, "Traceparent": {own}}
		send(t, http.MethodPost, weir.url+"/v1/check", described, header)
	}
	send(t, http.MethodGet, weir.url+"/v1/auth", "", http.Header{
		"X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {"/"}, "X-Forwarded-Host": {"api"},
		"X-Forwarded-For": {"192.0.2.1"}, "Traceparent": {parent(3)},
	})
	askEnvoyService(t, address, parent(4), "header.traceparent", parent(5))
	askEnvoyService(t, address, "", "header.traceparent", parent(5))
	weir.stopCleanly(t)
	wantParents(t, c, 1, 2, 3, 4, 5)
	if lines := strings.Count(weir.Output(), `"trace_id":"`+traceID); lines != 5 {
		t.Errorf("%d lines of the access log in\n%s", lines, weir.Output())
	}
}

func TestEnvoyConfigHasSpans(t *testing.T) {
	c := startCollector(t)
	address := testenv.FreeAddr(t)
	file := writePolicy(t, "domain: d\ndescriptors: [{key: user, rate_limit: {unit: day, requests_per_unit: 0}}]")
	weir := serveWith(t, sendingTo(c.url), "--envoy-config", filepath.Dir(file), "--grpc", address)
	await(t, weir.Process, "msg=serving")
	askEnvoyService(t, address, parent(1), "user", "s3cret")
	weir.stopCleanly(t)
	wantParents(t, c, 1)
	if got := textOf(c.spans[0].GetAttributes()); got["weir.refused_by"] != "d.user" || got["weir.outcome"] == "allowed" {
		t.Errorf("got %v", got)
	}
}

func TestFailingCollectorHoldsUpNoRequestAndNoStop(t *testing.T) {
	exports := make(chan struct{}, 1000)
	// It refuses the first exports, and never answers the rest.
	collector := startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		exports <- struct{}{}
		if len(exports) > 5 {
			<-r.Context().Done()
		}
		w.WriteHeader(http.StatusBadRequest)
	})
	weir := serveWith(t, sendingTo(collector, "OTEL_BSP_MAX_QUEUE_SIZE=1", "OTEL_BSP_EXPORT_TIMEOUT=0",
		"OTEL_EXPORTER_OTLP_TIMEOUT=600000"), "--upstream", startUpstream(t, hello), "--limit", "1000000/day")
	for past := 0; past < 20; {
		if got := get(t, weir.url); got.body != "hello" || weir.Exited() {
			t.Fatalf("got %+v", got)
		}
		if len(exports) > 5 {
			past++
		}
	}
	weir.stopCleanly(t)
	log := weir.Output()
	if strings.Count(log, `"telemetry was not sent`) != 1 || !strings.Contains(log, "last telemetry") {
		t.Errorf("the log is\n%s", log)
	}
}

func TestUnsupportedTelemetryIsNamedOnceAndIgnored(t *testing.T) {
	unsupported := []string{
		"OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "OTEL_TRACES_EXPORTER=console", "OTEL_LOGS_EXPORTER=otlp",
		"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=delta", "OTEL_TRACES_SAMPLER=xray",
		"OTEL_RESOURCE_ATTRIBUTES=s3cret", "OTEL_BSP_MAX_QUEUE_SIZE=-1", "OTEL_EXPORTER_OTLP_TIMEOUT=10s",
	}
	c := startCollector(t)
	weir := serveWith(t, sendingTo(c.url, unsupported...), "--upstream", startUpstream(t, hello), "--limit", "1/day")
	send(t, http.MethodGet, weir.url, "", http.Header{"Traceparent": {parent(1)}})
	weir.stopCleanly(t)
	wantParents(t, c, 1)
	log := weir.Output()
	for _, variable := range unsupported {
		name, _, _ := strings.Cut(variable, "=")
		if strings.Count(log, name) != 1 {
			t.Errorf("%s is not named once in\n%s", name, log)
		}
	}
	if strings.Contains(log, "s3cret") || strings.Contains(log, "was not sent") {
		t.Errorf("the log is\n%s", log)
	}
}

func TestAccessLogRotatesAndIsReadByReplayAndTune(t *testing.T) {
	policy := policyWithKey(t)
	log := filepath.Join(t.TempDir(), "access.log")
	weir := serve(t, "--upstream", startUpstream(t, hello), "--policy", policy, "--access-log", log)
	linesIn := func(path string) int {
		text, _ := os.ReadFile(path)
		if strings.Contains(string(text), tracedKey) {
			t.Fatalf("the key is in %s", text)
		}
		return strings.Count(string(text), "\n")
	}
	for range 5 {
		send(t, http.MethodGet, weir.url+"/?key="+tracedKey, "", http.Header{"Authorization": {"Bearer " + tracedKey}})
	}
	testenv.Eventually(t, "five lines", func() bool { return linesIn(log) == 5 })
	must(t, os.Rename(log, log+".1"))
	weir.Signal(syscall.SIGHUP)
	await(t, weir.Process, "opened again")
	get(t, weir.url)
	weir.stopCleanly(t)
	if linesIn(log) != 1 || linesIn(log+".1") != 5 {
		t.Fatalf("%d lines in the new file, and %d in the old", linesIn(log), linesIn(log+".1"))
	}

	for _, c := range []struct{ args, want []string }{
		{[]string{"replay", "--policy", policy, "--json"}, []string{`"requests": 6`, `"refused": 2`, `"tenant=acme"`}},
		{[]string{"tune", "--json"}, []string{`"requests": 6`, `"pro"`}},
	} {
		out, err := command(t, append(c.args, log, log+".1")...).CombinedOutput()
		for _, want := range c.want {
			if err != nil || !strings.Contains(string(out), want) {
				t.Errorf("%s: %v, and no %s in\n%s", c.args[0], err, want, out)
			}
		}
	}
}

func TestStalledOrClosedAccessLogNeverStopsServing(t *testing.T) {
	reader, closed, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	defer closed.Close()
	for _, log := range []string{fullPipe(t), "-"} {
		weir := serveWith(t, func(cmd *exec.Cmd) { cmd.Stdout = closed },
			"--upstream", startUpstream(t, hello), "--limit", "1000000/day", "--access-log", log)
		testenv.Eventually(t, "dropped lines to be counted", func() bool {
			if got := get(t, weir.url); got.body != "hello" {
				t.Fatalf("got %+v", got)
			}
			return weir.metric(t, `weir_log_lines_dropped_total{log="access"}`) > 0
		})
		weir.stopCleanly(t)
	}
}
