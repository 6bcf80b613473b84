package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/weir/weir/bench/internal/runner"
	"github.com/weir/weir/internal/testkit/redistest"
)

// A soak has this many steps, whatever its length. Each ends with a scrape.
const (
	steps = 600

	firstRest = 120

	// Memory over these steps is the baseline. It rises until the dashboard has its five minutes of history.
	earlyStart, earlyEnd = 300, 390
	outage, recovery     = 400, 430
	lateStart            = 510

	reloadEvery    = 5
	badReloadEvery = 25
)

func soak(r *runner.Runner, program string, length time.Duration, rate int) findings {
	upstream := httptest.NewServer(http.HandlerFunc(answer))
	r.Cleanup(upstream.Close)
	redis := redistest.Start(r)
	weir := startWeir(r, program, upstream.URL, redis.URL())
	callers := newLoad(weir.url, rate)
	found := findings{versions: map[string]bool{}}

	run := func(from, to int) {
		defer callers.start()()
		tick := time.NewTicker(length / steps)
		defer tick.Stop()
		for step := from; step < to; step++ {
			switch step {
			case outage:
				redis.Kill()
			case recovery:
				redis.Restart()
			}
			switch {
			case step%badReloadEvery == 0:
				weir.reload("limits: {api: {rate: fast}}")
			case step%reloadEvery == 0:
				weir.reload(policy(step))
			}
			<-tick.C
			s := weir.scrape()
			found.samples, found.versions[s.version] = append(found.samples, s), true
			if (step+1)%(steps/10) == 0 {
				fmt.Fprintf(os.Stderr, "%3d%%: heap goal %s, resident %s, %.0f goroutines, %.0f keys in memory\n",
					100*(step+1)/steps, mebibytes(s.of[heapGoal]), mebibytes(s.of[resident]), s.of[goroutines], s.of[localKeys])
			}
		}
	}
	// Idle connections have goroutines, so they are closed before the count.
	rest := func() sample {
		callers.client.CloseIdleConnections()
		upstream.CloseClientConnections()
		return weir.quietest()
	}

	run(0, firstRest)
	found.restBefore = rest()
	run(firstRest, steps)
	found.restAfter = rest()
	found.outcomes, found.exitCode = callers.outcomes, weir.stop()
	return found
}

func answer(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == hangPath {
		<-r.Context().Done()
		return
	}
	_, _ = io.WriteString(w, `{"items": []}`)
}

// policy has every algorithm and the queue. Each step's has other numbers, and a limit whose name is new.
func policy(step int) string {
	return fmt.Sprintf(`
identify:
  trusted_proxies: [127.0.0.1/32]
  sources: [{headers: {tenant: X-Tenant}}]
routes:
  login: {match: /login}
limits:
  api: {rate: %d/min, burst: 20}
  address: {rate: 50/10s, per: ip}
  monthly: {quota: 10M/month}
  running: {concurrency: 20}
  paced: {rate: 200/s, algorithm: leaky_bucket}
  login: {rate: 5/10s, per: ip, routes: [login], algorithm: sliding_log}
  trial_%d: {rate: 10/s, algorithm: fixed_window, mode: shadow}
capacity: {max_in_flight: 200}
`, 600+step%50, step)
}
