package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testkit/testenv"
)

var packOnce sync.Once

// inRoot returns the path of a file of the repository.
func inRoot(t *testing.T, name string) string {
	t.Helper()
	return filepath.Join(testenv.Root(t), name)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// tool returns a call of a program in dir, with none of the user's settings.
func tool(t *testing.T, dir, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, name), args...)
	cmd.Dir = dir
	cmd.Env = []string{
		"HOME=" + t.TempDir(), "npm_config_offline=true", "npm_config_update_notifier=false",
		"PATH=" + filepath.Dir(testenv.Program(t, "node")) + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
	return cmd
}

func succeed(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
}

// packedNode returns a copy of clients/node in which npm pack has run. The checkout is left as it is.
func packedNode(t *testing.T) string {
	t.Helper()
	source := inRoot(t, "clients/node")
	if _, err := os.Stat(filepath.Join(source, "node_modules")); err != nil {
		testenv.Missing(t, "node-packages")
	}
	dir := filepath.Join(filepath.Dir(program), "node")
	pack := tool(t, dir, "npm", "pack")
	packOnce.Do(func() {
		for _, folder := range []string{"src", "test"} {
			must(t, os.CopyFS(filepath.Join(dir, folder), os.DirFS(filepath.Join(source, folder))))
		}
		for _, file := range []string{"package.json", "tsconfig.json", "README.md", "LICENSE"} {
			must(t, os.WriteFile(filepath.Join(dir, file), []byte(readFile(t, filepath.Join(source, file))), 0o600))
		}
		must(t, os.Symlink(filepath.Join(source, "node_modules"), filepath.Join(dir, "node_modules")))
		succeed(t, pack)
	})
	return dir
}

// onlyMatch returns the one file that a pattern matches.
func onlyMatch(t *testing.T, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(pattern)
	if err != nil || len(found) != 1 {
		t.Fatalf("%s matches %v: %v", pattern, found, err)
	}
	return found[0]
}

// nodeProject returns a new folder with the package installed from its tarball, and the frameworks.
func nodeProject(t *testing.T) string {
	t.Helper()
	packed := packedNode(t)
	dir := t.TempDir()
	succeed(t, tool(t, dir, "npm", "install", "--prefix", dir, "--no-audit", onlyMatch(t, filepath.Join(packed, "*.tgz"))))
	for _, name := range []string{"express", "fastify", "hono", "@hono"} {
		must(t, os.Symlink(filepath.Join(packed, "node_modules", name), filepath.Join(dir, "node_modules", name)))
	}
	return dir
}

// pythonProject returns a new folder with the package installed from its wheel.
func pythonProject(t *testing.T) string {
	t.Helper()
	dist := t.TempDir()
	dir := t.TempDir()
	succeed(t, tool(t, dist, "weir-python",
		"-m", "build", "--wheel", "--no-isolation", "--outdir", dist, inRoot(t, "clients/python")))
	succeed(t, tool(t, dir, "weir-python", "-m", "pip", "--isolated", "install", "--no-index", "--no-deps",
		"--target", dir, onlyMatch(t, filepath.Join(dist, "*.whl"))))
	return dir
}

// app is a running program that asks Weir through its middleware.
type app struct {
	t    *testing.T
	addr string
}

// startNode runs source in a project. The program must listen on PORT.
func startNode(t *testing.T, weir *instance, project, source string) app {
	t.Helper()
	script := filepath.Join(project, filepath.Base(t.TempDir())+".mjs")
	must(t, os.WriteFile(script, []byte(source), 0o600))
	return startApp(t, weir, "PORT", tool(t, project, "node", script))
}

// startPython serves the app of source in a project.
func startPython(t *testing.T, weir *instance, project, source string) app {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(project, "app.py"), []byte(source), 0o600))
	return startApp(t, weir, "UVICORN_PORT", tool(t, project, "weir-python", "-m", "uvicorn", "app:app"))
}

func startApp(t *testing.T, weir *instance, portVariable string, cmd *exec.Cmd) app {
	t.Helper()
	addr := testenv.FreeAddr(t)
	_, port, _ := strings.Cut(addr, ":")
	cmd.Env = append(cmd.Env, portVariable+"="+port, "WEIR_URL="+weir.url, "WEIR_TOKEN="+weir.token)
	process := testenv.Start(t, cmd)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%v wrote:\n%s", cmd.Args, process.Output())
		}
	})
	process.AwaitListener(addr)
	return app{t, addr}
}

type appAnswer struct {
	status    int
	remaining string
	body      string
}

// send sends a request such as "GET /path" or "POST /path JSON". It may be called from any goroutine.
func (a app) send(line, key string) appAnswer {
	method, target, _ := strings.Cut(line, " ")
	target, body, _ := strings.Cut(target, " ")
	request, err := http.NewRequestWithContext(a.t.Context(), method, "http://"+a.addr+target, strings.NewReader(body))
	if err != nil {
		return appAnswer{body: err.Error()}
	}
	request.Header.Set("Content-Type", "application/json")
	if key != "" {
		request.Header.Set("X-API-Key", key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return appAnswer{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return appAnswer{body: fmt.Sprintf("%s: %v", text, err)}
	}
	return appAnswer{response.StatusCode, response.Header.Get("X-RateLimit-Remaining"), string(text)}
}
