package admin

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/middleware"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/testkit/apitest"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

const testPolicy = `limits:
  api: {rate: 100/min, burst: 20}
  daily: {per: ip, rate: 10/day, algorithm: sliding_log}
  fixed: {rate: 5/s, overridable: false}
`

// rig holds every call and answer to the description.
type rig struct {
	t        *testing.T
	policy   string
	enforcer *enforce.Enforcer
	api      http.Handler
}

func newRig(t *testing.T, token string) *rig {
	r, logger := &rig{t: t, policy: filepath.Join(t.TempDir(), "weir.yaml")}, slog.New(slog.DiscardHandler)
	r.must(os.WriteFile(r.policy, []byte(testPolicy), 0o600))
	guard, err := problem.NewGuard(token)
	r.must(err)
	r.enforcer, err = enforce.Load(r.policy, enforce.Config{Logger: logger})
	r.must(err)
	t.Cleanup(func() { _ = r.enforcer.Close() })
	r.api = New(r.enforcer, nil, guard)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// want makes a call, written as "METHOD TARGET [BODY]", with headers as names and values in turn.
func (r *rig) want(call string, status int, pattern string, headers ...string) {
	r.t.Helper()
	parts := strings.SplitN(call+" ", " ", 3)
	request := httptest.NewRequest(parts[0], "http://localhost"+parts[1], strings.NewReader(parts[2]))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
		if headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	w := apitest.Call(r.t, r.api, request)
	if w.Code != status || !regexp.MustCompile(pattern).Match(w.Body.Bytes()) {
		r.t.Errorf("%.200s gave %d %s, want %d %s", call, w.Code, w.Body, status, pattern)
	}
}

func TestMain(m *testing.M) { apitest.Main(m, "admin") }

func TestDescriptionIsWhole(t *testing.T) {
	r := newTenantRig(t, record.Config{})
	apitest.Compare(t, New(r.enforcer, r.record, problem.Guard{}).service, "admin")
}

func set(members string) string {
	return `POST /v1/overrides {"limit": "api", "subject": "tenant=acme", "reason": "why", "force": true, ` +
		members + `}`
}

func TestOverrides(t *testing.T) {
	r := newRig(t, "")
	r.want("GET /v1/overrides", 200, `^{"overrides":\[\],"durable":false}`)
	r.want("GET /v1/audit", 200, `^{"records":\[\]}`)
	r.want(set(`"rate": "50/s", "burst": 1000, "by": "me"`), 200, `"burst":"1000".*"by":"me".*"active"`)
	r.want(set(`"subject": "tenant=globex", "unlimited": true, "starts": "2999-01-01T01:00:00+01:00"`),
		200, `"starts":"2999-01-01T00:00:00Z","state":"scheduled"`)
	r.want("GET /v1/overrides?subject=tenant=globex&limit=API", 200, `^[^}]*globex[^}]*}\]`)
	r.want("GET /v1/usage?subject=tenant=acme", 200, `"limit":1000,"used":0.*"reason":"why".*"skipped"`)
	r.want("DELETE /v1/overrides?limit=api&subject=tenant=globex&reason=over", 204, `^$`)
	r.want("DELETE /v1/overrides?limit=api&subject=tenant=globex", 404, `override_not_found`)
	r.want("GET /v1/audit", 200, `"remove".*"over".*"set".*globex.*"set".*acme`)
	r.want("GET /v1/audit?subject=tenant=acme&count=1", 200, `^[^}]*"set"[^}]*acme[^}]*}}\]`)

	for _, changed := range []string{"{quota: 5/day}", "{rate: 100/min, burst: 20, per: ip}"} {
		r.must(os.WriteFile(r.policy, []byte("limits:\n  api: "+changed), 0o600))
		r.must(r.enforcer.Reload())
		r.want("GET /v1/overrides", 200, `"state":"ignored"`)
	}
}

func TestUsageAndReset(t *testing.T) {
	r := newRig(t, "")
	middleware.New(r.enforcer, http.NotFoundHandler()).
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	const usage = "GET /v1/usage?subject=ip=192.0.2.1&limit=daily"
	r.want(usage, 200, `"used":1,"remaining":9`)
	r.want(`POST /v1/reset {"subject": "ip=192.0.2.1", "reason": "`+strings.Repeat("x", 1025)+`"}`, 400, `1024 bytes`)
	r.want(usage, 200, `"used":1,"remaining":9`)
	r.want(`POST /v1/reset {"subject": "ip=192.0.2.1", "by": "me"}`, 200, `"daily"[^}]*"used":1,`)
	r.want(usage, 200, `"used":0,"remaining":10`)
	r.want("GET /v1/audit?limit=daily", 200, `"reset".*"by":"me"`)
}

func TestWrongCalls(t *testing.T) {
	r := newRig(t, "")
	r.want(set(`"unlimited": true, "limit": "fixed"`), 403, `not_overridable`)
	r.want(set(`"unlimited": true, "limit": "apj"`), 404, `unknown_limit.*api`)
	r.want(set(`"unlimited": true, "reason": " "`), 400, `reason.*required`)
	r.want(set(`"unlimited": "yes"`), 400, `true or false`)
	r.want(set(`"unlimited": true, "expires": "48h"`), 400, `expires.*RFC 3339`)
	r.want(set(`"unlimited": true, "expires": "0001-01-01T00:00:00Z"`), 400, `expires`)
	r.want(set(`"unlimited": true, "expires": "2001-01-01T00:00:00Z"`), 400, `past`)
	r.want(set(`"rate": "fast"`), 400, `fast`)
	r.want(set(`"rate": ["1/s"]`), 400, `single value`)
	r.want(set(`"brust": 1`), 400, `no field.*brust`)
	r.want(set(`"by": "`+strings.Repeat("x", maxBody)+`"`), 413, `64 KiB`)
	r.want(`POST /v1/overrides {} {}`, 400, `not JSON`)
	r.want(`POST /v1/overrides []`, 400, `JSON object`)
	r.want(`POST /v1/reset?limit=api {"subject": "user=7"}`, 400, `no query`)
	r.want(`POST /v1/reset null`, 400, `must be a JSON object`)
	r.want("GET /v1/usage?subject=acme", 400, `tenant=acme`)
	r.want("GET /v1/usage?subject=user=7&subject=user=8", 400, `twice`)
	r.want("GET /v1/audit?count=0", 400, `from 1 to`)
	r.want("DELETE /v1/overrides?limit=api", 400, `subject.*required`)
	r.want("GET /v1/reset", 405, `takes POST`)
	r.want("GET /v1/nothing", 404, `openapi.yaml`)
	r.want("GET /v1/audit", 200, `\[\]`)
}

func TestEveryOperationIsGuarded(t *testing.T) {
	open, locked := newRig(t, ""), newRig(t, "s3cret")
	for _, call := range apitest.Operations("admin") {
		open.want(call, 403, `not_local`, "Host", "other.example")
		open.want(call, 403, `not_local`, "Origin", "http://localhost:3000")
		open.want(call, 403, `not_local`, "Sec-Fetch-Site", "cross-site")
		locked.want(call, 401, `token_required`)
		locked.want(call, 401, `token_required`, "Authorization", "Bearer wrong")
	}
	open.want(set(`"unlimited": true`), 200, ``, "Origin", "http://localhost", "Sec-Fetch-Site", "same-origin")
	locked.want(set(`"unlimited": true`), 200, ``, "Authorization", "Bearer s3cret")
}

func TestUnblockEndsALockoutAndLeavesARecord(t *testing.T) {
	r := newRig(t, "")
	r.must(os.WriteFile(r.policy, []byte("limits: {api: {rate: 1/h, block_for: 30min}}"), 0o600))
	r.must(r.enforcer.Reload())
	for range 2 {
		req := &request.Request{Method: http.MethodGet, Path: "/", Caller: &request.Caller{Tenant: "acme"}}
		if err := r.enforcer.Admit(t.Context(), req, new(enforce.Admission)); err != nil {
			t.Fatal(err)
		}
	}
	r.want(`POST /v1/unblock {"subject": "tenant=acme"}`, http.StatusOK, `"used":1,.*"blocked_until"`)
	r.want(`POST /v1/unblock {"subject": "tenant=acme"}`, http.StatusOK, `"limits":\[\]`)
	r.want("GET /v1/audit", http.StatusOK, `"action":"unblock"`)
}
