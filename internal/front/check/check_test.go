package check

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/redisstore"
)

const withKeys = `
identify: {sources: [{api_key: {header: X-API-Key, file: keys.csv}}]}
plans: {pro: {}}
limits: {api: {rate: 1/h, burst: 2, plans: {pro: {rate: 1/h, burst: 10}}}}
`

func TestCheckAllowsAndThenRefuses(t *testing.T) {
	a := newAPI(t, twoAnHour, "")
	a.post(200, "/v1/check", "").has("X-RateLimit-Limit: 2", "X-RateLimit-Remaining: 1", "Cache-Control: no-store").
		says(`{"allowed":true,"limits":[{"name":"api","limit":2,"remaining":1,"reset":3600}],"receipt":"w1.`)
	a.post(200, "/v1/check", "\uFEFF"+`{"ip": null, "headers": {"a": null, ":path": "/"}, "cost": null}`+"\r\n")
	a.post(429, "/v1/check", `{"method": "head"}`).has("Retry-After: 3600", "X-RateLimit-Resource: api").
		says(`"rate_limit_exceeded"`, `"violated-policies":["api"]`)
	a.elapsed.Add(int64(time.Hour))
	a.post(200, "/v1/check", "{}")
}

func TestCheckKnowsItsCaller(t *testing.T) {
	a := newAPI(t, withKeys, "")
	for _, c := range []struct{ body, remaining string }{
		{`{"headers": {"x-api-key": "k-1"}}`, "9"},
		{`{"headers": {"X-API-Key": ["k-1"]}, "attributes": {"tenant": ""}}`, "8"},
		{`{"attributes": {"tenant": "acme", "plan": "Pro"}}`, "7"},
		{`{"attributes": {"tenant": " acme", "plan": "pro\n"}}`, "6"},
		{`{"attributes": {"tenant": "globex"}, "headers": {"X-API-Key": "k-1"}}`, "1"},
		{`{"ip": "192.0.2.1", "headers": {"X-API-Key": "made up"}}`, "1"},
		{`{"ip": "[::ffff:192.0.2.1]:99", "headers": {"X-Forwarded-For": "192.0.2.9"}}`, "0"},
		{`{}`, "1"},
	} {
		// The service's own client is not the caller.
		a.post(200, "/v1/check", c.body, "X-API-Key: k-1").has("X-RateLimit-Remaining: " + c.remaining)
	}
}

func TestCheckMatchesRoutesAndReadsTheBody(t *testing.T) {
	a := newAPI(t, `
routes: {login: POST api.example/login}
limits: {logins: {rate: 1/h, burst: 1, per: body.email, routes: [login]}}
response: {body: {error: slow down}}`, "")
	const login = `{"method": "POST", "host": "api.example", "path": "/LOGIN/?a=1", `
	a.post(200, "/v1/check", `{"method": "POST", "path": "/login"}`).says(`"limits":[]`)
	a.post(200, "/v1/check", login+`"body": {"email": "a@example.com"}}`)
	a.post(200, "/v1/check", login+`"body": {"email": "b@example.com"}}`)
	a.post(429, "/v1/check", login+`"headers": {"Content-Type": "application/x-www-form-urlencoded"},
		"body": "email=A%40example.com"}`).has("Content-Type: application/json").says(`"slow down"`)
}

func TestCheckShowsNoHiddenNumbers(t *testing.T) {
	a := newAPI(t, "limits: {abuse: {rate: 5/h, secondary: true}, trial: {rate: 1/h, mode: shadow}}", "")
	a.post(200, "/v1/check", "{}").says(`"limits":[{"name":"abuse"}]`)
}

func TestCheckHidesAnnouncedNumbersThatStillRunInShadow(t *testing.T) {
	a := newAPI(t, "limits: {api: {rate: 1/h, burst: 5, next: {rate: 1/h, burst: 2, steps: [{from: 2031-01-01}]}}}", "")
	a.post(200, "/v1/check", "{}").says(`"limits":[{"name":"api","limit":5,"remaining":4,"reset":3600}]`)
}

