package example

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/weir/weir/internal/account"
	"github.com/weir/weir/internal/enforce"
)

const limits = `
plans: [free, pro, gold]
routes: {health: {match: /healthz, exempt: true}, login: /login, slow: /slow, paid: /paid, chat: /chat, hook: /hook}
limits:
  api: {rate: 10/min, burst: 10, except: [login, paid, hook], plans: {pro: {rate: 20/min, burst: 20}, gold: unlimited}}
  login: {routes: login, per: body.email, rate: 2/h, algorithm: sliding_log, count_status: 401, block_for: 2h}
  slow: {routes: slow, concurrency: 2}
  paid: {routes: paid, credits: USD, cost: $1}
  chat: {routes: chat, unit: tokens, quota: 1000/day, cost: llm}
  hook: {routes: hook, rate: 1/s, max_wait: 2s}
  trial: {rate: 1/h, mode: shadow}
  monthly: {when: {header.x-big: "yes"}, quota: 50k/month}
endpoints: {usage: /rate_limit}
`

func runAll(t *testing.T, text string) []Result {
	t.Helper()
	base, err := enforce.Parse([]byte(text), enforce.Config{
		Logger: slog.New(slog.DiscardHandler), Accounts: new(account.Accounts),
		Checking: &enforce.Checking{Excuse: func(err error) error { return err }},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer base.Close()
	results, err := Run(t.Context(), base)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func TestExamplesThatHold(t *testing.T) {
	results := runAll(t, limits+`
examples:
  the 11th: {allowed: 10, refused_by: api}
  again from empty counts: {allowed: 10, refused_by: API}
  by plan: {caller: {tenant: a, plan: pro}, allowed: 20, refused_by: api}
  paced: {every: 6s, allowed: 500}
  refill: {steps: [{allowed: 10}, {wait: 6s}, {allowed: 1, refused_by: api}, {ip: 203.0.113.1, allowed: 10}]}
  own endpoint: {request: /rate_limit, allowed: 11}
  good logins: {request: POST /login, body: {email: a}, allowed: 9}
  lockout:
    request: /login
    body: '{"email": "a"}'
    upstream_status: 401
    steps:
      - {allowed: 2, refused_by: login}
      - {body: {email: b}, allowed: 2}
      - {wait: 119min, refused_by: login}
      - {wait: 1min, allowed: 1}
  at once: {request: /slow, lasts: 5s, steps: [{allowed: 2, refused_by: slow}, {wait: 5s, allowed: 2}]}
  one by one: {request: /slow, allowed: 5}
  no credits: {request: /paid, refused_by: paid}
  credits: {request: /paid, balance: {paid: $3}, steps: [{allowed: 2}, {allowed: 1, refused_by: paid}]}
  tokens: {request: POST /chat, cost: {tokens: 400}, allowed: 2, refused_by: chat}
  leaky: {request: /hook, allowed: 3, refused_by: hook}
  quota:
    at: 2027-01-31
    headers: {X-Big: "yes"}
    caller: {tenant: a, plan: gold}
    steps: [{allowed: 50k, refused_by: monthly}, {wait: 1d, allowed: 1}]`)
	if len(results) != 15 {
		t.Errorf("%d examples were run", len(results))
	}
	for _, result := range results {
		if !result.Passed {
			t.Errorf("%+v", result)
		}
	}
}

func TestFailuresSayWhichRequestAndWhy(t *testing.T) {
	for example, want := range map[string]string{
		"{allowed: 11, refused_by: api}": `request 11 should be allowed, and it got 429 from api (The rate limit "api" ` +
			"is used up. Try again in 6 s.); api has 0 of 10 left on the plan anonymous, and the request costs 1",
		"{allowed: 8, refused_by: api}":                        "and it was allowed; api has 1 of 10",
		"{allowed: 10, refused_by: slow}":                      "; slow does not cover this request",
		"{allowed: 1, refused_by: trial}":                      "trial has mode: shadow",
		"{request: /healthz, refused_by: api}":                 "the route health is exempt",
		"{caller: {user: a, plan: gold}, refused_by: api}":     "api is unlimited on the plan gold",
		"{refused_by: identity_required}":                      "needs no credential",
		"{steps: [{allowed: 4}, {allowed: 7}]}":                "request 11 (number 7 of step 2) should be allowed",
		"{request: POST /login, body: '{\"email', allowed: 1}": "request 1 should be allowed, and it got 400",
	} {
		result := runAll(t, limits+"examples: {e: "+example+"}")[0]
		if result.Passed || !strings.Contains(result.Reason, want) || !strings.HasPrefix(result.Place, "policy:14:") {
			t.Errorf("%s\n got %+v\nwant %s", example, result, want)
		}
	}
}

func TestCredentialThatNeedsAServerFailsTheExample(t *testing.T) {
	results := runAll(t, `
identify: {required: true, sources: {api_key: {}}}
limits: {api: {rate: 1/s}}
examples:
  none: {refused_by: identity_required}
  some: {headers: {X-API-Key: k}, refused_by: identity_required}`)
	if !results[0].Passed || !strings.Contains(results[1].Reason, "say who calls with caller") {
		t.Errorf("%+v", results)
	}
}
