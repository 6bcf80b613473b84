package check

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/bodymem"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/readahead"
)

const (
	isAllowed  = "X-Weir-Decision: allowed"
	isRefused  = "X-Weir-Decision: refused"
	needsBody  = "X-Weir-Decision: body-needed"
	isUnmarked = "X-Weir-Decision: "
)

const logins = `
routes: {login: POST /login}
limits:
  api: {rate: 1/h, burst: 9}
  logins: {rate: 1/h, burst: 1, per: body.email, routes: [login], secondary: true}
`

func (a reply) lacks(text string) reply {
	a.t.Helper()
	if strings.Contains(a.Body.String(), text) {
		a.t.Errorf("the body has %s: %s", text, a.Body)
	}
	return a
}

// login describes a request with a body of JSON, and more headers.
func login(headers, more string) string {
	return `{"method": "POST", "path": "/login", "headers": {"content-type": "application/json"` +
		headers + "}" + more + "}"
}

func inBase64(body string) string {
	return `, "body_base64": "` + base64.StdEncoding.EncodeToString([]byte(body)) + `"`
}

func TestCheckReturnsTheCaller(t *testing.T) {
	a := newAPI(t, withKeys, "")
	a.post(200, "/v1/check", `{"headers": {"x-api-key": "k-1"}}`).has(isAllowed).lacks("k-1").
		says(`"caller":{"tenant":"acme","user":"alice","key":"`, `"plan":"pro","attributes":{"region":"eu"}}`)
	a.post(200, "/v1/check", `{"attributes": {"user": "Zo\u00eb 100% \"\ud800\u0041"}}`).
		says(`"caller":{"user":"Zoë 100% \"` + "\uFFFD" + `A"}`)
	a.post(200, "/v1/check", "{}").says(`"caller":{"plan":"anonymous"}`)
}

func TestBodyIsAskedForOnlyWhereALimitNeedsIt(t *testing.T) {
	a := newAPI(t, logins, "")
	a.post(200, "/v1/check", `{"method": "POST", "has_body": true}`).has(isAllowed, "X-RateLimit-Remaining: 8")
	for _, length := range []string{"", `, "content-length": "9"`, `, "content-length": "0"`} {
		a.post(428, "/v1/check", login(length, `, "has_body": true`)).has(needsBody, "X-Request-Id: ")
	}
	a.post(200, "/v1/check", login("", `, "has_body": true`+inBase64(`{"email": "a"}`))).has("X-RateLimit-Remaining: 7")
	a.post(429, "/v1/check", login("", inBase64(`{"email": "a"}`))).has(isRefused)
	a.post(200, "/v1/check", login("", `, "has_body": true`+inBase64("")))
	a.post(429, "/v1/check", login("", "")) // with no word of a body, it is empty
}

func TestLargeBodyIsNotAskedForInVain(t *testing.T) {
	a := newAPI(t, logins, "")
	tooLarge := login(fmt.Sprintf(`, "content-length": "%d"`, readahead.MaxRead+1), `, "has_body": true`)
	a.post(413, "/v1/check", tooLarge).has(isRefused).says("body_too_large")
	a.post(200, "/v1/check", `{"cost": {"api": 9}}`)
	a.post(429, "/v1/check", login(`, "content-length": "1000000"`, `, "has_body": true`)).has(isRefused)

	inShadow := newAPI(t, "limits: {logins: {rate: 1/h, per: body.email, mode: shadow}}", "")
	inShadow.post(428, "/v1/check", login("", `, "has_body": true`))
	inShadow.post(200, "/v1/check", tooLarge)
}

