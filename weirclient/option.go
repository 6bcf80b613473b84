package weirclient

import (
	"fmt"
	"net/http"
	"time"
)

// Option configures [New].
type Option func(*config)

type config struct {
	maxWait time.Duration
	retries int
	budget  int
	key     func(*http.Request) string
	graphQL bool
}

func configure(options []Option) config {
	c := config{maxWait: 10 * time.Minute, retries: 5, budget: 100}
	for _, option := range options {
		option(&c)
	}
	switch {
	case c.maxWait < 0:
		panic(fmt.Sprintf("weirclient: WithMaxWait(%v): the wait cannot be negative", c.maxWait))
	case c.retries < 0:
		panic(fmt.Sprintf("weirclient: WithRetries(%d): the number cannot be negative", c.retries))
	case c.budget < 0:
		panic(fmt.Sprintf("weirclient: WithRetryBudget(%d): the budget cannot be negative", c.budget))
	}
	return c
}

// WithMaxWait sets the longest that one request waits, over all its attempts. The default is 10 minutes.
// With 0, a request that cannot go at once fails.
func WithMaxWait(d time.Duration) Option { return func(c *config) { c.maxWait = d } }

// WithRetries sets how many times one request may be sent again. The default is 5. With 0, requests are only paced.
func WithRetries(n int) Option { return func(c *config) { c.retries = n } }

// WithRetryBudget sets the retries that the requests of one host and credential share. The default is 100.
// Each request that the server takes earns one back, so retries dry up while it refuses everything.
func WithRetryBudget(n int) Option { return func(c *config) { c.budget = n } }

// WithKey says which of a host's requests share limits: those for which key returns the same text. By default that
// is those with the same Authorization, X-API-Key, API-Key, Private-Token and X-Shopify-Access-Token headers.
//
// Use it if the credential is elsewhere, or if routes have limits of their own.
func WithKey(key func(*http.Request) string) Option { return func(c *config) { c.key = key } }

// WithGraphQL also looks for throttling, and for Shopify's bucket of points, inside successful JSON responses.
// Up to 1 MiB of each is then read before it is returned.
func WithGraphQL() Option { return func(c *config) { c.graphQL = true } }
