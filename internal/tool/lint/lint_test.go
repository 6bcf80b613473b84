package lint

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/testkit/testenv"
)

var today = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

// check takes a policy with " | " between its lines.
func check(t *testing.T, text string) []Finding {
	t.Helper()
	p, err := policy.Parse("weir.yaml", []byte(strings.ReplaceAll(text, " | ", "\n")))
	if err != nil {
		t.Fatalf("%s\n%v", text, err)
	}
	return Check(p, today)
}

const (
	promises = " | overrides: {how: Ask.} | terms: {sla: false}"
	login    = "routes: {login: 'POST /login{.format}'} | "
	twoWays  = "routes: {a: /a, b: /b} | "
)

// In each case the policy, with the failing text in place of @, has one finding, and with the passing text none.
var cases = map[string][]struct{ policy, failing, passing, says string }{
	"no-burst-headroom": {
		{"limits: {a: {rate: 100/min, burst: @}}", "100", "20", "only repeats"},
		{"limits: {a: {rate: 10/s, burst: @}}", "49", "50", "under five seconds"},
		{"limits: {a: {rate: 100/min, algorithm: @}}", "token_bucket", "sliding_log", "only repeats"},
		{"limits: {a: {rate: 1/s, burst: 9, plans: {anonymous: {rate: 1/s, burst: @}}}}", "4", "5", "plan anonymous"},
		{
			"limits: {a: {rate: 1/s, burst: 9, next: {rate: 2/s, burst: @, steps: {from: 2027-03-01}}}}",
			"9", "10", "next of a",
		},
	},
	"no-fallback": {{"limits: {a: {rate: @/min}}", "attr.rpm", "60", "without attr.rpm gets 403"}},
	"anonymous-overage": {
		{"limits: {a: {quota: 9/month, overage: @}}", "20%", "none", "nobody can be billed"},
	},
	"unreadable-attribute": {
		{
			"identify: {sources: [{api_key: {file: testdata/attributes.csv}}]} | limits: {a: {quota: 9/day, timezone: attr.@}}",
			"city", "zone", `attributes.csv:2: attr.city: unknown time zone "Berlin"`,
		},
	},
	"shared-bucket": {
		{"limits: {all: {rate: 9/s, per: global}@}", "", ", each: {rate: 1/s}", "all callers share"},
		{"limits: {all: {rate: 9/s, per: [route@]}}", "", ", ip", "all callers share"},
		{"limits: {all: {rate: 9/s, per: global}, each: {rate: 1/s, mode: @}}", "shadow", "enforce", "all callers share"},
		{twoWays + "limits: {all: {rate: 9/s, per: global, routes: a}, each: {rate: 1/s, routes: @}}", "b", "a", "share"},
	},
	"ietf-only-headers": {
		{"limits: {a: {rate: 1/s}} | response: {headers: [@]}", "ietf", "ietf, x-ratelimit", "IETF"},
		{"limits: {a: {rate: 1/s}} | response: {headers: [@]}", "draft-06", "", "IETF"},
	},
	"algorithm-mismatch": {
		{"limits: {token-bucket: {rate: 60/min@}}", "", ", burst: 10", "it is a sliding_window"},
		{
			"limits: {a: {rate: 1/s, description: A Sliding Window., algorithm: @}}",
			"fixed_window", "sliding_log", "description",
		},
		{"limits: {a: {rate: 6/min, burst: @}}", "1", "2", "as a leaky_bucket does"},
	},
	"caller-chosen-key": {
		{"limits: {a: {rate: 1/s, per: header.X-Id}@}", "", ", b: {rate: 9/s, per: ip}", "new header.X-Id"},
		{"limits: {a: {rate: 1/s, per: [ip, @]}}", "query.id", "user", "new query.id"},
		{"limits: {a: {rate: 1/s, per: body.id}, b: {rate: 9/s@}}", ", when: {method: GET}", "", "new body.id"},
	},
	"unsent-notice": {
		{"limits: {a: {quota: 9/day, notify_at: 80%}}@", "", " | webhooks: {url: 'https://a', secret_file: s}", "no webhook"},
		{
			"limits: {a: {quota: 9/day, notify_at: 80%}} | webhooks: {url: 'https://a', secret_file: s, events: @}",
			"period.closed", "quota.threshold", "takes quota.threshold",
		},
	},
	"plain-webhook": {
		{"limits: {a: {quota: 9/day}} | webhooks: {url: '@://a.example', secret_file: s}", "http", "https", "unencrypted"},
		{"limits: {a: {quota: 9/day}} | webhooks: {url: 'http://@', secret_file: s}", "192.0.2.1", "billing:80", "192.0.2.1"},
	},
	"login-suffix": {
		{"routes: {a: 'POST /login@'} | limits: {a: {rate: 1/s, routes: a}}", "", "{.format}", "POST /login.json"},
		{"routes: {signin: '/{org}/session@'} | limits: {a: {rate: 1/s, routes: signin}}", "", ".php", "session.json"},
		{"routes: {a: [/otp@]} | limits: {a: {rate: 1/s, routes: a}, b: {rate: 2/s, routes: a}}", "", ", /otp.json", "Rails"},
	},
	"auth-fails-open": {
		{login + "limits: {a: {rate: 1/s, routes: login, on_store_failure: @}}", "open", "closed", "fails open"},
		{"on_store_failure: open | routes: {r: POST /@} | limits: {a: {rate: 1/s}}", "oauth/token", "authors", "fails open"},
		{"on_store_failure: @ | limits: {a: {rate: 1/s, count_status: 401}}", "open", "local", "fails open"},
		{
			"on_store_failure: open | " + login + "limits: {a: {rate: 9/s}@}",
			"", ", b: {rate: 1/s, routes: login, on_store_failure: closed}", "fails open",
		},
	},
	"inverted-plans": {
		{
			"plans: [free, pro] | limits: {a: {rate: 60/min, plans: {pro: {rate: @}}}}" + promises,
			"3000/h", "2/s", "gives pro",
		},
		{
			"plans: [pro, free] | limits: {a: {rate: 2/s, plans: {free: @}}}" + promises,
			"unlimited", "{rate: 1/s}", "gives pro",
		},
		{"plans: [@] | limits: {a: {rate: 2/s, plans: {x: {rate: 1/s}}}}" + promises, "y, x", "x, y", "gives x"},
		{"plans: [free, x] | limits: {a: {rate: 2/s, plans: {x: {rate: @}}}}" + promises, "1/s", "0/s", "gives x"},
	},
	"unreachable-limit": {
		{"routes: {a: /v1/a, b: @} | limits: {l: {rate: 1/s, routes: a, except: b}}", "/v1/", "GET /v1/", "its except"},
		{login + "limits: {l: {rate: 1/s, routes: login, when: {method: @}}}", "GET", "POST", "its when"},
		{"routes: {a: {match: @, exempt: true}, b: /v1/b} | limits: {l: {rate: 1/s, routes: b}}", "/v1/", "/v2/", "exempt"},
	},
	"global-concurrency": {
		{"scope: global | limits: {a: {concurrency: 5@}}", ", scope: global", "", "counts alone"},
		{"limits: {a: {concurrency: 5, scope: @}}", "global", "region", "counts alone"},
	},
	"unexpanded-variable": {
		{`version: @ | limits: {a: {rate: 1/s, when: {header.a: "${ABSENT:-b}"}}}`, "1", "2", "as text"},
	},
	"short-notice": {
		{
			"limits: {a: {rate: 9/s, next: {rate: 1/s, announced: 2027-01-04, steps: {from: @}}}}",
			"2027-01-31", "2027-02-01", "27d",
		},
		{"limits: {a: {rate: 9/s, next: {rate: @, steps: {from: 2027-01-05}}}}", "1/s", "10/s", "when callers were told"},
		{"limits: {a: {rate: 9/s, next: {rate: 1/s, steps: {from: 2027-01-05}@}}}", "", ", emergency: An outage.", "told"},
		{
			"changes: {notice: @} | " +
				"limits: {a: {rate: 9/s, next: {rate: 1/s, announced: 2027-01-04, steps: {from: 2027-02-08}}}}",
			"6w", "5w", "owed 42d",
		},
	},
	"no-override-path": {{
		"plans: [pro] | limits: {a: {rate: 1/s}} | terms: {sla: false}@", "", " | overrides: {how: Ask.}", "more",
	}},
	"sla-unstated": {{
		"plans: [pro] | limits: {a: {rate: 1/s}} | overrides: {how: Ask.}@", "", " | terms: {sla: true}", "promise",
	}},
}

