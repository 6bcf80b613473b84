package admin

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/database"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/middleware"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/testkit/dbtest"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

const tenantPolicy = `identify:
  trusted_proxies: [192.0.2.1]
  sources:
    - api_key: {header: X-API-Key}
    - headers: {tenant: X-Tenant, user: X-User, plan: X-Plan}
plans:
  free:
  pro: {from: {spend: 100, age: 7d}}
  gold:
limits:
  api:
    rate: 100/min
    plans: {free: {rate: 200/min}, pro: {rate: 300/min}, gold: {rate: 400/min}}
  monthly: {quota: 1000/month}
  weekly: {when: {plan: free}, quota: attr.included/week, start_day: attr.starts}
`

// tenantRig is a rig with a record, and a clock that is set in days.
type tenantRig struct {
	*rig
	days   atomic.Int64
	record *record.Record
}

func newTenantRig(t *testing.T, c record.Config) *tenantRig {
	r := &tenantRig{rig: newRig(t, "")}
	config := enforce.Config{Logger: slog.New(slog.DiscardHandler), Clock: func() time.Time {
		return time.Date(2030, 1, 1+int(r.days.Load()), 0, 0, 0, 0, time.UTC)
	}}
	rec, err := record.Open(t.Context(), c, &config)
	r.must(err)
	t.Cleanup(func() { _ = rec.Close() })
	r.enforcer, err = enforce.Parse([]byte(tenantPolicy), config)
	r.must(err)
	t.Cleanup(func() { _ = r.enforcer.Close() })
	r.record = rec
	r.api = New(r.enforcer, rec, problem.Guard{})
	return r
}

// wantPlan judges a request with these headers. For one that cannot be judged, the plan is the error's code.
func (r *tenantRig) wantPlan(want string, headers ...string) {
	r.t.Helper()
	sent := httptest.NewRequest(http.MethodGet, "/", nil)
	for i := 0; i < len(headers); i += 2 {
		sent.Header.Set(headers[i], headers[i+1])
	}
	var got string
	req, _ := request.FromHTTP(sent)
	if j, err := r.enforcer.Judge(r.t.Context(), &req); err != nil {
		got = err.Code
	} else {
		got = j.Plan
	}
	if got != want {
		r.t.Errorf("with %q the plan is %q, want %q", headers, got, want)
	}
}

func (r *tenantRig) addKey(tenant string) (key MadeKey) {
	w := httptest.NewRecorder()
	r.api.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://localhost/v1/tenants/"+tenant+"/keys", nil))
	r.must(json.Unmarshal(w.Body.Bytes(), &key))
	return key
}

