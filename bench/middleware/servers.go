package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/bench/internal/runner"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

// amount is what each limit allows in an hour, so nothing is refused and nothing recovers.
const amount = 1_000_000

var limitNames = []string{"first", "second", "third"}

// The limiters, as app.js and app.py name them.
const (
	none   = "none"
	weir   = "weir"
	inTurn = "in-turn" // the peer, with one limit after another
	atOnce = "at-once"
	silent = "silent" // at once, and with no headers
)

// setup is what stands before an app's handler.
type setup struct {
	limiter string
	limits  int
}

type framework struct {
	name, peer string
	python     bool
	setups     []setup
}

func frameworks() []framework {
	setups := []setup{{none, 0}, {weir, 1}, {inTurn, 1}, {weir, 3}, {inTurn, 3}, {atOnce, 3}}
	return []framework{
		{name: "Express", peer: "rate-limiter-flexible", setups: setups},
		{name: "Fastify", peer: "rate-limiter-flexible", setups: setups},
		{name: "Hono", peer: "rate-limiter-flexible", setups: setups},
		// For the headers, limits needs two more calls for each limit. So it is also shown without them.
		{name: "FastAPI", peer: "limits", python: true, setups: append(slices.Clone(setups), setup{silent, 3})},
	}
}

func install(r *runner.Runner, chosen []framework) {
	run := func(program string, args ...string) {
		cmd := exec.Command(program, args...)
		cmd.Dir = testenv.Root(r)
		cmd.Stdout = os.Stderr
		cmd.Stderr = os.Stderr
		r.Check(cmd.Run())
	}
	tools := filepath.Join(testenv.Root(r), "scripts", "tools.sh")
	run(tools, "redis-server")
	if slices.ContainsFunc(chosen, func(f framework) bool { return f.python }) {
		run(tools, "weir-bench-python")
	}
	if slices.ContainsFunc(chosen, func(f framework) bool { return !f.python }) {
		run(tools, "bench-node-packages")
		run(testenv.Program(r, "npm"), "--prefix", "clients/node", "--silent", "run", "build")
	}
}

// backends are one Redis, and on it a Weir for each number of limits.
type backends struct {
	redisURL string
	weirURLs map[int]string
}

func startBackends(r *runner.Runner, program string) backends {
	if program == "" {
		program = filepath.Join(r.TempDir(), "weir")
		testenv.Build(r, ".", "./cmd/weir", program)
	}
	b := backends{redisURL: redistest.Start(r).URL(), weirURLs: map[int]string{}}
	for _, limits := range []int{1, 3} {
		// Under "closed", no request is admitted by anything but Redis.
		var policy strings.Builder
		policy.WriteString("version: 1\non_store_failure: closed\nlimits:\n")
		for _, name := range limitNames[:limits] {
			fmt.Fprintf(&policy, "  %s: {per: header.x-caller, rate: %d/h}\n", name, amount)
		}
		dir := r.TempDir()
		r.Check(os.WriteFile(filepath.Join(dir, "weir.yaml"), []byte(policy.String()), 0o600))
		addr := testenv.FreeAddr(r)
		// The store's timeout is the default, since a longer one takes each call to Redis through another goroutine.
		cmd := exec.Command(program, "serve", "--policy", "weir.yaml", "--listen", addr, "--admin", "127.0.0.1:0",
			"--store", b.redisURL, "--store-prefix", fmt.Sprintf("weir%d:", limits))
		cmd.Dir = dir
		cmd.Env = []string{"HOME=" + dir}
		testenv.Start(r, cmd).AwaitListener(addr)
		b.weirURLs[limits] = "http://" + addr
	}
	return b
}

// start runs the framework's app in a process for each setup.
func (f framework) start(r *runner.Runner, b backends) []*app {
	root := testenv.Root(r)
	var apps []*app
	for _, s := range f.setups {
		a := &app{setup: s, name: fmt.Sprintf("%s-%s-%d", f.name, s.limiter, s.limits), addr: testenv.FreeAddr(r)}
		var cmd *exec.Cmd
		if f.python {
			cmd = exec.Command(testenv.Program(r, "weir-bench-python"), "app.py")
		} else {
			cmd = exec.Command(testenv.Program(r, "node"), "app.js")
		}
		cmd.Dir = filepath.Join(root, "bench", "middleware")
		cmd.Env = []string{
			"PATH=" + os.Getenv("PATH"), "NODE_ENV=production", "PYTHONPATH=" + filepath.Join(root, "clients/python/src"),
			"FRAMEWORK=" + f.name, "LIMITER=" + s.limiter, "ADDRESS=" + a.addr,
			"LIMITS=" + strings.Join(limitNames[:s.limits], ","), "AMOUNT=" + strconv.Itoa(amount),
			"WEIR_URL=" + b.weirURLs[s.limits], "REDIS_URL=" + b.redisURL,
		}
		a.process = testenv.Start(r, cmd)
		a.process.AwaitListener(a.addr)
		apps = append(apps, a)
	}
	return apps
}
