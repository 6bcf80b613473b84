package cli

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/admin"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

func TestPastTimes(t *testing.T) {
	berlin, _ := time.LoadLocation("Europe/Berlin")
	now := time.Date(2030, 4, 1, 9, 30, 0, 0, berlin) // a Monday, and the day after the clocks went forward
	for text, want := range map[string]string{
		"9:02":                    "2030-04-01T09:02:00+02:00",
		"09:32":                   "2030-04-01T09:32:00+02:00",
		"14:02":                   "2030-03-31T14:02:00+02:00",
		"14.02":                   "2030-03-31T14:02:00+02:00",
		"2:02 PM":                 "2030-03-31T14:02:00+02:00",
		"2pm CEST":                "2030-03-31T14:00:00+02:00",
		"07:02:30 utc":            "2030-04-01T07:02:30Z",
		"09:02Z":                  "2030-03-31T09:02:00Z",
		"yesterday 01:02":         "2030-03-31T01:02:00+01:00",
		"today":                   "2030-04-01T00:00:00+02:00",
		"Sat 14:02":               "2030-03-30T14:02:00+01:00",
		"monday 14:02":            "2030-03-25T14:02:00+01:00",
		"14:02 America/New_York":  "2030-03-31T14:02:00-04:00",
		"2030-03-29 14:02":        "2030-03-29T14:02:00+01:00",
		"2030-03-29T14:02+05:30":  "2030-03-29T14:02:00+05:30",
		"2030-03-29T14:02:07.25Z": "2030-03-29T14:02:07Z",
		"10 min ago":              "2030-04-01T09:20:00+02:00",
		"25:00":                   "",
		"14":                      "",
		"soon":                    "",
		"14:02 EST":               "",
		"2030-02-30 14:02":        "",
		"long ago":                "",
	} {
		got, err := parsePastTime(text, now)
		if (err != nil) != (want == "") || err == nil && got.Format(time.RFC3339) != want {
			t.Errorf("%q: got %v and %v, want %s", text, got, err, want)
		}
	}
}

// serveRefusals points the commands at an enforcer that keeps its refusals, and whose clock stands still.
func serveRefusals(t *testing.T, policy string) *enforce.Enforcer {
	t.Helper()
	now := time.Date(2030, 1, 31, 14, 2, 7, 0, time.UTC)
	config := enforce.Config{Logger: slog.New(slog.DiscardHandler), Clock: func() time.Time { return now }}
	rec, err := record.Open(t.Context(), record.Config{}, &config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rec.Close() })
	e, err := enforce.Parse([]byte(policy), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	server := httptest.NewServer(admin.New(e, rec, problem.Guard{}))
	t.Cleanup(server.Close)
	t.Setenv("WEIR_ADMIN", server.Listener.Addr().String())
	return e
}

func TestWhy(t *testing.T) {
	e := serveRefusals(t, "limits: {api: {rate: 1/h, burst: 1}}")
	send := func(id ...string) string {
		var a enforce.Admission
		header := http.Header{"X-Request-Id": id}
		_ = e.Admit(t.Context(), &request.Request{
			Method: "GET", Path: "/", Header: header, Caller: &request.Caller{Tenant: "acme"},
		}, &a)
		return a.RequestID()
	}
	send("allowed")
	send("theirs")
	for range 30 {
		send()
	}
	dropped := send()

	wantRun(t, "why theirs", 0, `^Request theirs was refused at .*got 429.*"api" \(1/h.*had used 1 of 1.*again in 1 h`)
	wantRun(t, "why "+dropped, 0,
		`^That request was refused at .*not kept.*neighbours.*had used 1 of 1.*tenant=acme +api +\w+ +32 +20`)
	wantRun(t, "why allowed", 1, `^\|No refusal with that id.*add --tenant and --at`)
	wantRun(t, `why --tenant acme --at "2030-01-31 15:02 Europe/Berlin"`, 0, `refused at 2030-01-31 15:02:07 CET.*\|$`)
	wantRun(t, `why --tenant acme --at "2030-01-31 14:05 UTC"`, 0, `14:02:07 UTC.*\|.*within five minutes`)
	wantRun(t, `why --tenant acme --at "2030-01-31 14:30 UTC"`, 1,
		`^\|No refusal was found for tenant=acme from 2030-01-31 14:25:00 UTC`)
	wantRun(t, "why --subject user=7 --json", 1, `"refusals": \[\]`)
	wantRun(t, "why --at noonish", 2, `--at: want a time`)
	wantRun(t, "why --subject body.email=a", 2, `"subject" takes tenant`)
}

func TestKeyThatWhyShowsCanBeReset(t *testing.T) {
	e := serveRefusals(t, "limits: {login: {rate: 1/h, per: header.X-Email}}")
	allowed := func() bool {
		var a enforce.Admission
		header := http.Header{"X-Request-Id": {"theirs"}, "X-Email": {"a@example.com"}}
		_ = e.Admit(t.Context(), &request.Request{Method: "GET", Path: "/", Header: header}, &a)
		return a.Allowed
	}
	if !allowed() || allowed() {
		t.Fatal("want only the first request allowed")
	}

	var out strings.Builder
	Run(t.Context(), []string{"why", "theirs"}, &out, &out)
	explanation := out.String()
	key := regexp.MustCompile(`header\.\S+=\S+`).FindString(explanation)
	wantRun(t, "reset --subject "+key, 0, `login +`+regexp.QuoteMeta(key)+` +1 `)
	if !allowed() {
		t.Errorf("a reset of %q changed nothing, after\n%s", key, explanation)
	}
	wantRun(t, "keys add --tenant acme", exitWrongCall, `no tenant "acme".*weir tenants set`)
}