func TestEachRuleFailsPassesAndIsWaived(t *testing.T) {
	all := slices.Sorted(slices.Values(policy.LintRules))
	if !slices.Equal(slices.Sorted(maps.Keys(cases)), all) || !slices.Equal(slices.Sorted(maps.Keys(rules)), all) {
		t.Error("each rule needs a function and a case")
	}
	for rule, cases := range cases {
		for _, c := range cases {
			failing, passing := strings.Replace(c.policy, "@", c.failing, 1), strings.Replace(c.policy, "@", c.passing, 1)
			if got := check(t, failing); len(got) != 1 || got[0].Rule != rule || !strings.Contains(got[0].Reason, c.says) ||
				got[0].Fix == "" || !strings.HasPrefix(got[0].Place, "weir.yaml:") {
				t.Errorf("%s\nwant %s with %q, got %+v", failing, rule, c.says, got)
			}
			for _, clean := range []string{passing, failing + " | lint: {waive: {rule: " + rule + ", reason: We know.}}"} {
				if got := check(t, clean); got != nil {
					t.Errorf("%s\nwant no findings, got %+v", clean, got)
				}
			}
		}
	}
}

func TestAWaiverForOneLimitLeavesTheRestInFileOrder(t *testing.T) {
	var got []string
	for _, f := range check(t, `response: {headers: ietf}
limits:
  a: {rate: 9/s, per: global}
  b: {rate: 9/s, per: global, burst: 9}
lint: {waive: {rule: shared-bucket, limit: a, reason: We know.}}`) {
		got = append(got, strings.TrimSpace(f.Place+" "+f.Rule+" "+f.Limit))
	}
	want := []string{
		"weir.yaml:1:21 ietf-only-headers", "weir.yaml:4:23 shared-bucket b", "weir.yaml:4:38 no-burst-headroom b",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestExamplesAreClean(t *testing.T) {
	for _, name := range []string{"weir.yaml", "saas/weir.yaml"} {
		p, err := policy.Load(filepath.Join(testenv.Root(t), "examples", name))
		if err != nil {
			t.Fatal(err)
		}
		if got := Check(p, today); got != nil {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
