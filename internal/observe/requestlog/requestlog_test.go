package requestlog

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/front/middleware"
	"github.com/weir/weir/internal/web/request"
)

const policy = `
endpoints: {usage: /usage}
routes:
  reset: /reset/{token}
  bot: /bot{token}/send
  files: /files/{key...}
  user: /users/{id}
  oauth: /v2_oauth2_callbacks
  invite: POST api.example.com/invite/{token}{.format}
  share: ["/share/{id}", "POST /share/{secret}"]
limits:
  api: {rate: 1/h, burst: 1, routes: [user]}
`

// logOf returns the lines that are written while do runs.
func logOf(t *testing.T, do func(*enforce.Enforcer)) (lines []line) {
	t.Helper()
	e, err := enforce.Parse([]byte(policy), enforce.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	var out bytes.Buffer
	queue := floodlog.NewQueue(&out, nil)
	Observe(e, queue)
	do(e)
	queue.Close()
	for text := range bytes.Lines(out.Bytes()) {
		var l line
		if err := json.Unmarshal(text, &l); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		lines = append(lines, l)
	}
	return lines
}

func serve(t *testing.T, targets ...string) []line {
	t.Helper()
	lines := logOf(t, func(e *enforce.Enforcer) {
		handler := middleware.ForProgram(e, http.NotFoundHandler())
		for _, target := range targets {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil))
		}
	})
	if len(lines) != len(targets) {
		t.Fatalf("%d lines for %d requests", len(lines), len(targets))
	}
	return lines
}

func TestEachRequestHasALineWithItsAnswer(t *testing.T) {
	lines := serve(t, "/users/1", "/users/1", "x:opaque", "/usage")
	for i, want := range []line{
		{Status: 404, Outcome: "allowed", Route: "user"},
		{Status: 429, Outcome: "rate_limit_exceeded", Route: "user", RefusedBy: []string{"api"}},
		{Status: 400, Outcome: "invalid_request"},
		{Status: 200, Outcome: "allowed"},
	} {
		got := lines[i]
		if got.Status != want.Status || got.Outcome != want.Outcome || got.Route != want.Route ||
			!slices.Equal(got.RefusedBy, want.RefusedBy) || got.Duration == nil || got.Client != "192.0.2.1" {
			t.Errorf("line %d is %+v", i, got)
		}
	}
}

func TestPathHasNoSecret(t *testing.T) {
	digest := regexp.MustCompile(`~[\w-]{22}`)
	for target, want := range map[string]string{
		"/users/42?api_key=s3cret":             "/users/42",
		"/reset/1234":                          "/reset/*",
		"/reset/e":                             "/reset/*",
		"/reset/AB%43/":                        "/reset/*/",
		"/bot12:abc/send":                      "/bot*/send",
		"/files/a1/b2":                         "/files/*/*",
		"/hooks/T01/xoxb8Zk2Lq9vXw3RtY7u.json": "/hooks/T01/*.json",
		"/hooks/QWzxKDpLmnRTyuIOaSdf":          "/hooks/*",
		"/v2_oauth2_callbacks":                 "/v2_oauth2_callbacks",
		"/payment_method_domains":              "/payment_method_domains",
		"/gemini-2.5:streamGenerateContent":    "/gemini-2.5:streamGenerateContent",
		"/a/" + strings.Repeat("b.", 5000):     "/a/",
	} {
		if got := serve(t, target)[0].Path; digest.ReplaceAllString(got, "*") != want {
			t.Errorf("%.80s is logged as %s, want %s", target, got, want)
		}
	}
	lines := serve(t, "/reset/abc", "/reset/ABC", "/reset/abd")
	if lines[0].Path != lines[1].Path || lines[0].Path == lines[2].Path {
		t.Errorf("the digests do not tell the same counts apart: %+v", lines)
	}
}

func TestDescribedRequestHasNoDurationAndItsTextStaysText(t *testing.T) {
	const tenant = "a\"}\n{\"tenant\":\"b\x1b"
	lines := logOf(t, func(e *enforce.Enforcer) {
		d := request.Description{Header: http.Header{
			"Traceparent": {"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00"}, "X-Request-Id": {"r1"},
		}}
		req, _ := d.Build(request.Wait)
		req.Caller = &request.Caller{Tenant: tenant, User: strings.Repeat("u", 10_000)}
		if err := e.Admit(t.Context(), req, new(enforce.Admission)); err != nil {
			t.Fatal(err)
		}
	})
	if len(lines) != 1 {
		t.Fatalf("got %+v", lines)
	}
	got := lines[0]
	if got.Tenant != tenant || len(got.User) > 300 || got.Duration != nil || got.Status != http.StatusOK ||
		got.RequestID != "r1" || got.TraceID != "0af7651916cd43dd8448eb211c80319c" {
		t.Errorf("got %+v", got)
	}
}

func TestASecretIsHiddenWhateverTheMethodAndHost(t *testing.T) {
	for sent, want := range map[string]string{
		"POST http://api.example.com/invite/Zx81kQ":     `^/invite/~\w+$`,
		"OPTIONS http://api.example.com/invite/Zx81kQ":  `^/invite/~\w+$`,
		"GET http://api.example.com/invite/Zx81kQ.json": `^/invite/~\w+\.json$`,
		"POST http://192.0.2.1/invite/Zx81kQ":           `^/invite/~\w+$`,
		"POST http://api.example.com/share/Zx81kQ":      `^/share/~\w+$`, // though the route's first pattern matches
		"GET http://api.example.com/other/Zx81kQ":       `^/other/Zx81kQ$`,
	} {
		lines := logOf(t, func(e *enforce.Enforcer) {
			method, target, _ := strings.Cut(sent, " ")
			r := httptest.NewRequest(method, target, nil)
			r.Header.Set("Origin", "https://example.com")
			r.Header.Set("Access-Control-Request-Method", http.MethodPost)
			middleware.ForProgram(e, http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), r)
		})
		if len(lines) != 1 || !regexp.MustCompile(want).MatchString(lines[0].Path) {
			t.Errorf("%s: got %+v, want the path %s", sent, lines, want)
		}
	}
}
