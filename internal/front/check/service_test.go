package check

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/gateconfig"
	"github.com/weir/weir/internal/state/redisstate"
	"github.com/weir/weir/internal/testkit/apitest"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/internal/web/problem"
)

func TestMain(m *testing.M) { apitest.Main(m, "decisions") }

// api is a service on a clock that the test moves. Every answer is held to openapi.yaml.
type api struct {
	t        *testing.T
	service  *Service
	enforcer *enforce.Enforcer
	file     string
	log      testenv.Buffer
	elapsed  atomic.Int64
}

func newAPI(t *testing.T, policy, token string, options ...gate.Option) *api {
	t.Helper()
	a := &api{t: t, file: filepath.Join(t.TempDir(), "weir.yaml")}
	a.save(policy)
	logger := slog.New(slog.NewTextHandler(&a.log, nil))
	guard, err := problem.NewGuard(token)
	if err != nil {
		t.Fatal(err)
	}
	var config gateconfig.Config
	config.Logger = logger
	config.Clock = func() time.Time {
		return time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC).Add(time.Duration(a.elapsed.Load()))
	}
	for _, option := range options {
		option(&config)
	}
	config.State = redisstate.Beside(config.Shared)
	a.enforcer, err = enforce.Load(a.file, config.Config)
	if err != nil {
		t.Fatal(err)
	}
	a.service = New(a.enforcer, guard, logger)
	t.Cleanup(func() {
		a.service.Close()
		_ = a.enforcer.Close()
	})
	return a
}

func (a *api) save(policy string) {
	a.t.Helper()
	const keys = "key,tenant,user,plan,region\nk-1,acme,alice,pro,eu\n"
	for path, text := range map[string]string{a.file: policy, filepath.Join(filepath.Dir(a.file), "keys.csv"): keys} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			a.t.Fatal(err)
		}
	}
}

func newRequest(method, path, body string, lines ...string) *http.Request {
	r := httptest.NewRequest(method, "http://localhost"+path, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:1000"
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	return r
}

type reply struct {
	t *testing.T
	*httptest.ResponseRecorder
}

func (a *api) post(status int, path, body string, lines ...string) reply {
	a.t.Helper()
	return a.send(status, newRequest(http.MethodPost, path, body, lines...))
}

func (a *api) send(status int, r *http.Request) reply {
	a.t.Helper()
	ctx, end := context.WithCancel(r.Context()) // as a server does, which frees the body's memory
	defer end()
	w := apitest.Call(a.t, a.service, r.WithContext(ctx))
	if w.Code != status {
		a.t.Fatalf("%s gave %d %s, want %d", r.URL.Path, w.Code, w.Body, status)
	}
	return reply{a.t, w}
}

func (a reply) says(texts ...string) reply {
	a.t.Helper()
	for _, text := range texts {
		if !strings.Contains(a.Body.String(), text) {
			a.t.Errorf("the body lacks %s: %s", text, a.Body)
		}
	}
	return a
}

func (a reply) has(lines ...string) reply {
	a.t.Helper()
	for _, line := range lines {
		name, want, _ := strings.Cut(line, ": ")
		if got := strings.Join(a.Header().Values(name), "|"); got != want {
			a.t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	return a
}

func (a reply) receipt() string {
	a.t.Helper()
	var body struct{ Receipt string }
	if err := json.Unmarshal(a.Body.Bytes(), &body); err != nil {
		a.t.Fatal(err)
	}
	return body.Receipt
}

const twoAnHour = "limits: {api: {rate: 1/h, burst: 2}}"

func TestDescriptionIsWhole(t *testing.T) {
	a := newAPI(t, twoAnHour, "")
	apitest.Compare(t, &a.service.API, "decisions")
	a.send(404, newRequest(http.MethodGet, "/search", "")).says("--upstream")
	a.send(405, newRequest(http.MethodGet, "/v1/check", "")).has("Allow: POST")
}

func TestEveryEndpointIsGuarded(t *testing.T) {
	a := newAPI(t, twoAnHour, "s3cret")
	for _, path := range []string{"/v1/check", "/v1/settle"} {
		a.post(401, path, "{}", "Authorization: Bearer wrong").says("token_required")
	}
	for _, path := range []string{"/v1/auth", "/v1/auth/nginx"} {
		a.send(401, forwarded(path, "GET /", "192.0.2.1")).says("token_required")
	}
	a.post(200, "/v1/check", "{}", "Authorization: Bearer s3cret").has("X-RateLimit-Remaining: 1")
	a.send(200, forwarded("/v1/auth", "GET /", "192.0.2.1", "X-Weir-Token: s3cret")).has("X-RateLimit-Remaining: 1")

	open := newAPI(t, twoAnHour, "")
	for _, path := range []string{"/v1/check", "/v1/settle"} {
		open.post(403, path, "{}", "Origin: https://page.example").says("not_local")
	}
	open.post(200, "/v1/check", "{}").has("X-RateLimit-Remaining: 1")
}

// TestManual sends the manual's requests under its policy, and expects the answers that it shows.
func TestManual(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "guides", "gateways.md"))
	if err != nil {
		t.Fatal(err)
	}
	blocks := func(language string) (texts []string) {
		for _, rest := range strings.Split(string(manual), "```"+language+"\n")[1:] {
			text, _, _ := strings.Cut(rest, "```")
			texts = append(texts, text)
		}
		return texts
	}
	a, answers, receipt := newAPI(t, blocks("yaml")[0], ""), blocks("json"), ""
	for _, command := range blocks("sh") {
		call, isCall := strings.CutPrefix(command, "curl http://127.0.0.1:8080")
		if !isCall {
			continue
		}
		path, rest, _ := strings.Cut(call, " ")
		body := strings.Replace(strings.Split(rest, "'")[1], "w1.…", receipt, 1)
		got := a.post(200, path, body)
		receipt = got.receipt()
		got.says(strings.Replace(answers[0], "w1.…", receipt, 1))
		answers = answers[1:]
	}
	if len(answers) > 0 {
		t.Errorf("no request gave %q", answers)
	}
}
