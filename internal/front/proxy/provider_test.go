package proxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/internal/web/problem"
)

const (
	chatPath     = "/v1/chat/completions"
	messagesPath = "/v1/messages"
	geminiPath   = "/v1beta/models/gemini-2.5-pro:generateContent"
	tenantKey    = "key-of-acme-0123456789abcdef"
)

// provider is an upstream that keeps the last request, and answers with the given headers.
type provider struct {
	*httptest.Server
	last atomic.Pointer[http.Request]
}

func newProvider(t *testing.T, headers ...string) *provider {
	p := new(provider)
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.last.Store(r.Clone(t.Context()))
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
	}))
	t.Cleanup(p.Close)
	return p
}

// ask sends a model call, given a line such as "POST /path" and the names and values of headers.
func (r *rig) ask(line string, headers ...string) (*head, string) {
	r.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader(`{"model":"m","max_tokens":100,"generationConfig":{"maxOutputTokens":100}}`)
	}
	request, err := http.NewRequestWithContext(r.t.Context(), method, "http://"+r.address+target, body)
	must(r.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Request-Id", "r1")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	must(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(r.t, err)
	return &head{response.StatusCode, response.Status, response.Header}, strings.TrimSpace(string(text))
}

// head is a response whose body has been read.
type head struct {
	StatusCode int
	Status     string
	Header     http.Header
}

func keyedPolicy(t *testing.T, rest string) string {
	path := filepath.Join(t.TempDir(), "keys.csv")
	must(t, os.WriteFile(path, []byte("key,tenant\n"+tenantKey+",acme\n"), 0o600))
	return fmt.Sprintf("identify: {sources: [{api_key: {header: X-Token, file: %q}}]}\n%s", path, rest)
}

const tokenLimit = "limits: {tokens: {cost: llm, rate: 1000000/min}}"

func TestRefusalsTakeTheProvidersShape(t *testing.T) {
	const (
		spent = `The quota \"calls\" is used up. Try again in 21 days 12 h.`
		types = `{"@type":"type.googleapis.com/google.rpc.`
	)
	for _, c := range []struct {
		limit, path string
		status      int
		retry, body string
	}{
		{
			"quota: 1/month", chatPath, 429, "false",
			`{"error":{"code":"insufficient_quota","message":"` + spent + `","param":null,"type":"insufficient_quota"}}`,
		},
		{
			"quota: 1/month", messagesPath, 429, "false",
			`{"error":{"details":{"error_code":"quota_exceeded"},"message":"` + spent +
				`","type":"rate_limit_error"},"request_id":"r1","type":"error"}`,
		},
		{
			"quota: 1/month", geminiPath, 402, "false",
			`{"error":{"code":402,"message":"` + spent + `","status":"RESOURCE_EXHAUSTED","details":[` +
				types + `ErrorInfo","domain":"weir","reason":"QUOTA_EXCEEDED"},` +
				types + `RetryInfo","retryDelay":"1857600s"},` + types + `RequestInfo","requestId":"r1"}]}}`,
		},
		{"rate: 1/60s, burst: 1", chatPath, 429, "true", `"code":"rate_limit_exceeded"`},
		{"rate: 1/61s, burst: 1", chatPath, 429, "false", "Try again in 2 min."},
		{"rate: 1/90min, burst: 1", messagesPath, 429, "false", "Try again in 1 h 30 min."},
		{"rate: 1/5s, burst: 1", geminiPath, 429, "true", `"retryDelay":"5s"`},
		{"rate: 0/s", messagesPath, 403, "false", `"type":"permission_error"`},
		{"rate: 50/min, cost: llm", chatPath, 400, "false", `"code":"cost_exceeds_limit"`},
	} {
		policy := "limits: {tokens: {cost: llm, rate: 1000000/min}, calls: {" + c.limit + "}}"
		r := newRig(t, policy, newProvider(t).URL, nil)
		r.ask("POST " + c.path)
		response, body := r.ask("POST " + c.path)
		h := response.Header
		if response.StatusCode != c.status || h.Get("X-Should-Retry") != c.retry || !strings.Contains(body, c.body) ||
			h.Get("Content-Type") != "application/json" || h.Get("X-Ratelimit-Resource") != "calls" {
			t.Errorf("%s on %s: got %d %v %s", c.limit, c.path, response.StatusCode, h, body)
		}
	}
}

func TestErrorsTakeTheProvidersShape(t *testing.T) {
	gone := newProvider(t)
	gone.Close()
	response, body := newRig(t, tokenLimit, gone.URL, nil).ask("POST " + messagesPath)
	if response.Header.Get("X-Should-Retry") != "true" || !strings.Contains(body, `"type":"api_error"`) {
		t.Errorf("with no upstream: %v %s", response.Header, body)
	}
	required := strings.Replace(keyedPolicy(t, tokenLimit), "{sources", "{required: true, sources", 1)
	response, body = newRig(t, required, gone.URL, nil).ask("POST " + geminiPath)
	if response.StatusCode != http.StatusUnauthorized || !strings.Contains(body, `"status":"UNAUTHENTICATED"`) {
		t.Errorf("with no key: %d %s", response.StatusCode, body)
	}
}

