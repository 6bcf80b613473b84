package cli

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/admin"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/internal/web/problem"
)

const operatedPolicy = `identify:
  sources: [{api_key: {header: X-API-Key, file: keys.csv}}, {lookup: {url: "http://127.0.0.1"}}]
plans: {pro: {}}
limits:
  api: {rate: 100/min, burst: 20, boost: {rate: 2x, lasts: 1h, per_month: 3}}
  monthly: {quota: 1000/month}
  seat: {per: [tenant, user], rate: 60/min}
`

// startAdmin serves the admin API of a policy in a new working directory, and points the commands at it.
func startAdmin(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	writeFile(t, "weir.yaml", operatedPolicy)
	writeFile(t, "keys.csv", "key_sha256,tenant,user\n0b2c109e25ac7d47"+strings.Repeat("0", 48)+",acme,alice\n"+
		strings.Repeat("1", 64)+",globex,bob\n")
	logger := slog.New(slog.DiscardHandler)
	enforcer, err := enforce.Load("weir.yaml", enforce.Config{Logger: logger})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = enforcer.Close() })
	guard, _ := problem.NewGuard("s3cret")
	server := httptest.NewServer(admin.New(enforcer, nil, guard))
	t.Cleanup(server.Close)
	t.Setenv("WEIR_ADMIN", server.Listener.Addr().String())
	t.Setenv("WEIR_TOKEN", "s3cret\n")
}

// wantRun runs a line with quotes as a shell does, and matches its stdout and then its stderr, with | between.
func wantRun(t *testing.T, line string, code int, pattern string) {
	t.Helper()
	var args []string
	for _, word := range shellWord.FindAllString(line, -1) {
		args = append(args, strings.Trim(word, `"'`))
	}
	var out, errs bytes.Buffer
	got := Run(t.Context(), args, &out, &errs)
	output := out.String() + "|" + errs.String()
	if got != code || !regexp.MustCompile("(?s)"+pattern).MatchString(output) || strings.Contains(output, "s3cret") {
		t.Errorf("weir %s: exit code %d, output:\n%s\nwant %d and %s", line, got, output, code, pattern)
	}
}

func TestOperatingExamplesRun(t *testing.T) {
	startAdmin(t)
	for _, command := range []string{
		"override set", "override list", "override remove", "override log", "override", "usage", "reset",
		"forget", "keys add", "keys list", "keys revoke",
	} {
		wantRun(t, command+" --help", 0, `\nExamples:\n(  weir [^\n]*\n)+\|$`)
		cmd, _, _ := newRoot().Find(strings.Fields(command))
		for line := range strings.Lines(cmd.Example) {
			if strings.Contains(line, "--admin") {
				continue // it names a server that is not this test's
			}
			wantRun(t, strings.TrimPrefix(line, "  weir "), 0, `^[^|]`)
		}
	}
}

func TestOperatingOutput(t *testing.T) {
	startAdmin(t)
	wantRun(t, "override list", 0, `^\|No overrides`)
	wantRun(t, "override set --limit api --subject tenant=acme --unlimited --by me --reason 'a\x1b[2J\tb' "+
		"--starts 2999-01-31 --expires 2d", 0,
		`starts 2999-01-31T00:00:00Z +2999-02-02T00:00:00Z +me +"a\\x1b\[2J\\tb"\n\|warning: .*--data`)
	wantRun(t, "usage --subject tenant=acme", 0, `no known plan.*monthly +tenant=acme +0 +1000 +1000.*\|Left out seat`)
	wantRun(t, "reset --subject tenant=acme --limit seat", 1, `^Nothing was reset[^|]*\|Left out seat[^\n]*\n$`)
}

