package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testkit/testenv"
)

const appToken = "a-token-for-the-apps"

const sharedPolicy = `
routes:
  orders: GET /orders
  login: POST /login
limits:
  orders: {routes: [orders], per: ip, rate: 150/h, algorithm: sliding_log}
  login: {routes: [login], per: body.email, rate: 4/h, algorithm: sliding_log, count_status: [401], block_for: 2h}
`

func TestExpressAndFastAPIShareLimits(t *testing.T) {
	t.Parallel()
	weir := serve(t, sharedPolicy, appToken)
	apps := []app{
		startNode(t, weir, nodeProject(t), readFile(t, "testdata/apps/login.mjs")),
		startPython(t, weir, pythonProject(t), readFile(t, "testdata/apps/login.py")),
	}

	// Each app admits one alone, so that a faster app cannot take them all.
	equal(t, "Express", apps[0].send("GET /orders", ""), appAnswer{http.StatusOK, "149", `"anonymous"`})
	equal(t, "FastAPI", apps[1].send("GET /orders", ""), appAnswer{http.StatusOK, "148", `"anonymous"`})
	var mu sync.Mutex
	var callers sync.WaitGroup
	statuses := map[int]int{}
	for caller := range 20 {
		callers.Go(func() {
			for i := range 20 {
				status := apps[(caller+i)%2].send("GET /orders", "").status
				mu.Lock()
				statuses[status]++
				mu.Unlock()
			}
		})
	}
	callers.Wait()
	equal(t, "400 more, 20 at a time", statuses, map[int]int{http.StatusOK: 148, http.StatusTooManyRequests: 252})

	login := func(turn int, email, password string) appAnswer {
		return apps[turn%2].send(fmt.Sprintf(`POST /login {"email": %q, "password": %q}`, email, password), "")
	}
	for turn := range 10 {
		equal(t, "a good login", login(turn, "a@example.com", "right").status, http.StatusOK)
	}
	for turn := range 4 {
		equal(t, "a failed login", login(turn, "a@example.com", "wrong").status, http.StatusUnauthorized)
	}
	for turn := range 2 {
		got := login(turn, "a@example.com", "right")
		equal(t, "the right password, after four wrong ones", got.status, http.StatusTooManyRequests)
		equal(t, "another account", login(turn, "b@example.com", "right").status, http.StatusOK)
	}
	// Only block_for can ask for more than the window's hour.
	lockedOut := regexp.MustCompile(`"retry_after":7[12]\d\d,`)
	testenv.Eventually(t, "a lockout", func() bool {
		return lockedOut.MatchString(login(0, "a@example.com", "right").body)
	})
}

func TestNodePackage(t *testing.T) {
	t.Parallel()
	cmd := tool(t, packedNode(t), "node", "--test", "--test-reporter=spec", "test/middleware.test.mjs")
	cmd.Env = append(cmd.Env, "WEIR_BINARY="+command(t).Path)
	succeed(t, cmd)
}

// blocks returns a page's examples in one language.
func blocks(page, language string) (found []string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		found = append(found, block[1])
	}
	return found
}

func TestNodeExamples(t *testing.T) {
	t.Parallel()
	project := nodeProject(t)
	installed := filepath.Join(project, "node_modules", "weir-limit")
	equal(t, "the licence", readFile(t, filepath.Join(installed, "LICENSE")), readFile(t, inRoot(t, "LICENSE")))
	weir := serve(t, fmt.Sprintf(`
identify: {sources: [{api_key: {file: %q}}]}
limits:
  api: {rate: 100/h, algorithm: sliding_log, cost: 5}
`, inRoot(t, "examples/keys.csv")), appToken)

	example := startNode(t, weir, project, readFile(t, inRoot(t, "examples/node/app.mjs")))
	equal(t, "a search", example.send("GET /search?q=ei", "demo-pro"), appAnswer{http.StatusOK, "95", `["weir"]`})
	equal(t, "after the search cost 2", example.send("GET /", "demo-pro"),
		appAnswer{http.StatusOK, "93", `"Hello, acme. You are on the pro plan."`})

	const port = "+process.env.PORT"
	frames := []string{
		`import express from "express"; const app = express(); %s app.listen(` + port + `, "127.0.0.1");`,
		`import Fastify from "fastify"; const app = Fastify(); %s app.listen({host: "127.0.0.1", port: ` + port + `});`,
		`import {Hono} from "hono"; import {serve} from "@hono/node-server"; const app = new Hono(); %s
		serve({fetch: app.fetch, hostname: "127.0.0.1", port: ` + port + `});`,
	}
	readme := blocks(readFile(t, filepath.Join(installed, "README.md")), "js")
	if len(readme) != len(frames) {
		t.Fatalf("the README has %d examples", len(readme))
	}
	for i, block := range readme {
		got := startNode(t, weir, project, fmt.Sprintf(frames[i], block)).send("GET /", "demo-free")
		equal(t, block, got, appAnswer{http.StatusOK, fmt.Sprint(95 - 5*i), `{"tenant":"initech"}`})
	}
}

// The examples themselves are run above, and by the tests of the folder examples.
func TestMiddlewareGuideQuotesTheExamples(t *testing.T) {
	guide := testenv.Manual(t, "guides/node-python.md")
	for language, file := range map[string]string{"js": "examples/node/app.mjs", "python": "examples/python/app.py"} {
		quoted := blocks(guide, language)
		equal(t, "examples in "+language, len(quoted), 1)
		for line := range strings.Lines(strings.Join(quoted, "")) {
			if !strings.Contains(readFile(t, inRoot(t, file)), strings.TrimSpace(line)) {
				t.Errorf("%s does not have %s", file, line)
			}
		}
	}
}