func TestCheckRefusesAnAttributeGivenTwice(t *testing.T) {
	newAPI(t, twoAnHour, "").post(400, "/v1/check", `{"attributes": {"Tenant": "acme", "tenant": "globex"}}`).
		says("attributes.tenant", "twice")
}

func TestRefusalsThatWaitingCannotHelp(t *testing.T) {
	newAPI(t, "limits: {api: {rate: 0/h}}", "").post(403, "/v1/check", "{}").says(`"blocked"`).has("Retry-After: ")
	newAPI(t, twoAnHour, "").post(400, "/v1/check", `{"cost": {"api": 3}}`).says(`"cost_exceeds_limit"`)
}

func TestWrongInputNamesItsFieldAndChargesNothing(t *testing.T) {
	a := newAPI(t, twoAnHour, "")
	for body, want := range map[string]string{
		`{"ip": `:                           "not JSON",
		`{} {}`:                             "at byte 4",
		`[]`:                                "JSON object",
		`null`:                              "JSON object",
		strings.Repeat("[", 100_000):        "depth",
		`{"pth": "/"}`:                      `no field \"pth\"; choose from method, path`,
		`{"method": "GET /"}`:               `\"method\"`,
		`{"path": "search?key=hunter2"}`:    `\"path\"`,
		`{"path": "/a#b"}`:                  `\"path\"`,
		`{"ip": "192.0.2.1, 192.0.2.2"}`:    `\"ip\"`,
		`{"headers": ["hunter2"]}`:          `\"headers\" must be an object`,
		`{"headers": {"a": ["hunter2",1]}}`: `\"headers.a\"`,
		`{"headers": {"a b": "hunter2"}}`:   `\"headers.a b\"`,
		`{"body_base64": "hunter2"}`:        `\"body_base64\"`,
		`{"attributes": {"ip": "x"}}`:       `\"attributes.ip\" is not an attribute`,
		`{"attributes": {"user": 7}}`:       `\"attributes.user\" must be a string`,
		`{"cost": {"tokens": 1}}`:           `\"cost.tokens\" is not the name`,
		`{"cost": {"api": -1}}`:             `\"cost.api\" must be a number`,
		`{"cost": {"api": -0.5}}`:           `\"cost.api\" must be a number`,
		`{"hold": "61min"}`:                 `\"hold\"`,
		`{"hold": 60}`:                      `\"hold\"`,
	} {
		got := a.post(400, "/v1/check", body).says("invalid_request", want)
		if strings.Contains(got.Body.String(), "hunter2") {
			t.Errorf("the error repeats a credential: %s", got.Body)
		}
	}
	a.post(200, "/v1/check", "{}").has("X-RateLimit-Remaining: 1")
}

func TestFractionOfACostRoundsUp(t *testing.T) {
	a := newAPI(t, "limits: {api: {quota: 100/day}}", "")
	receipt := a.post(200, "/v1/check", `{"cost": {"api": 0.1}}`).has("X-RateLimit-Remaining: 99").receipt()
	a.settle(200, receipt, `, "cost": {"api": 2.5}`)
	a.post(200, "/v1/check", "{}").has("X-RateLimit-Remaining: 96")
}

// spaces never ends, and counts what it has given.
type spaces struct{ read int }

func (s *spaces) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	s.read += len(p)
	return len(p), nil
}

func TestBodyPastItsLimitIsRefusedAtOnce(t *testing.T) {
	a := newAPI(t, twoAnHour, "")
	a.post(200, "/v1/check", "{}"+strings.Repeat(" ", 1<<20-2))
	for path, most := range map[string]int{"/v1/check": 48 << 20, "/v1/settle": 1 << 20} {
		for announced, mayRead := range map[int64]int{int64(most) + 1: 0, -1: most + 1} {
			r, body := newRequest(http.MethodPost, path, ""), new(spaces)
			r.Body, r.ContentLength = io.NopCloser(body), announced
			if a.send(413, r).says("request_too_large", fmt.Sprint(most>>20, " MiB")); body.read > mayRead {
				t.Errorf("with a length of %d, %s read %d bytes", announced, path, body.read)
			}
		}
	}
}

