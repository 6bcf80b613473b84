package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

const (
	clients  = 64
	requests = 20 * clients
	limit    = 1000
)

func startFleet(t *testing.T, redis *redistest.Server, upstream, rule string) (fleet [3]instance) {
	t.Helper()
	policy := writePolicy(t, "limits:\n  api: {per: ip, "+rule+"}\n")
	for i := range fleet {
		fleet[i] = serve(t, "--upstream", upstream, "--policy", policy, "--store", redis.URL(), "--store-timeout", "10s")
	}
	return fleet
}

// flood spreads the requests over the fleet, hands each response to keep, and counts the statuses.
func flood(t *testing.T, fleet [3]instance, keep func(*http.Response)) map[int]int {
	t.Helper()
	var (
		group    sync.WaitGroup
		mu       sync.Mutex
		statuses = map[int]int{}
	)
	for c := range clients {
		group.Go(func() {
			for n := range requests / clients {
				response, err := client.Get(fleet[(c+n)%len(fleet)].url) //nolint:bodyclose // keep does
				if err != nil {
					t.Error(err)
					return
				}
				keep(response)
				mu.Lock()
				statuses[response.StatusCode]++
				mu.Unlock()
			}
		})
	}
	group.Wait()
	return statuses
}

func drain(response *http.Response) {
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
}

func checkExact(t *testing.T, fleet [3]instance, statuses map[int]int) {
	t.Helper()
	if want := map[int]int{200: limit, 429: requests - limit}; !maps.Equal(statuses, want) {
		t.Errorf("the statuses are %v, want %v", statuses, want)
	}
	for _, weir := range fleet {
		if got, want := weir.readiness(t), (readiness{200, "ready", "available", 0}); got != want {
			t.Errorf("/readyz gave %+v, want %+v", got, want)
		}
	}
}

func TestFleetAdmitsExactlyTheLimit(t *testing.T) {
	for name, rule := range map[string]string{
		"sliding window": "rate: 1000/30days",
		"token bucket":   "rate: 1/day, burst: 1000",
		"sliding log":    "rate: 1000/day, algorithm: sliding_log",
		"fixed window":   "rate: 1000/day, algorithm: fixed_window",
		"quota":          "quota: 1000/month",
	} {
		t.Run(name, func(t *testing.T) {
			// These windows all end at midnight in UTC, so a run that spans one is made again.
			for {
				var arrived atomic.Int64
				upstream := startUpstream(t, func(http.ResponseWriter, *http.Request) { arrived.Add(1) })
				fleet := startFleet(t, redistest.Start(t), upstream, rule)
				day := time.Now().UTC().Day()
				statuses := flood(t, fleet, drain)
				if time.Now().UTC().Day() != day {
					continue
				}
				checkExact(t, fleet, statuses)
				if arrived.Load() != limit {
					t.Errorf("the upstream got %d requests, want %d", arrived.Load(), limit)
				}
				return
			}
		})
	}
}

func TestFleetHoldsExactlyTheSlots(t *testing.T) {
	release := make(chan struct{})
	fleet := startFleet(t, redistest.Start(t), startUpstream(t, holdUntil(release)), "concurrency: 1000")
	held := make(chan *http.Response, requests)
	statuses := flood(t, fleet, func(response *http.Response) {
		if response.StatusCode == http.StatusOK {
			held <- response
		} else {
			drain(response)
		}
	})
	checkExact(t, fleet, statuses)

	close(release)
	close(held)
	for response := range held {
		drain(response)
	}
	testenv.Eventually(t, "every slot to come back", func() bool {
		return get(t, fleet[0].url).header.Get("X-RateLimit-Remaining") == "999"
	})
}