func TestOnlyAnSDKOrAMeteredRouteChangesTheShape(t *testing.T) {
	const (
		plain    = "limits: {calls: {rate: 0/s}}"
		envelope = plain + "\nresponse: {body: {mine: true}}"
		routed   = "routes: {chat: /v1/chat/}\nlimits: {calls: {rate: 0/s}, t: {routes: chat, cost: llm, rate: 9999/s}}"
	)
	for _, c := range []struct{ policy, path, agent, want string }{
		{plain, messagesPath, "curl", `{"type":"https://`},
		{plain, chatPath, "AsyncOpenAI/Python 2.8.1", `{"error":{"code":"blocked"`},
		{envelope, chatPath, "OpenAI/JS 6.49.0", `{"mine":true}`},
		{routed, chatPath, "curl", `{"error":{"code":"blocked"`},
		{routed, messagesPath, "curl", `{"type":"https://`},
	} {
		_, body := newRig(t, c.policy, newProvider(t).URL, nil).ask("POST "+c.path, "User-Agent", c.agent)
		if !strings.HasPrefix(body, c.want) {
			t.Errorf("%s to %s under %s: got %s", c.agent, c.path, c.policy, body)
		}
	}
}

func TestProvidersQuotaHeadersComeOnceFromTheSideWithLessLeft(t *testing.T) {
	const policy = `limits:
  calls: {rate: 10/min, burst: 10}
  out: {cost: llm.output, rate: 1000/min, burst: 1000}`
	upstream := newProvider(t,
		"X-Ratelimit-Limit-Requests", "500", "X-Ratelimit-Remaining-Requests", "3", "X-Ratelimit-Reset-Requests", "1s",
		"X-Ratelimit-Limit-Tokens", "30000", "X-Ratelimit-Remaining-Tokens", "2000", "X-Ratelimit-Reset-Tokens", "6m0s")
	for path, want := range map[string]map[string]string{
		chatPath: {"X-Ratelimit-%s-Requests": "[500] [3] [1s]", "X-Ratelimit-%s-Tokens": "[1000] [900] [6s]"},
		messagesPath: {
			"Anthropic-Ratelimit-Requests-%s":      "[10] [9] [2030-01-10T12:00:06Z]",
			"Anthropic-Ratelimit-Tokens-%s":        "[1000] [900] [2030-01-10T12:00:06Z]",
			"Anthropic-Ratelimit-Output-Tokens-%s": "[1000] [900] [2030-01-10T12:00:06Z]",
			"Anthropic-Ratelimit-Input-Tokens-%s":  "[] [] []",
		},
	} {
		response, _ := newRig(t, policy, upstream.URL, nil).ask("POST " + path)
		for name, values := range want {
			part := func(part string) []string { return response.Header[fmt.Sprintf(name, part)] }
			if got := fmt.Sprint(part("Limit"), part("Remaining"), part("Reset")); got != values {
				t.Errorf("%s: got %s, want %s", name, got, values)
			}
		}
	}
}

func TestATenantsKeyIsFoundWhereEachSDKSendsIt(t *testing.T) {
	upstream := newProvider(t)
	r := newRig(t, keyedPolicy(t, tokenLimit), upstream.URL, nil)
	for _, c := range []struct{ query, header, value string }{
		{"", "Authorization", "Bearer " + tenantKey},
		{"", "X-Api-Key", tenantKey},
		{"", "X-Goog-Api-Key", tenantKey},
		{"", "Api-Key", tenantKey},
		{"?alt=sse&key=" + tenantKey, "Accept", "*/*"},
	} {
		r.ask("POST "+geminiPath+c.query, c.header, c.value)
		got := upstream.last.Swap(nil)
		if got.Header.Get("X-Weir-Tenant") != "acme" || got.Header["X-Token"] != nil || "http://"+got.Host != upstream.URL {
			t.Errorf("%v: the upstream got %s %v", c, got.Host, got.Header)
		}
	}
}