func TestAskingForTheBodyLeavesNoTrace(t *testing.T) {
	var lookups atomic.Int64
	directory := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		lookups.Add(1)
		fmt.Fprint(w, `{"tenant": "acme"}`)
	}))
	defer directory.Close()
	a := newAPI(t, logins+"  errors: {rate: 1/h, burst: 1, count_status: [428], count_refusals: true}\n"+
		"identify: {sources: [lookup: {url: '"+directory.URL+"'}]}", "")
	told := 0
	failed := func(context.Context, *enforce.Admission, *problem.Error) { told++ }
	a.enforcer.Observe(enforce.Observer{
		Decided: func(context.Context, *enforce.Admission) { told++ }, Failed: failed, Refused: failed,
	})
	const credential = `, "authorization": "Bearer k-1"`
	a.post(428, "/v1/check", login(credential, `, "has_body": true`))
	a.post(200, "/v1/check", login(credential, inBase64("{}"))).says(`"tenant":"acme"`)
	if told != 1 || lookups.Load() != 1 {
		t.Errorf("one request was observed %d times, and looked up %d times", told, lookups.Load())
	}
}

func TestWhateverAnEndUserSendsGetsAMarkedAnswer(t *testing.T) {
	a := newAPI(t, strings.Replace(logins, "burst: 9", "burst: 99", 1), "")
	for call, status := range map[string]int{
		`{"method": "OPTIONS", "path": "*"}`:                                          200,
		`{"method": "M-SEARCH", "path": "//a/../%00?%zz#"}`:                           200,
		`{"path": "HTTP://api.example?q=://", "host": "API.example"}`:                 200,
		`{"path": "/go?to=http://other.example/", "host": "a b\u0000"}`:               200,
		`{"ip": "fe80::1%eth0"}`:                                                      200,
		`{"ip": "", "headers": {"x-forwarded-for": "unknown"}}`:                       200,
		`{"headers": {"__proto__": "\u0000\r\n\ud800", "a": "` + "\xff" + `"}}`:       200,
		`{"headers": {"cookie": "` + strings.Repeat("a", 128<<10) + `"}}`:             200,
		`{"body_base64": "\/w=="}`:                                                    200,
		`{"body": [1]}`:                                                               200,
		`{"body": 7}`:                                                                 200,
		`{"method": "G\u00c9T"}`:                                                      400,
		`{"method": "CONNECT", "path": "api.example:443"}`:                            400,
		`{"path": "/%zz"}`:                                                            400,
		`{"path": "/a\u0000"}`:                                                        400,
		`{"path": "ftp://api.example/"}`:                                              400,
		`{"path": "http://api.example\\login"}`:                                       400,
		`{"path": "http://a.example/", "headers": {":authority": "b.example"}}`:       400,
		`{"ip": "unknown"}`:                                                           400,
		`{"headers": {"": "a", "\u00e9": "b"}}`:                                       400,
		`{"body": ` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}": 400,
		login("", inBase64(`{"email": {}}`)):                                          400,
		login(`, "content-encoding": "gzip"`, inBase64("\x1f\x8b")):                   415,
	} {
		want := isRefused
		if status == http.StatusOK {
			want = isAllowed
		}
		a.post(status, "/v1/check", call).has(want)
	}
	a.post(428, "/v1/check", `{"method": "POST", "path": "http://api.example/login?a", "has_body": true}`)
}

func TestLargestBodyFitsInACall(t *testing.T) {
	const headers = 1 << 20
	if needed := base64.StdEncoding.EncodedLen(readahead.MaxRead) + headers; needed > maxCheckBytes {
		t.Errorf("a call may need %d bytes", needed)
	}
	if maxCheckBytes >= bodymem.Requests.Size/2 {
		t.Error("one sender never gets the memory for the largest call")
	}
}

func TestCallThatFindsNoMemoryIsMarked(t *testing.T) {
	const size = 1 << 20
	defer func(usual *bodymem.Pool) { bodymem.Requests = usual }(bodymem.Requests)
	bodymem.Requests = &bodymem.Pool{Size: size / 2}
	body := strings.NewReader(login("", inBase64(strings.Repeat(" ", size))))
	newAPI(t, logins, "").send(503, httptest.NewRequest(http.MethodPost, "http://localhost/v1/check", body)).has(isRefused)
	if body.Len() > 0 {
		t.Errorf("the sender was cut off with %d bytes to go", body.Len())
	}
}

