package cli

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/internal/xslices"
)

func runCheck(t *testing.T, args string, wantCode int) (report checkReport) {
	t.Helper()
	code, stdout, stderr := run(t, "check --json "+args)
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || code != wantCode || report.OK != (code == 0) {
		t.Fatalf("check %s: exit code %d, %v\n%s%s", args, code, err, stdout, stderr)
	}
	return report
}

func wantPlaces(t *testing.T, notes []checkNote, want ...string) {
	t.Helper()
	if got := xslices.Map(notes, func(n checkNote) string { return n.Place }); !slices.Equal(got, want) {
		t.Errorf("got %q, want the places %q", notes, want)
	}
}

func TestEveryShippedPolicyPassesCheck(t *testing.T) {
	examples := map[string]int{}
	t.Chdir(testenv.Root(t))
	for _, folder := range []string{"examples", "packaging"} {
		err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == "weir.yaml" {
				examples[filepath.ToSlash(path)] = len(runCheck(t, path, 0).Examples)
			}
			if err == nil && entry.Name() == "values.yaml" {
				checkChartPolicy(t, path)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if len(examples) < 8 || examples["examples/weir.yaml"] == 0 || examples["examples/saas/weir.yaml"] == 0 {
		t.Errorf("checked only %v", examples)
	}
}

// checkChartPolicy checks the policy in a file of values for the Helm chart, if it has one.
func checkChartPolicy(t *testing.T, path string) {
	t.Helper()
	var values struct{ Policy string }
	text, err := os.ReadFile(path)
	if err := errors.Join(err, yaml.Unmarshal(text, &values)); err != nil {
		t.Fatal(err)
	}
	if values.Policy != "" {
		policy := filepath.Join(t.TempDir(), "weir.yaml")
		writeFile(t, policy, values.Policy)
		runCheck(t, policy, 0)
	}
}

func TestInitWritesAnExampleThatPasses(t *testing.T) {
	for _, flags := range []string{
		"", "--abuse scraping,logins,spikes", "--existing traffic", "--plans free,pro --api graphql", "--rate 1M/s",
		"--abuse scraping --rate 0.5/s",
	} {
		t.Chdir(t.TempDir())
		wantRun(t, "init --yes "+flags, 0, ``)
		if report := runCheck(t, "weir.yaml", 0); len(report.Examples) != 1 {
			t.Errorf("%s: %+v", flags, report)
		}
	}
}

func TestCheckRefusesWhatServeRefuses(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "weir.yaml", "limits: {api: {rate: 1/s}}")
	writeFile(t, "wrong.yaml", "limits: {api: {rate: 1/s}}\nexamples: {a: {refused_by: b}}")
	writeFile(t, "keys.yaml", "identify: {sources: {api_key: {file: absent.csv}}}\nlimits: {api: {rate: 1/s}}")
	for _, args := range []string{
		"--policy wrong.yaml", "--policy keys.yaml", "--policy absent.yaml", "--limit fast", "--envoy-config absent",
		"--limit 1/s --token-file absent", "--limit 1/s --tls-cert weir.yaml", "--limit 1/s --store nonsense",
		"--limit 1/s --tls-cert weir.yaml --tls-key weir.yaml", "--limit 1/s --database postgres://localhost/a",
		"--limit 1/s --data weir.yaml", "--limit 1/s --upstream-key k", "--limit 1/s --region eu",
		"--limit 1/s --listen 8080", "--limit 1/s --admin :0", "--limit 1/s --grpc :0", "--limit 1/s --stop-delay soon",
		"--limit 1/s --max-connections 2000000000", "--limit 1/s --upstream-ca weir.yaml",
		"--limit 1/s --access-log absent/log", "--limit 1/s --access-log .",
	} {
		code, _, served := run(t, "serve "+args)
		faults := runCheck(t, args, 2).Faults
		if code != 2 || len(faults) != 1 || !strings.Contains(served, faults[0].Message) {
			t.Errorf("%s: serve exits with %d and says %q; check says %q", args, code, served, faults)
		}
	}
}

func TestCheckReportsEveryFaultAtOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "keys.csv", "key,tenant\n\"")
	writeFile(t, "weir.yaml", `identify: {sources: {api_key: {file: keys.csv}}}
routes: {q: {match: /q, graphql: {schema: absent.graphql}}}
limits: {api: {credits: true}}`)
	t.Setenv("WEIR_STOP_DELAY", "soon")
	report := runCheck(t, "weir.yaml --store-timeout x --log-format xml --store redis://a.invalid --token-file absent "+
		"--degraded-log absent/log --upstream http://localhost:9 --listen :9 --admin 127.0.0.1:9", 2)
	wantPlaces(t, report.Faults, "--store-timeout", "--log-format", "WEIR_STOP_DELAY", "--token-file", "--degraded-log",
		"--admin", "--upstream", "weir.yaml:3:10", "weir.yaml:2:43", "keys.csv:2")
}