func (a *api) settle(status int, receipt, more string) reply {
	a.t.Helper()
	return a.post(status, "/v1/settle", fmt.Sprintf(`{"receipt": %q%s}`, receipt, more))
}

func TestSettleJudgesTheStatus(t *testing.T) {
	a := newAPI(t, "limits: {failures: {rate: 9/day, algorithm: fixed_window, count_status: [401]}}", "")
	for _, c := range []struct{ more, remaining string }{
		{`, "status": 200`, "8"}, {`, "status": 401`, "8"}, {"", "7"}, {"", "6"},
	} {
		receipt := a.post(200, "/v1/check", "{}").has("X-RateLimit-Remaining: " + c.remaining).receipt()
		a.settle(200, receipt, c.more).says(`"repeated":false`)
		a.settle(200, receipt, `, "status": 200`).says(`"repeated":true`)
	}
}

func TestEstimateIsRefundedAfterAnError(t *testing.T) {
	a := newAPI(t, "limits: {spend: {quota: 1000/day, cost: {estimate: 100, response_header: X-Cost}}}", "")
	a.settle(200, a.post(200, "/v1/check", "{}").has("X-RateLimit-Remaining: 900").receipt(), `, "status": 502`)
	a.post(200, "/v1/check", "{}").has("X-RateLimit-Remaining: 900")
}

func TestHoldAndWrongSettlements(t *testing.T) {
	a := newAPI(t, "limits: {jobs: {concurrency: 1}}", "")
	for body, hold := range map[string]time.Duration{"{}": time.Minute, `{"hold": "1h"}`: time.Hour} {
		receipt := a.post(200, "/v1/check", body).receipt()
		a.settle(400, receipt, `, "status": 99`).says(`\"status\"`)
		a.settle(400, receipt, `, "cost": {"tokns": 1}`).says(`\"cost.tokns\"`)
		a.settle(400, receipt[:len(receipt)-4], "").says("invalid_receipt")
		a.settle(400, "", "").says(`\"receipt\"`)
		a.elapsed.Add(int64(hold - time.Millisecond))
		a.post(429, "/v1/check", "{}").says("concurrency_limit_exceeded")
		a.elapsed.Add(int64(time.Millisecond))
		a.settle(410, receipt, "").says("receipt_expired")
	}
	a.settle(200, a.post(200, "/v1/check", "{}").receipt(), "")
	a.post(200, "/v1/check", "{}")
}

func TestAnswersInAnOutage(t *testing.T) {
	redis := redistest.Start(t)
	join := func(mode string) *api {
		s, err := redisstore.Open(t.Context(), redis.URL(),
			redisstore.WithTimeout(testenv.Patience), redisstore.WithLogger(slog.New(slog.DiscardHandler)))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = s.Close() })
		a := newAPI(t, "on_store_failure: "+mode+"\nlimits: {jobs: {concurrency: 9}}", "", gate.WithStore(s))
		testenv.Eventually(t, "the secret", a.service.enforcer.Fleet().Agreed)
		return a
	}
	local, open, closed := join("local"), join("open"), join("closed")
	before := local.post(200, "/v1/check", "{}").receipt()
	redis.Kill()
	open.settle(200, before, "").says(`"repeated":false`)
	closed.service.receipts.backlog.waiting = slices.Repeat(open.service.receipts.backlog.waiting, maxBacklog)
	closed.settle(503, before, "").has("Retry-After: 1")
	open.service.Close()
	if log := open.log.String(); !strings.Contains(log, "never settled") {
		t.Errorf("the log does not tell of the loss: %s", log)
	}
	open.settle(409, local.post(200, "/v1/check", "{}").receipt(), "").says("receipt_not_here")
	open.settle(200, open.post(200, "/v1/check", "{}").says(`"limits":[{"name":"jobs"}]`).receipt(), "")
	closed.post(503, "/v1/check", "{}").says("limiter_unavailable")
}