func TestOperatingWrongCalls(t *testing.T) {
	startAdmin(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "{}")
	}))
	defer other.Close()
	const set = "override set --limit api --subject tenant=acme --reason x"
	free := testenv.FreeAddr(t)
	for line, want := range map[string]string{
		"override":                          `set, list, remove, log`,
		"override sett --limit api":         `set, list, remove, log`,
		"override set --limit api":          `needs --subject and --reason`,
		set:                                 `needs numbers`,
		set + " --quota 5/day":              `quota`,
		set + " --unlimited --expires soon": `--expires: "soon" is not a duration`,
		set + " --unlimited --starts 2030-01-31T09:00":  `--starts: .*with its zone`,
		set + " --unlimited --admin " + other.URL:       `--admin: .*not as Weir's admin API`,
		"override remove --limit api --subject user=7":  `no such override`,
		"usage --subject acme":                          `tenant=acme`,
		"usage --subject user=7 --plan por":             `no plan "por".*pro`,
		"override list --token=":                        `wants its token`,
		"override list --token other":                   `--token: .*another token`,
		"override list --admin " + free:                 `nothing answers at ` + free + `.*weir serve`,
		"override list --admin 8081":                    `--admin: want HOST:PORT`,
		"override list --admin http://a:s3cret@" + free: `no password`,
	} {
		wantRun(t, line, 2, `^\|weir: .*`+want)
	}
}

func TestParseMoment(t *testing.T) {
	from := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"48h": "2030-01-03T12:00:00Z", "2 days": "2030-01-03T12:00:00Z", "2030-02-01": "2030-02-01T00:00:00Z",
		"2030-02-01T09:00:00+01:00": "2030-02-01T08:00:00Z", "2030-02-01 09:00z": "2030-02-01T09:00:00Z",
		"01/02/2030": "", "2030-02-30": "", "-1h": "", "48": "",
	} {
		if got, err := parseMoment(text, from); describeTime(got) != want {
			t.Errorf("%q is %v (%v), want %s", text, got, err, want)
		}
	}
}

func TestUnknownSubjectNeedsForce(t *testing.T) {
	startAdmin(t)
	for _, line := range []string{"reset", "override set --limit monthly --quota 5/month --reason x"} {
		line += " --subject tenant=acmee"
		wantRun(t, line, 2, `^\|weir: No such subject is known: tenant=acmee. Did you mean tenant=acme\?.*--force`)
		wantRun(t, "usage --subject tenant=acmee", 0, `\|warning: No such subject is known`)
		wantRun(t, line+" --force", 0, `tenant=acmee`)
	}
}

func TestStackIsListedAndEachIsRemovedByItsID(t *testing.T) {
	startAdmin(t)
	const stack = " --limit monthly --subject tenant=acme --reason x"
	wantRun(t, "override set --quota 5000/month --expires 6h"+stack, 0, `5000/month +active`)
	wantRun(t, "override set --quota 0/month"+stack, 0,
		`0/month +covered.*5000/month +active.*\|.*not in force while another lies over it \(quota 5000/month, until .*--id`)
	wantRun(t, "override remove"+stack, 2, `several overrides.*\(quota 5000/month, until .*\(quota 0/month\)`)
	var listed bytes.Buffer
	Run(t.Context(), []string{"override", "list"}, &listed, io.Discard)
	id := regexp.MustCompile(`(?m)^[0-9a-f]{12}`).FindString(listed.String())
	wantRun(t, "override remove --id "+id, 0, `^Removed the override `+id)
	wantRun(t, "override remove --id "+id, 2, `no such override`)
	wantRun(t, "override remove --limit monthly", 2, `needs --limit and --subject, or --id`)
	wantRun(t, "override list", 0, `^ID [^\n]*\n[^\n]* quota 0/month +active[^\n]*\n\|`)
}

// answerAsAdmin points the commands at an admin API that has one answer.
func answerAsAdmin(t *testing.T, status int, body string) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(admin.VersionHeader, "1")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	t.Setenv("WEIR_ADMIN", server.Listener.Addr().String())
}

func TestStaleListDoesNotBlameRedisAlone(t *testing.T) {
	answerAsAdmin(t, http.StatusOK, `{"overrides": [], "durable": true, "stale": true}`)
	wantRun(t, "override list", 0, `warning: the database, or Redis`)
}

func TestCallThatAnEarlierReleaseLacks(t *testing.T) {
	answerAsAdmin(t, http.StatusNotFound,
		`{"code": "not_found", "detail": "This is Weir's admin API, which /v1/openapi.yaml describes."}`)
	wantRun(t, "report", 2, `does not have this call; it may be of an earlier release`)
}