func TestCheckNamesTelemetryThatServeWouldIgnore(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector.invalid")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
	t.Setenv("OTEL_LOGS_EXPORTER", "otlp")
	wantPlaces(t, runCheck(t, "--limit 1/s", 0).Warnings, "OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_LOGS_EXPORTER")
	if _, stdout, _ := run(t, "check --limit 1/s"); !strings.Contains(stdout, "warning: OTEL_LOGS_EXPORTER: ") {
		t.Error(stdout)
	}
}

func TestCheckNeitherListensNorDialsNorWrites(t *testing.T) {
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	address := server.Listener.Addr().String()
	t.Chdir(t.TempDir())
	t.Setenv("AUTH", server.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	writeFile(t, "weir.yaml", `
identify:
  sources: [{jwt: {jwks: "${AUTH}", issuer: a, audience: a}}, {lookup: {url: "${AUTH}", on_failure: anonymous}}]
limits: {api: {quota: 1/day}}
examples: {a: {headers: {Authorization: Bearer a.b.c}, allowed: 1}}`)
	report := runCheck(t, "weir.yaml --data data --degraded-log log --access-log access --listen "+takenAddress(t)+
		" --upstream "+server.URL+" --store redis://"+address+" --database postgres://"+address+"/a", 1)
	if reason := report.Examples[0].Reason; !strings.Contains(reason, "cannot be verified") {
		t.Error(reason)
	}
	response, err := http.Get(server.URL) // whatever came before it has now been accepted
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	if files, _ := os.ReadDir("."); len(files) != 1 || connections.Load() != 1 {
		t.Errorf("there are the files %v, and %d connections", files, connections.Load())
	}
}

func TestCheckWithoutSecrets(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "weir.yaml", `identify:
  sources:
    - api_key: {file: keys.csv}
    - lookup: {url: "${ABSENT_URL}", headers: {A: "Bearer ${ABSENT_TOKEN}", B: {env: ABSENT_TOKEN}}}
webhooks: {url: "${ABSENT_URL}", secret_file: secret}
limits: {api: {rate: "${RATE}"}}
examples: {a: {caller: {tenant: a}, allowed: 2, refused_by: api}}`)
	const args = "weir.yaml --admin :8081 --tls-cert c --tls-key k --store redis://a.invalid --store-password-file p " +
		"--database postgres://a.invalid/a"
	wantPlaces(t, runCheck(t, args+" --without-secrets", 2).Faults, "weir.yaml:6:22")
	t.Setenv("RATE", "2/min")
	wantPlaces(t, runCheck(t, args, 2).Faults,
		"--store", "", "weir.yaml:4:21", "weir.yaml:4:51", "weir.yaml:5:17", "--admin")
	report := runCheck(t, args+" --without-secrets", 0)
	if len(report.Skipped) != 9 || !report.Examples[0].Passed {
		t.Errorf("%+v", report)
	}
}

func TestCheckPrintsAFailedExample(t *testing.T) {
	t.Chdir(t.TempDir())
	const limits = "limits: {api: {rate: 10/min}}\n"
	writeFile(t, "old.yaml", limits)
	writeFile(t, "weir.yaml", limits+"examples:\n  the 10th:\n    allowed: 9\n    refused_by: api\n")
	wantRun(t, "check weir.yaml", 1, `^weir.yaml:5:5: the example "the 10th" fails: request 10 should be refused by api, `+
		`and it was allowed; .*\n1 of 1 example failed.\n\|$`)
	_, same, _ := run(t, "diff old.yaml old.yaml")
	if code, stdout, _ := run(t, "diff old.yaml weir.yaml"); code != 0 || stdout != same {
		t.Errorf("examples show as a change: %s", stdout)
	}
}

