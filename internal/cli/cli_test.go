package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

// stopOn ends a command once it has written one of the texts that show that it serves.
type stopOn struct {
	bytes.Buffer
	stop context.CancelFunc
}

func (s *stopOn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("serving")) || bytes.Contains(p, []byte("Ctrl-C")) {
		s.stop()
	}
	return s.Buffer.Write(p)
}

// run runs a command line, and stops it if it gets as far as serving.
func run(t *testing.T, line string) (code int, stdout, stderr string) {
	t.Helper()
	t.Setenv("WEIR_LISTEN", "127.0.0.1:0")
	t.Setenv("WEIR_ADMIN", "127.0.0.1:0")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	out, errs := &stopOn{stop: stop}, &stopOn{stop: stop}
	code = Run(ctx, strings.Fields(line), out, errs)
	return code, out.String(), errs.String()
}

func takenAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func writeFile(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestWrongCalls(t *testing.T) {
	taken, free := takenAddress(t), testenv.FreeAddr(t)
	t.Chdir(t.TempDir())
	writeFile(t, "bad.yaml", "limits:\n  a: {rate: 1/min, brust: 2}\n  b: {rate: fast}\n")
	serve := "serve --upstream http://" + free
	good := serve + " --limit 1/s"
	for _, c := range []struct{ variable, line, want string }{
		{"", "serv", `(?s)unknown command "serv".*serve`},
		{"", "serve --limt 1/s", `unknown flag: --limt; see "weir serve --help"`},
		{"", "serve redis://:hunter2@" + free, `flags only`},
		{"", "serve --limit 1/s --listen :0", `--listen: :0 is open to other machines.*--token`},
		{"", good + " --admin :0", `--admin: :0 is open to other machines.*--token`},
		{"", "demo --admin :0", `--admin: :0 is open to other machines.*no token`},
		{"WEIR_TOKEN=hunter2 hunter2", good, `WEIR_TOKEN: .*no spaces`},
		{"", good + " --data bad.yaml", `--data: .*data directory.*bad.yaml`},
		{"", serve + " --policy bad.yaml --data kept", `--policy: .*\nbad.yaml:2:\d+: `},
		{"", serve, `needs limits.*--limit.*--policy`},
		{"", good + " --policy a.yaml", `--limit and --policy both`},
		{"", serve + " --limit 100", `--limit: .*100`},
		{"WEIR_LIMIT=100/fortnight", serve, `WEIR_LIMIT: .*fortnight`},
		{"", serve + " --policy missing.yaml", `(?s)--policy: .*missing.yaml`},
		{"", serve + " --policy bad.yaml", `(?m)^bad.yaml:2:\d+: .*burst.*\nbad.yaml:3:\d+: .*fast`},
		{"", "serve --limit 1/s --upstream " + free, `--upstream: want an http://`},
		{"", "serve --limit 1/s --upstream http://me:hunter2@" + free, `--upstream: .*password`},
		{"", "serve --limit 1/s --upstream http://" + free + "?key=hunter2", `--upstream: .*query`},
		{"", "serve --limit 1/s --upstream http://127.0.0.1:99999", `--upstream: the port is 99999`},
		{"", good + " --listen " + free, `--upstream: .* is where Weir itself listens`},
		{"", good + " --listen " + taken, `--listen: .*` + taken + `.*in use`},
		{"", good + " --admin " + taken, `--admin: .*` + taken + `.*in use`},
		{"", good + " --listen 9000", `--listen: "9000" is not HOST:PORT`},
		{"", good + " --admin=", `--admin: "" is not HOST:PORT`},
		{"", good + " --store http://:hunter2@" + free, `--store: .*redis://`},
		{"", good + " --store redis://" + free + " --degraded-log no/such.log", `--degraded-log: .*no/such.log`},
		{"", good + " --store-timeout 100", `--store-timeout: .*such as 250ms`},
		{"WEIR_STOP_TIMEOUT=0s", good, `WEIR_STOP_TIMEOUT: .*above zero`},
		{"", good + " --log-format xml", `--log-format: .*text.*json`},
		{"", "demo --listen 9000", `--listen: "9000" is not HOST:PORT`},
	} {
		t.Run(c.want, func(t *testing.T) {
			if name, value, ok := strings.Cut(c.variable, "="); ok {
				t.Setenv(name, value)
			}
			code, stdout, stderr := run(t, c.line)
			if code != 2 || stdout != "" || !regexp.MustCompile(c.want).MatchString(stderr) ||
				strings.Contains(stderr, "hunter2") {
				t.Errorf("weir %s: exit code %d, stdout %q, stderr %q", c.line, code, stdout, stderr)
			}
		})
	}
}

func TestTokenOpensTheListenersToOtherMachines(t *testing.T) {
	for _, role := range []string{"", " --upstream http://" + testenv.FreeAddr(t)} {
		code, _, stderr := run(t, "serve --limit 1/s --listen :0 --admin :0 --token hunter2"+role)
		if code != 0 || !strings.Contains(stderr, "serving") || strings.Contains(stderr, "hunter2") {
			t.Errorf("exit code %d, stderr %q", code, stderr)
		}
	}
}

func TestRefusedPasswordExits2(t *testing.T) {
	redis := redistest.Start(t, "--requirepass", "right")
	code, _, stderr := run(t, "serve --limit 1/s --store-timeout 10s --upstream http://"+testenv.FreeAddr(t)+
		" --store redis://:hunter2@"+redis.Addr())
	if code != 2 || !strings.HasPrefix(stderr, "weir: --store: ") || strings.Contains(stderr, "hunter2") {
		t.Errorf("exit code %d, stderr %q", code, stderr)
	}
}

func TestEnvironmentFillsInForFlags(t *testing.T) {
	upstream := "http://" + testenv.FreeAddr(t)
	t.Setenv("WEIR_UPSTREAM", upstream)
	t.Setenv("WEIR_LOG_FORMAT", "json")
	t.Setenv("WEIR_LIMIT", "the flag wins")
	t.Setenv("WEIR_STOP_TIMEOUT", "")
	code, _, stderr := run(t, "serve --limit 1,000/h")
	var first struct{ Msg, Listen, Upstream string }
	err := json.NewDecoder(strings.NewReader(stderr)).Decode(&first)
	if code != 0 || err != nil || first.Upstream != upstream || strings.HasSuffix(first.Listen, ":0") {
		t.Errorf("exit code %d, stderr %q", code, stderr)
	}
}

func TestDemoMovesOffTakenPorts(t *testing.T) {
	taken := takenAddress(t)
	code, stdout, stderr := run(t, "demo --listen "+taken+" --admin "+taken)
	if code != 0 || !strings.Contains(stdout, "429") || strings.Contains(stdout, taken) ||
		strings.Count(stderr, taken+" is taken") != 2 {
		t.Errorf("exit code %d, stdout %q, stderr %q", code, stdout, stderr)
	}
}

func readManual(t *testing.T) string {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "guides", "proxy.md"))
	if err != nil {
		t.Fatal(err)
	}
	return string(manual)
}