func TestTenants(t *testing.T) {
	r := newTenantRig(t, record.Config{})
	r.want("GET /v1/tenants", 200, `^{"tenants":\[\]}`)
	r.want(`PUT /v1/tenants/acme {"plan": "Gold", "attributes": {"A": 5000, "b": true}, "billing_day": 15}`, 200,
		`"plan":"gold".*{"a":"5000","b":"true"},"billing_day":15,"created":"2030-01-01T00:00:00Z","spend":0`)
	r.want(`PATCH /v1/tenants/acme {"attributes": {"a": null}, "timezone": "Asia/Tokyo"}`, 200,
		`gold.*{"b":"true"}.*Tokyo`)
	r.want(`PUT /v1/tenants/acme {"attributes": {"c": "x"}, "by": "me"}`, 200, `{"c":"x"},"billing_day":15.*Tokyo`)
	r.want("GET /v1/tenants/acme", 200, `"plan":"gold".*{"c":"x"}`)
	for body, field := range map[string]string{
		`"plan": "glod"`:                     `plan.*did you mean \\"gold`,
		`"attributes": {"starts": "40"}`:     "attributes.starts",
		`"attributes": {"included": "many"}`: "attributes.included",
		`"attributes": {"a b": 1}`:           "attributes.a b",
		`"attributes": {"a": [1]}`:           "attributes.a",
		`"attributes": {"a": "\u0000"}`:      "attributes.a",
		`"attributes": "a"`:                  "attributes",
		`"billing_day": 32`:                  "billing_day",
		`"timezone": "Paris"`:                "timezone",
		`"created": "2031-01-01"`:            "created",
		`"spend": "1,5"`:                     "spend",
	} {
		r.want("PUT /v1/tenants/new {"+body+"}", 400, `field \\"`+field)
	}
	r.want("GET /v1/tenants/new", 404, "unknown_tenant")
	r.want("PUT /v1/tenants/a%2Fb%20c", 200, `"tenant":"a/b c"`)
	r.want("GET /v1/tenants/a%00", 400, `field \\"tenant`)
	r.want("GET /v1/tenants?count=1", 200, `a/b c[^]]*\],"next":"YS9iIGM"`)
	r.want("GET /v1/tenants?count=1&cursor=YS9iIGM", 200, `^{"tenants":\[{"tenant":"acme".*\]}`)

	sent := httptest.NewRequest(http.MethodGet, "/", nil)
	sent.Header.Set("X-Tenant", "acme")
	middleware.New(r.enforcer, http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), sent)
	r.want("GET /v1/usage?subject=tenant=acme&limit=monthly", 200, `"reset":1177200}`) // to the 15th in Tokyo
	r.wantPlan("gold", "X-Tenant", "acme", "X-Plan", "free")
	r.wantPlan("gold", "X-Tenant", "a/b c", "X-Plan", "gold")
	r.want("PUT /v1/tenants/globex {\"plan\": \"gold\"}", 200, "")
	r.want("GET /v1/usage?subject=tenant=globex&limit=api", 200, `"plan":"gold".*"limit":400,[^]]*\]}`)
	r.want(`POST /v1/overrides {"limit": "api", "subject": "tenant=globx", "rate": "1/s", "reason": "r"}`, 404,
		"Did you mean tenant=globex")
	for range 2 {
		r.want("DELETE /v1/tenants/acme", 204, "")
	}
	r.wantPlan("free", "X-Tenant", "acme", "X-Plan", "free")
	r.want("GET /v1/audit?subject=tenant=acme", 200, `^[^}]*tenant.delete[^}]*},{[^}]*tenant.set[^}]*"by":"me"`)
	newRig(t, "").want("GET /v1/tenants", 501, "needs_database")
}

func TestRecordKeys(t *testing.T) {
	r := newTenantRig(t, record.Config{})
	r.want("POST /v1/tenants/acme/keys", 404, "unknown_tenant")
	r.want(`PUT /v1/tenants/acme {"plan": "gold"}`, 200, "")
	r.want(`POST /v1/tenants/acme/keys {"expires": "2029-01-01T00:00:00Z"}`, 400, "expires.*past")
	const add = `POST /v1/tenants/acme/keys {"user": "al", "lasts": "1d", "request_id": "r"}`
	r.want(add, 200, `"key":"weir_.*"expires":"2030-01-02T00:00:00Z".*ends with the process`)
	r.want(add, 409, "key_exists")

	key := r.addKey("acme")
	path := " /v1/keys/" + key.ID
	r.want("GET /v1/usage?subject=key="+key.ID+"&limit=api", 200, `"plan":"gold".*"key":"tenant=acme"[^]]*\]}`)
	r.want("GET /v1/usage?subject=key="+key.ID[:15]+"x", 400, "not an id")
	r.want("GET /v1/usage?subject=tenant=acme,user=ai", 200, "Did you mean tenant=acme,user=al")
	r.want("PUT /v1/tenants/"+key.Secret, 400, "it is an API key")
	r.wantPlan("gold", "X-API-Key", key.Secret)
	r.wantPlan("gold", "Authorization", "Bearer "+key.Secret)
	r.want("PATCH"+path+` {"disabled": true}`, 200, `"state":"disabled"`)
	r.wantPlan("anonymous", "X-API-Key", key.Secret)
	r.want("PATCH"+path+` {"disabled": false, "expires": null}`, 200, `"state":"active"`)
	r.want("POST"+path+"/rotate", 200, `"key":"weir_.*"replaces":.*"expires":"2030-01-02T00:00:00Z"`)
	r.want("POST"+path+"/rotate", 409, "key_exists")
	r.wantPlan("gold", "X-API-Key", key.Secret)
	for range 2 {
		r.want("DELETE"+path, 204, "")
	}
	r.wantPlan("anonymous", "X-API-Key", key.Secret)
	r.want("PATCH"+path+` {"disabled": false}`, 409, "key_revoked")
	r.want("GET"+path, 200, `^{"id":"\w+","tenant".*"state":"revoked"`)
	r.want("GET /v1/tenants/acme/keys", 200, `^{"keys":\[{[^}]*},{[^}]*}\]}`)
	r.want("DELETE /v1/keys/0000000000000000", 404, "unknown_key")
	r.want("GET /v1/audit", 200, "key.revoke.*key.rotate.*key.change.*key.add")
	r.want(`POST /v1/imports {"tenants": [{"tenant": "ok"}], "keys": [{"sha256": "ab", "line": 7}]}`, 400,
		"Line 7.*sha256")
	r.want(`POST /v1/imports {"tenants": [{"tenant": "ok"}]}`, 200, `"tenants_added":1`)
}