func TestOutage(t *testing.T) {
	outages := map[string]struct{ begin, end func(*redistest.Server) }{
		"paused": {(*redistest.Server).Pause, (*redistest.Server).Resume},
		"killed": {(*redistest.Server).Kill, (*redistest.Server).Restart},
	}
	modes := map[string][5]int{
		"local":  {200, 200, 200, 429, 429},
		"open":   {200, 200, 200, 200, 200},
		"closed": {503, 503, 503, 503, 503},
	}
	for name, outage := range outages {
		for mode, want := range modes {
			t.Run(name+"/"+mode, func(t *testing.T) {
				t.Parallel()
				redis := redistest.Start(t)
				stream := filepath.Join(t.TempDir(), "degraded.log")
				weir := serve(t, "--upstream", startUpstream(t, hello), "--store", redis.URL(), "--degraded-log", stream,
					"--store-timeout", "500ms",
					"--policy", writePolicy(t, "on_store_failure: "+mode+"\nlimits:\n  api: {rate: 1/day, burst: 3, per: query.id}"))
				checkExactAgain(t, weir)

				before := weir.readiness(t).Degraded
				outage.begin(redis)
				if got := fiveStatuses(t, weir); got != want {
					t.Errorf("in the outage the statuses are %v, want %v", got, want)
				}
				if got, want := weir.readiness(t), (readiness{200, "ready", "unavailable", before + 5}); got != want {
					t.Errorf("/readyz gave %+v, want %+v", got, want)
				}
				testenv.Eventually(t, "a line in the degraded log", func() bool {
					lines, _ := os.ReadFile(stream)
					return strings.Contains(string(lines), mode)
				})

				outage.end(redis)
				checkExactAgain(t, weir)
			})
		}
	}
}

// fiveStatuses are those of a caller who has not called before.
func fiveStatuses(t *testing.T, weir instance) (statuses [5]int) {
	t.Helper()
	caller := "?id=" + rand.Text()
	for i := range statuses {
		statuses[i] = get(t, weir.url+caller).status
	}
	return statuses
}

// checkExactAgain waits until Redis makes five decisions in a row, of which exactly three must pass.
func checkExactAgain(t *testing.T, weir instance) {
	t.Helper()
	var got [5]int
	testenv.Eventually(t, "Redis to decide", func() bool {
		before := weir.readiness(t).Degraded
		got = fiveStatuses(t, weir)
		after := weir.readiness(t)
		return after.Degraded == before && after.Store == "available"
	})
	if want := [5]int{200, 200, 200, 429, 429}; got != want {
		t.Errorf("on Redis the statuses are %v, want %v", got, want)
	}
}

func TestStartsWhileRedisIsDown(t *testing.T) {
	redis := redistest.Start(t)
	redis.Kill()
	weir := serve(t, "--upstream", startUpstream(t, hello), "--store", redis.URL(), "--store-prefix", "shop",
		"--policy", writePolicy(t, "limits:\n  api: {rate: 1/day, burst: 3, per: query.id}"))
	if got := get(t, weir.url); got.status != http.StatusOK {
		t.Errorf("without Redis: %+v", got)
	}
	await(t, weir.Process, "stream=degraded")

	redis.Restart()
	checkExactAgain(t, weir)
	keys, err := redis.Do("KEYS", "*").AsStrSlice()
	if len(keys) == 0 || slices.ContainsFunc(keys, func(key string) bool { return !strings.HasPrefix(key, "shop") }) {
		t.Errorf("Redis has the keys %q (%v), want all with the prefix", keys, err)
	}
}

func TestLogNamesTheInstanceAndItsPolicyAsTheFleetDoes(t *testing.T) {
	weir := serve(t, "--limit", "1/day")
	var view struct {
		Instances []struct {
			ID, Version string
			Policy      struct{ Fingerprint string }
		}
	}
	must(t, json.Unmarshal([]byte(get(t, weir.admin+"/v1/fleet").body), &view))
	self := view.Instances[0]
	want := fmt.Sprintf(" version=%s id=%s policy=%s\n", self.Version, self.ID, self.Policy.Fingerprint)
	if !strings.Contains(weir.Output(), want) {
		t.Errorf("%q is not in\n%s", want, weir.Output())
	}
}
