package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// api puts keys in a limit, starting at line 2, column 9.
func api(keys string) string { return "limits:\n  api: {" + keys + "}\n" }

// Each text has one fault, which must give one error.
var faults = []struct{ text, want string }{
	{"", "1:1: the policy has no limits"},
	{"# nothing\n---\n", "1:1: the policy has no limits"},
	{"- limits", "1:1: the policy must hold keys such as"},
	{"limits:", "1:1: limits is empty"},
	{"limits: [api]", "1:9: limits must hold named limits"},
	{"limit: {api: {rate: 1/s}}", `1:1: unknown key "limit"; did you mean "limits"?`},
	{"limits: {rate: 1/s}", "1:10: rate must go under a limit's name"},
	{"limits: {api: 1/s}", `1:15: the limit "api" must hold keys such as rate`},
	{"limits: {a b: {rate: 1/s}}", `1:10: "a b" cannot name a limit`},
	{`limits: {"a\r\nb": {rate: 1/s}}`, `1:10: "a\r\nb" cannot name a limit`},
	{"limits: {" + strings.Repeat("a", 65) + ": {rate: 1/s}}", `1:10: "aaaa`},
	{"limits: {a: {rate: 1/s, unit: " + strings.Repeat("é", 65) + "}}", `1:31: unit: "éééé`},
	{api("rate: 1/s") + "  API: {rate: 1/s}", `3:3: "API" differs from "api" on line 2 only in letter case`},
	{api("rate: 1/s") + "  api: {rate: 1/s}", `3:3: the key "api" is already on line 2`},
	{api("rate: 1/s") + "version: 3", `3:10: version: "3" is not a version`},
	{api("rate: 1/s") + "version: 3   \n", `3:10: version: "3" is not a version`},
	{api("rate: 1/s") + "version: 3   # two\n", `3:10: version: "3" is not a version`},
	{api("rate: 1/s") + "on_store_failure: close", `3:19: on_store_failure: unknown value "close"; did you mean "closed"`},
	{api("rate: 1/s") + "response: {headers: [ietf, x]}", `3:28: headers: there is no header family "x"`},
	{api("rate: 1/s") + "response:\n  headers:", "4:3: headers must be a list"},
	{api("credits: false"), "2:9: credits can only be true"},
	{api("credits: true, rate: 1/s"), "2:9: rate and credits cannot share a limit"},
	{api("credits: true, per: global"), "2:24: credits are granted to someone"},
	{api("credits: true, on_store_failure: open"), "2:24: credits are always closed"},
	{api("credits: true, prefetch: 1s"), "2:24: prefetch cannot go with credits"},
	{api("credits: true, plans: {anonymous: {quota: 1/day}}"), "2:32: under credits, a plan can only be unlimited"},
	{api(""), `2:3: the limit "api" needs a rate, quota, concurrency or credits`},
	{api("rte: 1/s"), `2:9: unknown key "rte"; did you mean "rate"?`},
	{api("rate: 1/s, maxWait: 1s"), `2:20: unknown key "maxwait"; did you mean "max_wait"?`},
	{api("rate: 1/s, zzzzzz: 1"), `2:20: unknown key "zzzzzz"; the nearest is`},
	{api("rate: 100"), `2:15: rate: "100" is not a rate`},
	{api("rate: [1/s]"), "2:15: rate must be a single value, not a list"},
	{api("rate: 1/s, burst: "), "2:20: burst has no value"},
	{api("rate: 1/s, burst: 0"), "2:27: burst: a bucket of 0 admits nothing"},
	{api("rate: 1/s, burst: 1.5"), `2:27: burst: "1.5" is not a whole number`},
	{api("rate: 1/s, burst: 1,000"), "2:29: inside { } a comma ends the value"},
	{api("rate: 1/s, per: usr"), `2:25: per: unknown attribute "usr"; did you mean "user"?`},
	{api("rate: 1/s, per: header.host"), `2:25: per: "header.host" would always be missing`},
	{api("rate: 1/s, quota: 1/day"), "2:20: rate and quota cannot share a limit"},
	{api("rate: 1/s, burst: 2, algorithm: sliding_log"), "2:20: sliding_log has no burst"},
	{api("rate: 1/s, burst: 2, algorithm: token-bucket"), `2:41: algorithm: unknown value "token-bucket"; did you mean`},
	{api("rate: 1/s, burst: 2, max_wait: 1s"), "2:30: max_wait is for a leaky_bucket"},
	{api("rate: 1/s, max_wait: 2"), `2:30: max_wait: "2" is not a duration`},
	{api("rate: 1/s, max_wait: 2y"), "2:30: max_wait: the longest is 366 days"},
	{api("rate: 1000b/s, max_wait: 2s"), "2:15: a longest wait of 2s would queue more than"},
	{api("rate: 1/s, timezone: UTC"), "2:20: timezone goes with quota, not with rate"},
	{api("concurrency: 1, burst: 1"), "2:25: burst goes with rate, not with concurrency"},
	{api("concurrency: -1"), `2:22: concurrency: "-1" is not an amount`},
	{api("quota: 1/h"), `2:16: quota: "1/h" is not a quota: it must be per day, week, month or year`},
	{api("quota: 1/30d"), `2:16: quota: "1/30d" is not a quota`},
	{api("quota: 0.5/day"), `2:16: quota: "0.5/day" is not a quota: the amount must be whole`},
	{api("quota: 1/day, timezone: Local"), `2:33: timezone: "Local" can differ between instances`},
	{api("quota: 1/day, timezone: Mars/Base"), "2:33: timezone: unknown time zone"},
	{api("quota: 1/day, start_day: 2"), "2:34: start_day: a daily quota"},
	{api("quota: 1/week, start_day: 8"), "2:35: start_day: a week has no day 8"},
	{api("quota: 1/month, start_day: 0"), `2:36: start_day: "0" is not a day`},
	{api("rate: 1/s, max_wait: 1s") + "  b: {rate: 1/s, max_wait: 1s}", `3:28: "api" and "b" both delay`},
	{"limits:\n  a: &a {rate: x}\n  b: *a", `2:16: rate: "x" is not a rate`},
}