func TestWrongCallIsNotMarked(t *testing.T) {
	a := newAPI(t, twoAnHour, "")
	for _, call := range []string{
		"{", `{"pth": "/"}`, `{"path": 7}`, `{"cost": {"tokens": 1}}`, `{"hold": "2h"}`, `{"has_body": "yes"}`,
		`{"caller_waits": 1}`, `{"body": "", "body_base64": ""}`, `{"headers": {"a": {}}}`, `{"attributes": "acme"}`,
	} {
		a.post(400, "/v1/check", call).has(isUnmarked)
	}
	newAPI(t, twoAnHour, "s3cret").post(401, "/v1/check", "{}").has(isUnmarked)
	required := strings.Replace(withKeys, "identify: {", "identify: {required: true, ", 1)
	newAPI(t, required, "").post(401, "/v1/check", "{}").has(isRefused).says("identity_required")
}

func TestGraphQLErrorsNeverLookLikeAnAdmission(t *testing.T) {
	schema := filepath.Join(t.TempDir(), "schema.graphql")
	if err := os.WriteFile(schema, []byte("type Query { a: Int }"), 0o600); err != nil {
		t.Fatal(err)
	}
	a := newAPI(t, "routes: {api: {match: POST /login, graphql: {schema: '"+schema+"', max_cost: 9}}}\n"+twoAnHour, "")
	a.post(428, "/v1/check", login("", `, "has_body": true`))
	a.post(200, "/v1/check", login("", inBase64(`{"query": "{a}"}`)))
	hashAlone := `{"extensions": {"persistedQuery": {"version": 1, "sha256Hash": "` + strings.Repeat("a", 64) + `"}}}`
	a.post(400, "/v1/check", login(`, "accept": "application/graphql-response+json"`, inBase64("{}"))).says(`"errors"`)
	a.post(400, "/v1/check", login("", inBase64(hashAlone))).has(isRefused).says("PersistedQueryNotFound")
}

func TestCallerWaitsForItsTurn(t *testing.T) {
	a := newAPI(t, "limits: {api: {rate: 1/h, algorithm: leaky_bucket, max_wait: 2h}}", "")
	const call = `{"caller_waits": true}`
	a.post(200, "/v1/check", call).lacks("delay_ms")
	receipt := a.post(200, "/v1/check", call).says(`"delay_ms":3600000`).receipt()
	a.elapsed.Add(int64(time.Hour + defaultHold - time.Millisecond))
	a.settle(200, receipt, "") // the hold starts with the turn
}

func TestAnswerSaysWhetherToSettle(t *testing.T) {
	for _, limit := range []string{
		"concurrency: 1", "rate: 1/h, count_status: [401]", "rate: 1/h, free_status: [304]",
		"quota: 9/day, cost: {estimate: 2, response_header: X-Used}",
	} {
		newAPI(t, "limits: {api: {"+limit+"}}", "").post(200, "/v1/check", "{}").says(`"settle":true`)
	}
	newAPI(t, twoAnHour, "").post(200, "/v1/check", "{}").lacks("settle")
}

func TestSettleReadsTheCostFromAHeader(t *testing.T) {
	a := newAPI(t, "limits: {spend: {quota: 1000/day, cost: {estimate: 100, response_header: X-Used}}}", "")
	for _, c := range []struct{ remaining, more string }{
		{"900", `, "status": 500, "headers": {"x-used": "30"}`},
		{"870", `, "headers": {"X-Used": ["30"]}, "cost": {"spend": 5}`},
		{"865", `, "status": 200, "headers": {"x-used": "many"}`},
		{"765", ""},
	} {
		got := a.post(200, "/v1/check", "{}").has("X-RateLimit-Remaining: " + c.remaining)
		a.settle(200, got.says(`"settle_headers":["x-used"]`).receipt(), c.more)
	}
}

func TestClientThatLeavesDuringItsCheckHoldsNoSlot(t *testing.T) {
	a := newAPI(t, "limits: {slot: {concurrency: 1}}", "")
	ctx, leave := context.WithCancel(t.Context())
	a.enforcer.Observe(enforce.Observer{Decided: func(context.Context, *enforce.Admission) { leave() }})
	a.send(503, newRequest(http.MethodPost, "/v1/check", "{}").WithContext(ctx))
	a.post(200, "/v1/check", "{}")
	a.post(429, "/v1/check", "{}")
}