func TestExamplesServe(t *testing.T) {
	examples := regexp.MustCompile(`(?m)^ *(?:(WEIR_\w+)=(\S+) )?weir (serve .*)$`).
		FindAllStringSubmatch(readManual(t)+newServe().Example, -1)
	if len(examples) < 5 {
		t.Fatalf("found only the examples %q", examples)
	}
	ours := strings.NewReplacer(
		"localhost:3000", testenv.FreeAddr(t), "redis://localhost", redistest.Start(t).URL(), ":8080", "127.0.0.1:0",
		":8082", ":0")
	t.Chdir(t.TempDir())
	writeFile(t, "weir.yaml", "limits:\n  api: {rate: 100/min, per: ip}\n")
	for _, example := range examples {
		t.Run(example[3], func(t *testing.T) {
			if example[1] != "" {
				t.Setenv(example[1], ours.Replace(example[2]))
			}
			if code, _, stderr := run(t, ours.Replace(example[3])); code != 0 || !strings.Contains(stderr, "serving") {
				t.Errorf("exit code %d, stderr %q", code, stderr)
			}
		})
	}
}

func TestResultThatCannotBeWrittenExits2(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "weir.yaml", "limits: {api: {rate: 100/min, per: global}}")
	closed, err := os.Create("closed")
	if err := errors.Join(err, closed.Close()); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{"version", "lint weir.yaml", "docs --policy weir.yaml", "export grafana"} {
		var stderr strings.Builder
		if code := Run(t.Context(), strings.Fields(line), closed, &stderr); code != 2 ||
			!strings.Contains(stderr.String(), "write closed") {
			t.Errorf("weir %s: exit code %d, stderr %q", line, code, &stderr)
		}
	}
}

func TestAMisplacedArgumentIsGivenItsFlag(t *testing.T) {
	wantRun(t, "docs weir.yaml", exitWrongCall, `a policy goes after --policy`)
	wantRun(t, "export envoy weir.yaml", exitWrongCall, `export envoy takes flags only.*after --policy`)
	wantRun(t, "credits list acme", exitWrongCall, `a tenant goes after --tenant`)
	wantRun(t, "validate weir.yaml", exitWrongCall, `Did you mean this\?\s+check`)
}