func TestTenantRisesWithSpendAndAge(t *testing.T) {
	r := newTenantRig(t, record.Config{})
	r.want(`PUT /v1/tenants/acme {"plan": "free", "spend": 80.01}`, 200, "")
	key := r.addKey("acme")
	for range 2 {
		r.want(`POST /v1/tenants/acme/payments {"id": "in_1", "amount": 19.99}`, 200, `"spend":100}`)
	}
	r.want(`POST /v1/tenants/acme/payments {"id": "in_1", "amount": 5}`, 409, "id_in_use")
	r.days.Store(6)
	r.wantPlan("free", "X-API-Key", key.Secret)
	r.days.Store(7)
	r.want("GET /v1/usage?subject=tenant=acme", 200, `"plan":"pro"`)
	r.wantPlan("pro", "X-API-Key", key.Secret)
	r.want(`POST /v1/tenants/acme/payments {"id": "re_1", "amount": -1}`, 200, `"current_plan":"free"`)
	r.wantPlan("free", "X-API-Key", key.Secret)
}

func TestKeysBeforeTheRecordIsRead(t *testing.T) {
	server := dbtest.StartPostgres(t)
	server.Stop()
	r := newTenantRig(t, record.Config{URL: server.URL()})
	r.wantPlan("identity_unavailable", "X-API-Key", "k")
	r.wantPlan("identity_unavailable", "Authorization", "Bearer k")
	r.wantPlan("anonymous")
	r.want("PUT /v1/tenants/acme", 503, "The database did not answer")
}

func TestPolicyThatNeedsTheRecord(t *testing.T) {
	for _, part := range []string{"identify: {sources: [api_key: {}]}", "plans: {pro: {from: {age: 1d}}}"} {
		_, err := enforce.Parse([]byte("limits: {api: {rate: 1/s}}\n"+part), enforce.Config{})
		if err == nil || !regexp.MustCompile(`^policy:2:\d+: .* needs the record`).MatchString(err.Error()) {
			t.Errorf("%s gave %v", part, err)
		}
	}
}

func TestSearchTenants(t *testing.T) {
	dbtest.Both(t, func(t *testing.T, c database.Config) {
		r := newTenantRig(t, record.Config{Dir: c.Dir, URL: c.URL})
		for _, name := range []string{"Acme", "a_b", "axb!", "100%25"} {
			r.want("PUT /v1/tenants/"+name, 200, "tenant")
		}
		for search, name := range map[string]string{"aCM": "Acme", "a_": "a_b", "!": "axb!", "%25": "100%"} {
			r.want("GET /v1/tenants?search="+search, 200, `^{"tenants":\[{"tenant":"`+name+`"[^\]]*"spend":0}\]}`)
			r.want("GET /v1/tenants?count=1&search="+search, 200, `\]}\s*$`) // there is no second
		}
		r.want("GET /v1/tenants?search=%00", 200, `^{"tenants":\[\]}`)
	})
}
