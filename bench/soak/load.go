package main

import (
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"
)

const (
	// The upstream never answers this path, so its callers hang up.
	hangPath = "/hang"

	hungUp, broken = "hung up", "broken"
)

// load sends requests at a steady rate, however fast they are answered.
type load struct {
	url    string
	gap    time.Duration
	client *http.Client
	random *rand.Rand

	mu       sync.Mutex
	outcomes map[string]int // by status, or hungUp or broken
}

func newLoad(url string, rate int) *load {
	return &load{
		url: url, gap: time.Second / time.Duration(rate),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}},
		random: rand.New(rand.NewPCG(1, 2)), outcomes: map[string]int{},
	}
}

// start sends requests until stop is called, which waits for their answers.
func (l *load) start() (stop func()) {
	var running sync.WaitGroup
	stopped := make(chan struct{})
	running.Go(func() {
		for due := time.Now(); ; due = due.Add(l.gap) {
			select {
			case <-stopped:
				return
			case <-time.After(time.Until(due)):
			}
			c := l.next()
			running.Go(func() {
				outcome := l.send(c)
				l.mu.Lock()
				defer l.mu.Unlock()
				l.outcomes[outcome]++
			})
		}
	})
	return func() {
		close(stopped)
		running.Wait()
	}
}

type call struct{ path, tenant, address string }

// next mixes a tenant that is over its limit, 200 that are not, and strangers who never come back.
func (l *load) next() call {
	c := call{path: "/items/" + strconv.Itoa(l.random.Int())}
	switch n := l.random.IntN(100); {
	case n < 2:
		c.path = hangPath
	case n < 12:
		c.path = "/login"
	}
	switch n := l.random.IntN(800); {
	case n < 200:
		c.tenant, c.address = "greedy", "192.0.2.1"
	case n < 600:
		c.tenant, c.address = "tenant-"+strconv.Itoa(n%200), "198.51.100."+strconv.Itoa(n%200)
	default:
		n := l.random.Uint32()
		c.address = netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}).String()
	}
	return c
}

func (l *load) send(c call) (outcome string) {
	patience := 20 * time.Second
	if c.path == hangPath {
		patience = 200 * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.url+c.path, nil)
	if err != nil {
		return broken
	}
	request.Header.Set("X-Tenant", c.tenant)
	request.Header.Set("X-Forwarded-For", c.address)
	response, err := l.client.Do(request)
	var body []byte
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	switch {
	case err == nil && response.StatusCode >= http.StatusInternalServerError:
		var problem struct{ Code string }
		_ = json.Unmarshal(body, &problem) // without a code, the status still counts
		return strconv.Itoa(response.StatusCode) + " " + problem.Code
	case err == nil:
		return strconv.Itoa(response.StatusCode)
	case c.path == hangPath && ctx.Err() != nil:
		return hungUp
	default:
		return broken
	}
}
