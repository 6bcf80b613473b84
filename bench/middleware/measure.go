package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/testkit/testenv"
)

// keysInAll are shared out among the callers, so that each knows what must remain of its own.
const keysInAll = 200

// warmUp is how many requests come before any is measured. Node compiles by the number of calls, and not by the time.
const warmUp = 5000

var quotaHeaders = []string{
	"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset", "X-Ratelimit-Resource", "Ratelimit-Policy",
}

// app is one running server, and what was measured of it.
type app struct {
	setup
	name, addr    string
	process       *testenv.Process
	callers       []*caller
	medians, p99s []time.Duration // for each round
}

// caller sends one request at a time, on one connection.
type caller struct {
	app    *app
	client *http.Client
	keys   []string
	counts []int // of the requests for each key
	next   int
}

// measure has the apps take turns, and each round starts with another.
func measure(apps []*app, s settings) error {
	for _, a := range apps {
		for i := range s.callers {
			a.callers = append(a.callers, newCaller(a, i, max(keysInAll/s.callers, 1)))
		}
		for sent := 0; sent < warmUp; {
			times, err := a.load(s.span)
			if err != nil {
				return err
			}
			sent += len(times)
		}
	}
	for round := range s.rounds {
		for i := range apps {
			a := apps[(round+i)%len(apps)]
			times, err := a.load(s.span)
			if err != nil {
				return err
			}
			a.medians = append(a.medians, times[len(times)/2])
			a.p99s = append(a.p99s, times[len(times)*99/100])
		}
	}
	for _, a := range apps {
		for _, c := range a.callers {
			for range c.keys {
				if _, err := c.send(true); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// load returns how long each request took, in order of length.
func (a *app) load(span time.Duration) ([]time.Duration, error) {
	times := make([][]time.Duration, len(a.callers))
	errs := make([]error, len(a.callers))
	end := time.Now().Add(span)
	var group sync.WaitGroup
	for i, c := range a.callers {
		group.Go(func() {
			for errs[i] == nil && (len(times[i]) == 0 || time.Now().Before(end)) {
				var took time.Duration
				took, errs[i] = c.send(false)
				times[i] = append(times[i], took)
			}
		})
	}
	group.Wait()
	return slices.Sorted(slices.Values(slices.Concat(times...))), errors.Join(errs...)
}

func newCaller(a *app, number, keys int) *caller {
	c := &caller{app: a, counts: make([]int, keys)}
	c.client = &http.Client{Transport: &http.Transport{}, Timeout: testenv.Patience}
	for i := range keys {
		c.keys = append(c.keys, fmt.Sprintf("%s-%d-%d", a.name, number, i))
	}
	return c
}

// send times a request for the next key, and checks its answer. In an audit, the silent peer shows its counts too.
func (c *caller) send(audit bool) (time.Duration, error) {
	key := c.next
	c.next = (key + 1) % len(c.keys)
	request, err := http.NewRequest(http.MethodGet, "http://"+c.app.addr+"/", nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("X-Caller", c.keys[key])
	if audit {
		request.Header.Set("X-Audit", "yes")
	}
	began := time.Now()
	response, err := c.client.Do(request)
	if err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", c.app.name, err, c.app.process.Output())
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	took := time.Since(began)

	c.counts[key]++
	switch {
	case err != nil:
	case response.StatusCode != http.StatusOK || string(body) != `{"ok":true}`:
		err = fmt.Errorf("got %s: %s", response.Status, body)
	case c.app.limiter != none && (c.app.limiter != silent || audit):
		err = checkCounts(response.Header, limitNames[:c.app.limits], c.counts[key])
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", c.app.name, err, c.app.process.Output())
	}
	return took, nil
}

// checkCounts fails unless all the quota headers are there, and each limit has counted exactly what was sent.
func checkCounts(h http.Header, limits []string, sent int) error {
	for _, name := range quotaHeaders {
		if h.Get(name) == "" {
			return fmt.Errorf("the answer has no %s", name)
		}
	}
	for _, name := range limits {
		if want := fmt.Sprintf("%q;r=%d;", name, amount-sent); !strings.Contains(h.Get("Ratelimit"), want) {
			return fmt.Errorf("after %d requests, RateLimit is %s and lacks %s", sent, h.Get("Ratelimit"), want)
		}
	}
	return nil
}
