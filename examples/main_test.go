// Package examples_test runs the examples, and the commands in the guides, against a real weir.
package examples_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit/testenv"
)

// The addresses that the examples use, and that the tests replace with free ones.
const (
	gatewayAddr = "127.0.0.1:8000"
	weirAddr    = "127.0.0.1:8080"
	apiAddr     = "127.0.0.1:3000"
)

// binaries holds weir, and the Go example under the name of its folder.
var binaries string

func TestMain(m *testing.M) {
	if err := runWithBinaries(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithBinaries(m *testing.M) (err error) {
	if binaries, err = os.MkdirTemp("", "weir-examples"); err != nil {
		return err
	}
	defer os.RemoveAll(binaries)
	args := []string{"build", "-buildvcs=false", "-ldflags=-s", "-o", binaries}
	// Building as the test was built finds every package in the cache.
	if testenv.Race() {
		args = append(args, "-race")
	}
	if output, err := exec.Command("go", append(args, "../cmd/weir", "./go")...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	m.Run()
	return nil
}

// command keeps the user's settings, such as a proxy or WEIR_STORE, from a program.
func command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = []string{
		"HOME=" + dir, "PATH=" + binaries + string(os.PathListSeparator) + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0",
	}
	return cmd
}

// start runs a server until the test ends, and returns once it listens on addr.
func start(t *testing.T, addr string, cmd *exec.Cmd) *testenv.Process {
	t.Helper()
	process := testenv.Start(t, cmd)
	t.Cleanup(func() {
		if t.Failed() || strings.Contains(process.Output(), "DATA RACE") {
			t.Errorf("%v wrote:\n%s", cmd.Args, process.Output())
		}
	})
	process.AwaitListener(addr)
	return process
}

// startWeir starts the decision service.
func startWeir(t *testing.T, policy string, args ...string) (addr string, process *testenv.Process) {
	t.Helper()
	addr = testenv.FreeAddr(t)
	args = append([]string{"serve", "--policy", policy, "--listen", addr, "--admin", "127.0.0.1:0"}, args...)
	return addr, start(t, addr, command(".", filepath.Join(binaries, "weir"), args...))
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func writeFile(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// copyExample copies the files of one example to dir, with each old text replaced by the new.
func copyExample(t *testing.T, example, dir string, oldNew ...string) {
	t.Helper()
	files, err := os.ReadDir(example)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		text := readFile(t, filepath.Join(example, file.Name()))
		writeFile(t, filepath.Join(dir, file.Name()), strings.NewReplacer(oldNew...).Replace(text))
	}
}

type answer struct {
	status int
	header http.Header
	body   string
}

var client = &http.Client{Transport: &http.Transport{}, Timeout: testenv.Patience}

// send sends a request such as "GET /path" or "POST /path body", with headers such as "Name: value".
func send(t *testing.T, addr, request string, headers ...string) answer {
	t.Helper()
	method, target, _ := strings.Cut(request, " ")
	target, body, _ := strings.Cut(target, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, "http://"+addr+target, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	response, err := client.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return answer{response.StatusCode, response.Header, string(got)}
}
