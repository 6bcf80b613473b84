package weirclient_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/weir/weir/weirclient"
)

const (
	throttled = `{"errors":[{"extensions":{"code":"THROTTLED"}}],"extensions":{"cost":{"requestedQueryCost":101,
		"throttleStatus":{"maximumAvailable":1000.0,"currentlyAvailable":1,"restoreRate":50.0}}}}`
	githubUsedUp = "x-ratelimit-limit: 60\nx-ratelimit-remaining: 0\nx-ratelimit-used: 60\nx-ratelimit-reset: 1800000090"
)

func refusal(headers string) reply {
	return reply{status: http.StatusTooManyRequests, headers: headers}
}

func TestEachVendorsRefusalIsWaitedOut(t *testing.T) {
	for name, c := range map[string]struct {
		reply
		seconds float64 // 0 for a backoff of up to a second
	}{
		"GitHub":           {reply{403, githubUsedUp, ""}, 90},
		"GitHub secondary": {reply{403, "", `{"message":"You have exceeded a secondary rate limit."}`}, 60},
		"GitHub's 429":     {refusal("X-GitHub-Request-Id: 1"), 60},
		"GitHub GraphQL":   {reply{200, githubUsedUp, `{"errors":[{"type":"RATE_LIMITED"}]}`}, 90},
		"X":                {refusal("x-rate-limit-remaining: 0\nx-rate-limit-reset: 1800000300"), 300},
		"Discord":          {reply{429, "X-RateLimit-Remaining: 9\nX-RateLimit-Scope: shared", `{"retry_after":6.5}`}, 6.5},
		"Slack":            {refusal("Retry-After: 30"), 30},
		"Stripe":           {refusal("Stripe-Rate-Limited-Reason: global-rate"), 0},
		"OpenAI":           {refusal("x-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: 6m0s"), 360},
		"Anthropic": {
			refusal("anthropic-ratelimit-tokens-remaining: 0\nanthropic-ratelimit-tokens-reset: 2027-01-15T08:00:20Z"), 20,
		},
		"Retry-After-Ms":  {refusal("Retry-After: 2\nRetry-After-Ms: 250"), 0.25},
		"Cloudflare":      {refusal("Ratelimit: \"default\";r=0;t=30\nRetry-After: 30"), 30},
		"Shopify REST":    {refusal("X-Shopify-Shop-Api-Call-Limit: 40/40\nRetry-After: 2.0"), 2},
		"Shopify GraphQL": {reply{200, "", throttled}, 2},
		"Envoy":           {refusal("X-RateLimit-Limit: 10, 10;w=9\nX-RateLimit-Remaining: 0\nX-RateLimit-Reset: 4"), 4},
		"a date":          {refusal("Retry-After: Fri, 15 Jan 2027 08:00:30 GMT"), 30},
		"before a reset":  {refusal("Retry-After: 3\nRateLimit: a;r=0;t=900"), 3},
		"before a rate":   {refusal("Retry-After: 3\nRateLimit: a;r=0\nRateLimit-Policy: a;q=1;w=900;weir-burst=2"), 3},
		"malformed":       {refusal("Retry-After: soon\nRateLimit: a;r=-1;t=900"), 0},
		"X-Should-Retry":  {reply{529, "X-Should-Retry: true", ""}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				server := play(c.reply)
				req := request(t.Context(), http.MethodPost, api, strings.NewReader("hello"))
				if got, err := do(weirclient.New(server, weirclient.WithGraphQL()), req); got != (reply{status: 200}) {
					t.Fatalf("got %v, %v", got, err)
				}
				least, most := c.seconds, withJitter(c.seconds)
				if waited := server.times[1].Seconds(); waited < least || waited > most {
					t.Errorf("waited %v s, want %v to %v", waited, least, most)
				}
				if !slices.Equal(server.bodies, []string{"hello", "hello"}) {
					t.Errorf("sent %q", server.bodies)
				}
			})
		})
	}
}

func withJitter(seconds float64) float64 {
	if seconds == 0 {
		return 1
	}
	return seconds * 1.1
}