func TestFaults(t *testing.T) {
	for _, fault := range slices.Concat(faults, crossFaults) {
		_, err := Parse("p.yaml", []byte(fault.text))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "p.yaml:"+fault.want) || strings.Contains(got, "\n") {
			t.Errorf("%q\n got %s\nwant p.yaml:%s", fault.text, got, fault.want)
		}
	}
}

func TestAllFaultsComeInFileOrder(t *testing.T) {
	text := "response: {header: []} # one\r\nlimits:\r\n  a: {per: x, rate: y}\r\n  a: {}\r\nversion: 7\r\n"
	_, err := Parse("p.yaml", []byte(text))
	var places []string
	for line := range strings.Lines(fmt.Sprint(err)) {
		places = append(places, strings.Fields(line)[0])
	}
	if got := strings.Join(places, " "); got != "p.yaml:1:12: p.yaml:3:12: p.yaml:3:21: p.yaml:4:3: p.yaml:5:10:" {
		t.Errorf("got\n%v", err)
	}
}

func TestMostLimits(t *testing.T) {
	var text strings.Builder
	text.WriteString("limits:\n")
	for i := range MaxLimits {
		fmt.Fprintf(&text, "  l%d: {rate: 1/s}\n", i)
	}
	mustParse(t, text.String())
	_, err := Parse("p.yaml", []byte(text.String()+"  extra: {rate: 1/s}"))
	if want := "p.yaml:66:3: 65 limits cover every request, and at most 64 may"; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestMostLimitsOnARoute(t *testing.T) {
	var text strings.Builder
	text.WriteString("routes: {a: /a, b: /b}\nlimits:\n  all: {rate: 1/s}\n")
	for i := range MaxLimits - 1 {
		fmt.Fprintf(&text, "  a%d: {rate: 1/s, routes: a}\n  b%[1]d: {rate: 1/s, routes: b}\n", i)
	}
	mustParse(t, text.String())
	_, err := Parse("p.yaml", []byte(text.String()+"  extra: {rate: 1/s, routes: b}"))
	if want := `p.yaml:130:3: 65 limits cover the route "b", and at most 64 may`; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
