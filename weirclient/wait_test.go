package weirclient_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/weirclient"
)

var usedUp = reply{http.StatusOK, "RateLimit: a;r=0;t=60", ""}

type closeNoter struct {
	io.Reader
	closed bool
}

func (c *closeNoter) Close() error {
	c.closed = true
	return nil
}

func TestGivesUpAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := play(usedUp)
		client := weirclient.New(server, weirclient.WithMaxWait(50*time.Second))
		wantStatus(t, client, api, http.StatusOK)
		for timeout, isDeadline := range map[time.Duration]bool{time.Second: true, time.Hour: false} {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			body := &closeNoter{}
			_, err := do(client, request(ctx, http.MethodPost, api, body))
			cancel()
			tooLong, ok := errors.AsType[*weirclient.WaitError](err)
			if !ok || tooLong.Wait != time.Minute || errors.Is(err, context.DeadlineExceeded) != isDeadline || !body.closed {
				t.Errorf("with %v: got %v; body closed: %v", timeout, err, body.closed)
			}
		}
		if len(server.times) != 1 || time.Since(server.start) != 0 {
			t.Errorf("sent at %v, and took %v", server.times, time.Since(server.start))
		}
	})
}

func TestThoseInLineLeaveWhenTheWaitGrows(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := play(usedUp, refusal("Retry-After: 300"))
		client := weirclient.New(server)
		wantStatus(t, client, api, http.StatusOK)
		var all sync.WaitGroup
		for range 3 {
			all.Go(func() { wantStatus(t, client, api, http.StatusOK) })
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		_, err := get(ctx, client, api)
		if took := time.Since(server.start); !errors.Is(err, context.DeadlineExceeded) || took != time.Minute {
			t.Errorf("got %v after %v", err, took)
		}
		if all.Wait(); server.times[2] < 6*time.Minute {
			t.Errorf("the refusal did not hold everyone: %v", server.times)
		}
	})
}

func TestCancellingTheFirstInLineFreesItsPlace(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := play(usedUp)
		client := weirclient.New(server)
		wantStatus(t, client, api, http.StatusOK)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		go func() {
			if _, err := get(ctx, client, api); !errors.Is(err, context.Canceled) || time.Since(server.start) != time.Second {
				t.Errorf("got %v after %v", err, time.Since(server.start))
			}
		}()
		synctest.Wait()
		if wantStatus(t, client, api, http.StatusOK); fmt.Sprint(server.times) != "[0s 1m0s]" {
			t.Errorf("sent at %v", server.times)
		}
	})
}

func TestWhoSharesALimit(t *testing.T) {
	byPath := weirclient.WithKey(func(r *http.Request) string { return r.URL.Path })
	for _, c := range []struct {
		url, header string
		options     []weirclient.Option
		shares      bool
	}{
		{url: "http://API.test/other", header: "Accept", shares: true},
		{url: "http://other.test/", header: "Accept"},
		{url: api, header: "Authorization"},
		{url: api, header: "X-API-Key"},
		{url: api + "other", header: "Accept", options: []weirclient.Option{byPath}},
		{url: api, header: "Authorization", options: []weirclient.Option{byPath}, shares: true},
	} {
		client := weirclient.New(play(usedUp), append(c.options, weirclient.WithMaxWait(0))...)
		wantStatus(t, client, api, http.StatusOK)
		req := request(t.Context(), http.MethodGet, c.url, nil)
		req.Header.Set(c.header, "x")
		if _, err := do(client, req); (err != nil) != c.shares {
			t.Errorf("%s with %s: got %v", c.url, c.header, err)
		}
	}
}

func TestAnAbsurdWaitIsForgotten(t *testing.T) {
	bubble(t, func(t *testing.T) {
		client := weirclient.New(play(refusal("Retry-After: 99999999999999999999")))
		wantStatus(t, client, api, http.StatusTooManyRequests)
		time.Sleep(9 * time.Minute)
		wantStatus(t, client, api, 0)
		time.Sleep(time.Minute)
		wantStatus(t, client, api, http.StatusOK)
	})
}

func TestALongPollHoldsOthersForASecond(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := play()
		client := weirclient.New(transportFunc(func(req *http.Request) (*http.Response, error) {
			if req.URL.Path == "/poll" {
				<-req.Context().Done()
			}
			return server.RoundTrip(req)
		}))
		go wantStatus(t, client, api+"poll", http.StatusOK)
		synctest.Wait()
		if took := crowd(t, 2, client); took != time.Second {
			t.Errorf("took %v", took)
		}
	})
}

func TestASlotIsHeldUntilTheBodyEnds(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := play(reply{http.StatusOK, `RateLimit-Policy: a;q=1;qu="concurrent-requests"`, "a stream"})
		client := weirclient.New(server)
		resp, err := client.RoundTrip(request(t.Context(), http.MethodGet, api, nil))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		time.AfterFunc(time.Minute, func() { resp.Body.Close() })
		if wantStatus(t, client, api, http.StatusOK); server.times[1] != time.Minute {
			t.Errorf("sent at %v", server.times)
		}
	})
}

func TestOptionsOutOfRangePanic(t *testing.T) {
	for name, option := range map[string]weirclient.Option{
		"WithMaxWait(-1s)":    weirclient.WithMaxWait(-time.Second),
		"WithRetries(-1)":     weirclient.WithRetries(-1),
		"WithRetryBudget(-1)": weirclient.WithRetryBudget(-1),
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if message := fmt.Sprint(recover()); !strings.Contains(message, name) {
					t.Errorf("got %s", message)
				}
			}()
			weirclient.New(nil, option)
		})
	}
}

// Whatever a server says, a request ends within the longest wait.
func FuzzTransport(f *testing.F) {
	f.Add(429, githubUsedUp, "RateLimit: a;r=0;t=2\nRateLimit-Policy: a;q=1;w=1", throttled)
	f.Add(200, "RateLimit: a;r=0\nRateLimit-Policy: a;q=1;w=999999999999999;weir-burst=1", "Retry-After: 0", "")
	f.Add(200, "RateLimit: a;r=0;t=2\nRateLimit-Policy: a;q=2;w=1",
		"RateLimit: a;r=0;t=1\nRateLimit-Policy: a;q=1;w=1", "")
	f.Add(200, `RateLimit-Policy: a;q=0;qu="concurrent-requests"`, "RateLimit: a;r=1;c=999999999999999", "")
	f.Fuzz(func(t *testing.T, status int, first, second, body string) {
		bubble(t, func(t *testing.T) {
			server := play(reply{status, first, body}, reply{200, second, ""}, reply{status, second, body})
			client := weirclient.New(server, weirclient.WithGraphQL(), weirclient.WithMaxWait(time.Minute))
			for range 4 {
				start := time.Now()
				resp, err := client.RoundTrip(request(t.Context(), http.MethodGet, api, nil))
				if err == nil {
					resp.Body.Close()
				}
				if tooLong, ok := errors.AsType[*weirclient.WaitError](err); err != nil && (!ok || tooLong.Wait < 0) {
					t.Errorf("got %v", err)
				}
				if took := time.Since(start); took > time.Minute {
					t.Errorf("took %v", took)
				}
			}
		})
	})
}
