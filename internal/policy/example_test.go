package policy

import (
	"strings"
	"testing"
)

func TestFaultsOfExamples(t *testing.T) {
	for example, want := range map[string]string{
		"{request: /a}":                                            `the example "e" expects nothing`,
		"{allowed: 0}":                                             `the example "e" expects nothing`,
		"{allowd: 1}":                                              `did you mean "allowed"?`,
		"{refused_by: apo}":                                        `unknown limit "apo"; did you mean "api"?`,
		"{allowed: 1, caller: {plan: pro}}":                        `unknown plan "pro"`,
		"{allowed: 1, caller: {ip: a}}":                            `a caller has no "ip"`,
		"{allowed: 1, request: search}":                            "the path must start with /",
		"{allowed: 1, ip: here}":                                   "want an IP address",
		"{allowed: 1, upstream_status: 42}":                        "is not a status",
		"{allowed: 1, status: 429}":                                `unknown key "status"`,
		"{allowed: 1, cost: 5}":                                    "such as {api: 5}",
		"{allowed: 1, cost: {api: $5}}":                            "api:",
		"{allowed: 1, balance: {api: 5}}":                          `the limit "api" has no credits`,
		"{allowed: 1, at: 2150-01-01}":                             "must start by 2100",
		"{allowed: 1, steps: [{allowed: 1}]}":                      "allowed does not go beside steps",
		"{steps: [{request: /a}]}":                                 "this step sends nothing",
		"{steps: [{wait: 1s}]}":                                    "expects nothing",
		"{allowed: 2M, refused_by: api}":                           "the limit of 2,000,000 requests",
		"{allowed: 1M, every: 1d}":                                 "the limit of 10 years",
		"{allowed: 1M, body: " + strings.Repeat("a", 200) + "}":    "the limit of 128 MiB",
		"{steps: [" + strings.Repeat("{allowed: 1}, ", 101) + "]}": "the limit of 100",
	} {
		got := faultsOf(t, "limits: {api: {rate: 1/s}}\nexamples: {e: "+example+"}")
		if !strings.HasPrefix(got, "p.yaml:2:") || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%.60s\n got %s\nwant %s", example, got, want)
		}
	}
}
