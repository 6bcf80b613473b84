package cli

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

// envoyManual returns the page, in a directory that has the files of its examples.
func envoyManual(t *testing.T) string {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "guides", "envoy.md"))
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	if err := os.Mkdir("ratelimit", 0o700); err != nil {
		t.Fatal(err)
	}
	writeFile(t, "ratelimit/api.yaml", string(regexp.MustCompile("(?s)```yaml\n(domain:.*?)```").FindSubmatch(manual)[1]))
	writeFile(t, "weir.yaml", "limits:\n  api: {rate: 1000/day, per: ip}\ncapacity: {max_in_flight: 4}\n"+
		"endpoints: {usage: /rate_limit}\n")
	return string(manual)
}

func TestEnvoyManualServes(t *testing.T) {
	manual := envoyManual(t)
	body := regexp.MustCompile(`/json -d '(.*)'`).FindStringSubmatch(manual)[1]
	examples := regexp.MustCompile(`(?m)^weir (serve .*)$`).FindAllStringSubmatch(manual, -1)
	if len(examples) != 2 {
		t.Fatalf("found the examples %q", examples)
	}
	ours := strings.NewReplacer("redis://localhost", redistest.Start(t).URL()+" --store-timeout 10s", ":8082", ":0")
	for _, example := range examples {
		ctx, stop := context.WithCancel(t.Context())
		log, exit := new(testenv.Buffer), make(chan int, 1)
		line := ours.Replace(example[1]) + " --listen 127.0.0.1:0 --admin 127.0.0.1:0"
		go func() { exit <- Run(ctx, strings.Fields(line), io.Discard, log) }()
		var at []string
		testenv.Eventually(t, line, func() bool {
			at = regexp.MustCompile(`serving listen=(\S+) admin=(\S+) grpc=(\S+)`).FindStringSubmatch(log.String())
			return at != nil
		})
		midnight := time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)
		if got := askOverGRPC(t, at[3], body); got.GetStatuses()[0].GetLimitRemaining() != 999 {
			t.Errorf("weir %s answered %v", line, got)
		}
		expectText(t, http.MethodGet, at[2]+"/healthz", "", "ok")
		expectText(t, http.MethodGet, at[2]+"/readyz", "", `"ready"`)
		expectText(t, http.MethodGet, at[2]+"/metrics", "", `duration_seconds_count{outcome="allowed"} 1`)
		if strings.Contains(line, "--envoy-config") {
			expectText(t, http.MethodGet, at[1]+"/healthcheck", "", "OK")
			writeFile(t, "ratelimit/api.yaml", "{domain: api, descriptors: [{key: remote_address, rate_limit: "+
				"{unit: day, requests_per_unit: 50}}]}")
			testenv.Eventually(t, "the reload", func() bool { return strings.Contains(log.String(), "reloaded") })
			remaining := ":48"
			if time.Until(midnight) < testenv.Patience {
				remaining = ":4" // the first call may count on another day
			}
			expectText(t, http.MethodPost, at[1]+"/json", body, remaining)
		} else {
			for _, warning := range []string{"does not apply capacity", "does not serve endpoints"} {
				if !strings.Contains(log.String(), warning) {
					t.Errorf("no warning that it %s in %s", warning, log)
				}
			}
		}
		if stop(); <-exit != 0 {
			t.Errorf("weir %s failed: %s", line, log)
		}
	}
}

func askOverGRPC(t *testing.T, address, body string) *rls.RateLimitResponse {
	t.Helper()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	call := new(rls.RateLimitRequest)
	if err := protojson.Unmarshal([]byte(body), call); err != nil {
		t.Fatal(err)
	}
	answer, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), call)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func expectText(t *testing.T, method, place, body, want string) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, "http://"+place, strings.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if got, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || !strings.Contains(string(got), want) {
		t.Errorf("%s: want %s, got %s %s", place, want, response.Status, got)
	}
}

func TestEnvoyExportExamples(t *testing.T) {
	text := envoyManual(t) + newExportEnvoy().Example
	for _, example := range regexp.MustCompile(`(?m)^ *weir (export [^>\n]*)`).FindAllStringSubmatch(text, -1) {
		code, stdout, stderr := run(t, example[1])
		if code != 0 || !strings.HasPrefix(stdout, "# ") || !strings.Contains(stderr, "capacity is not applied") {
			t.Errorf("weir %s: exit code %d, stdout %q, stderr %q", example[1], code, stdout, stderr)
		}
	}
}

func TestEnvoyWrongCalls(t *testing.T) {
	manual := envoyManual(t)
	for _, name := range envoyOptionNames {
		if !strings.Contains(manual, name+"`") {
			t.Errorf("the manual does not have the option %s", name)
		}
	}
	for line, want := range map[string]string{
		"serve --envoy-config ratelimit --policy weir.yaml":       `--envoy-config .* does not go with --policy`,
		"serve --envoy-config ratelimit/api.yaml":                 `give the directory`,
		"serve --envoy-config .":                                  `(?m)^weir.yaml:1:1: `,
		"serve --envoy-config ratelimit --envoy-options shadow,x": `"x" is not one of count-refused`,
		"serve --limit 1/s --envoy-options shadow":                `--envoy-options needs --envoy-config`,
		"serve --limit 1/s --grpc :0":                             `--grpc: :0 is open to other machines.*--token`,
		"serve --limit 1/s --grpc 8082":                           `--grpc: "8082" is not HOST:PORT`,
		"export envoy":                                            `needs a policy`,
		"export envoy --policy weir.yaml --part http":             `--part: "http" is not one of`,
		"export envoy --policy weir.yaml --weir :8082":            `--weir: want a host and a port`,
	} {
		if code, stdout, stderr := run(t, line); code != 2 || stdout != "" || !regexp.MustCompile(want).MatchString(stderr) {
			t.Errorf("weir %s: exit code %d, stdout %q, stderr %q", line, code, stdout, stderr)
		}
	}
}