func TestOnlyWhatIsSafeIsResent(t *testing.T) {
	busy := reply{503, "Retry-After: 1", "busy"}
	for name, c := range map[string]struct {
		method, key string
		body        io.Reader
		reply       reply
		resent      bool
	}{
		"a GET after 503":         {method: "GET", reply: busy, resent: true},
		"a POST after 503":        {method: "POST", reply: busy},
		"a keyed POST after 503":  {method: "POST", key: "1", reply: busy, resent: true},
		"a body that is a stream": {method: "PUT", body: io.LimitReader(strings.NewReader("x"), 1), reply: refusal("")},
		"told not to":             {method: "GET", reply: refusal("X-Should-Retry: false")},
		"a plain 503":             {method: "GET", reply: reply{status: 503}},
		"a 500":                   {method: "GET", reply: reply{500, "Retry-After: 1", ""}},
		"a plain 403":             {method: "GET", reply: reply{403, "RateLimit: a;r=0;t=1", `{"message":"No."}`}},
		"GraphQL, unasked":        {method: "POST", reply: reply{200, "", throttled}},
		"a long refusal":          {method: "GET", reply: reply{429, "Retry-After: 601", strings.Repeat("x", 99_999)}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				req, want := request(t.Context(), c.method, api, c.body), reply{c.reply.status, "", c.reply.body}
				if req.Header.Set("Idempotency-Key", c.key); c.resent {
					want = reply{status: http.StatusOK}
				}
				if got, err := do(weirclient.New(play(c.reply)), req); got != want {
					t.Errorf("got %d with %d bytes, %v", got.status, len(got.body), err)
				}
			})
		})
	}
}

func TestGraphQLBodiesArriveAsTheyCame(t *testing.T) {
	for _, body := range []string{
		`{"data":{"a":1},"errors":[{"extensions":{"code":"THROTTLED"}}]}`,
		`{"errors":[{"extensions":{"code":"MAX_COST_EXCEEDED"}}]}`,
		`{"data":"` + strings.Repeat("x", 1<<20) + `"}`,
	} {
		client := weirclient.New(play(reply{200, "", body}), weirclient.WithGraphQL())
		if got, err := get(t.Context(), client, api); got.body != body {
			t.Errorf("got %.60s, %v", got.body, err)
		}
	}
	broken := transportFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{
			StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
			Body: io.NopCloser(iotest.TimeoutReader(strings.NewReader("{"))),
		}, nil
	})
	got, err := get(t.Context(), weirclient.New(broken, weirclient.WithGraphQL()), api)
	if got.body != "{" || !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %q, %v", got.body, err)
	}
}

func TestBackoffDoublesWithFullJitter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		waits := make([][]time.Duration, 5)
		for range 100 {
			server := play(slices.Repeat([]reply{refusal("")}, 9)...)
			if wantStatus(t, weirclient.New(server), api, 429); len(server.times) != 6 {
				t.Fatalf("sent %d times, want 6", len(server.times))
			}
			for i := range waits {
				waits[i] = append(waits[i], server.times[i+1]-server.times[i])
			}
		}
		for i, w := range waits {
			if top := time.Second << i; slices.Min(w) > top/4 || slices.Max(w) < top*3/4 || slices.Max(w) > top {
				t.Errorf("retry %d waits %v to %v, want 0 to %v", i+1, slices.Min(w), slices.Max(w), top)
			}
		}
	})
}

func TestBudgetRunsOutAndIsEarnedBack(t *testing.T) {
	bubble(t, func(t *testing.T) {
		no, yes := refusal("Retry-After: 1"), reply{status: http.StatusOK}
		server := play(no, no, no, no, yes, no, no)
		client := weirclient.New(server, weirclient.WithRetryBudget(2))
		for _, step := range []struct{ status, sent int }{{429, 3}, {429, 4}, {200, 5}, {429, 7}} {
			if wantStatus(t, client, api, step.status); len(server.times) != step.sent {
				t.Fatalf("sent %d in all, want %d", len(server.times), step.sent)
			}
		}
	})
}

func TestLongestWaitCoversAllAttempts(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := play(slices.Repeat([]reply{refusal("Retry-After: 10")}, 9)...)
		wantStatus(t, weirclient.New(server, weirclient.WithMaxWait(25*time.Second)), api, 429)
		if len(server.times) != 3 || time.Since(server.start) != server.times[2] {
			t.Errorf("sent at %v, and returned at %v", server.times, time.Since(server.start))
		}
	})
}

func TestNetworkErrorsAreNotRetried(t *testing.T) {
	sent := 0
	client := weirclient.New(transportFunc(func(*http.Request) (*http.Response, error) {
		sent++
		return nil, io.ErrUnexpectedEOF
	}))
	if _, err := get(context.Background(), client, api); !errors.Is(err, io.ErrUnexpectedEOF) || sent != 1 {
		t.Errorf("got %v after %d attempts", err, sent)
	}
}