func TestTheProvidersKeyTakesThePlaceOfTheTenants(t *testing.T) {
	upstream := newProvider(t)
	routes := "routes: {images: {match: /v1/images/, shared_account: true}, chat: /v1/chat/," +
		" health: {match: /health, exempt: true}}\n"
	r := newRig(t, keyedPolicy(t, routes+tokenLimit), upstream.URL, nil)
	r.lend("real\n")
	for _, c := range []struct{ line, header, want string }{
		{"POST " + chatPath, "Authorization", "Authorization:[Bearer real]"},
		{"POST " + chatPath, "X-Token", "Authorization:[Bearer real]"},
		{"POST /openai/deployments/d/chat/completions", "Api-Key", "Api-Key:[real]"},
		{"POST " + messagesPath, "Authorization", "X-Api-Key:[real]"},
		{"POST " + geminiPath + "?%6Bey=" + tenantKey + "&alt=sse", "X-Goog-Api-Key", "X-Goog-Api-Key:[real]"},
		{"GET /v1/models", "Authorization", "Authorization:[Bearer real]"},
		{"GET /v1/images/1", "Authorization", "Authorization:[Bearer real]"},
		{"GET /health", "Authorization", "/health"},
	} {
		if response, body := r.ask(c.line, c.header, tenantKey); response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", c.line, body)
		}
		last := upstream.last.Swap(nil)
		got := fmt.Sprint(last.RequestURI, last.Header)
		if !strings.Contains(got, c.want) || strings.Count(got, "real") != strings.Count(c.want, "real") ||
			strings.Contains(got, "acme") || strings.Contains(got, "X-Forwarded") {
			t.Errorf("%s with %s: the upstream got %s", c.line, c.header, got)
		}
	}
	var noted atomic.Int64
	note := func(context.Context, *enforce.Admission, *problem.Error) { noted.Add(1) }
	decided := func(_ context.Context, a *enforce.Admission) { t.Errorf("%s counts as allowed", a.Request.Path) }
	r.enforcer.Observe(enforce.Observer{Refused: note, Decided: decided})
	for _, c := range []struct{ line, key, want string }{
		{"POST " + chatPath, "invented", "invalid_api_key"},
		{"POST /v1/fine_tuning/jobs", tenantKey, "not_a_model_call"},
		{"GET /v1/files", tenantKey, "not_a_model_call"},
		{"GET /v1/chat/completions", tenantKey, "not_a_model_call"}, // the stored ones of every tenant
		{"POST /v1/threads/thread_1/messages", tenantKey, "not_a_model_call"},
		{"GET /v1/models/..%2Ffiles", tenantKey, "not_a_model_call"},
		{"TRACE /v1/images/1", tenantKey, "not_a_model_call"},
	} {
		response, body := r.ask(c.line, "Authorization", c.key)
		if !strings.Contains(body, c.want) || upstream.last.Load() != nil {
			t.Errorf("%s: got %s", c.line, body)
		}
		if id := response.Header.Get("X-Request-Id"); id != "r1" {
			t.Errorf("%s: the request's id is %q", c.line, id)
		}
		if noted.Swap(0) != 1 {
			t.Errorf("%s: the record was not told once", c.line)
		}
	}
}

func TestAKeyFileIsFollowedAndNeverQuoted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(path, []byte("first\n"), 0o600))
	var log testenv.Buffer
	key, err := OpenKey(path, slog.New(slog.NewTextHandler(&log, nil)))
	must(t, err)
	go key.Watch(t.Context().Done())
	must(t, os.WriteFile(path, []byte("Bearer hunter2\n"), 0o600))
	testenv.Eventually(t, "the fault to be logged", func() bool { return strings.Contains(log.String(), "stays") })
	if *key.secret.Load() != "first" || strings.Contains(log.String(), "hunter2") {
		t.Errorf("the key is %s, and the log %s", *key.secret.Load(), &log)
	}
	must(t, os.WriteFile(path, []byte("second\n"), 0o600))
	testenv.Eventually(t, "the new key", func() bool { return *key.secret.Load() == "second" })
}

func TestARefusalSaysWhyAReserveDoesNotFit(t *testing.T) {
	arrived := make(chan struct{})
	release := make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		close(arrived)
		<-release
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"usage":{"prompt_tokens":0,"completion_tokens":60}}`)
	}))
	defer upstream.Close()
	const policy = "prices: {models: {m: {input: $0, output: $1000}}}\nlimits: {budget: {cost: llm, quota: $0.15/day}}"
	r := newRig(t, policy, upstream.URL, nil)
	go r.ask("POST " + chatPath)
	<-arrived
	response, body := r.ask("POST " + chatPath)
	if response.Header.Get("X-Should-Retry") != "true" || !strings.Contains(body, "calls that are still running") {
		t.Errorf("during another call: %v %s", response.Header, body)
	}
	close(release)
	testenv.Eventually(t, "both requests to end", func() bool { return r.ended.Load() == 2 })
	response, body = r.ask("POST " + chatPath)
	if response.Header.Get("X-Should-Retry") != "false" || !strings.Contains(body, "may cost $0.10. It has $0.09 left") {
		t.Errorf("after it: %v %s", response.Header, body)
	}
}