func TestNoCommandShowsASecretFromAVariable(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("SECRET", "hunter2x")
	writeFile(t, "old.yaml", "limits: {api: {rate: 1/s}}")
	writeFile(t, "weir.yaml", `
identify: {sources: {lookup: {url: "http://a.invalid/${SECRET}", headers: {A: "${SECRET}"}}}}
routes: {feed: "/feed/{token}"}
limits:
  api: {rate: 1/s, when: {header.x-internal: "${SECRET}"}}
  feed: {rate: 1/s, routes: feed, when: {path.token: "${SECRET}"}}
webhooks: {url: "http://a.invalid/${SECRET}", secret_file: "${SECRET}"}`)
	for _, line := range []string{
		"docs --policy weir.yaml", "explain --policy weir.yaml -H x-internal:hunter2x / --json", "diff old.yaml weir.yaml",
		"lint weir.yaml", "check weir.yaml", "check weir.yaml --without-secrets", "serve --policy weir.yaml",
	} {
		_, stdout, stderr := run(t, line)
		if all := stdout + stderr; strings.Contains(all, "hunter2x") || strings.Contains(all, "--help") {
			t.Errorf("%s:\n%s", line, all)
		}
	}
}

func TestOnlyCheckNeedsTheVariablesOfExamples(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "keys.csv", "key,tenant\ntest-key,acme\n")
	writeFile(t, "weir.yaml", `version: 2
identify: {required: true, sources: {api_key: {file: keys.csv}}}
limits: {api: {rate: 1/min}}
examples:
  With a key: {headers: {X-API-Key: "${TEST_KEY}"}, allowed: 1, refused_by: api}
  with none: {refused_by: identity_required}`)
	wantRun(t, "explain --policy weir.yaml -H X-API-Key:test-key /", 0, `tenant=acme`) // which loads it as serve does
	wantRun(t, "check weir.yaml", 1, `^weir.yaml:5:37: the example "With a key" fails: the variable TEST_KEY is not set\n`)
	report := runCheck(t, "weir.yaml --without-secrets", 0)
	wantPlaces(t, report.Skipped, "weir.yaml:5:37")
	t.Setenv("TEST_KEY", "test-key")
	if all := runCheck(t, "weir.yaml --without-secrets", 0); len(report.Examples) != 1 || len(all.Examples) != 2 {
		t.Errorf("without the variable %+v, and with it %+v", report, all)
	}
}

func TestCommandsThatDescribeAPolicyNeedNoSecrets(t *testing.T) {
	t.Chdir(t.TempDir())
	const text = `version: 2
identify: {sources: {lookup: {url: "${ABSENT_URL}", headers: {A: "${ABSENT}"}}}}
routes: {feed: "/feed/{token}"}
limits:
  api: {rate: 1/s}
  some: {rate: 1/s, routes: feed, when: {header.a: "${ABSENT}", body.a: "${ABSENT}", path.token: "${ABSENT}"}}
  one: {rate: 1/s, when: {key: "${ABSENT}"}}
webhooks: [{url: "${ABSENT_URL}/a", secret_file: s}, {url: "${ABSENT_URL}/b", secret_file: s}]`
	writeFile(t, "weir.yaml", text)
	writeFile(t, "moved.yaml", "\n"+text)
	writeFile(t, "old.yaml", "limits: {api: {rate: 1/s}}")
	wantRun(t, "diff weir.yaml moved.yaml", 0, `no caller gains or loses`)
	for _, line := range []string{
		"lint weir.yaml", "diff old.yaml weir.yaml --notice", "docs --policy weir.yaml",
		"export envoy --policy weir.yaml", "export nginx --policy weir.yaml",
	} {
		code, stdout, stderr := run(t, line)
		if code == exitWrongCall || strings.Contains(stdout+stderr, "unset-") {
			t.Errorf("%s: exit code %d\n%s%s", line, code, stdout, stderr)
		}
	}
	runCheck(t, "weir.yaml --without-secrets", 0)
	wantRun(t, "explain --policy weir.yaml /", exitWrongCall, `ABSENT_URL is not set`)
}
