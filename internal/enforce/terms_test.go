package enforce

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/request"
)

// has gives the caller attributes, written as name=value.
func (r *tenantRig) has(pairs ...string) {
	r.caller.Attrs = nil
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		r.caller.Set("attr."+name, value)
	}
}

// wantHeaders sends a request, and compares text such as "true 3 of 10": whether it passed, and what is left.
func (r *tenantRig) wantHeaders(want string) {
	r.Helper()
	a := r.begin()
	h := http.Header{}
	a.Fields().Set(h)
	got := fmt.Sprint(a.Allowed, " ", h.Get("X-RateLimit-Remaining"), " of ", h.Get("X-RateLimit-Limit"))
	if got != want || !strings.Contains(h.Get("RateLimit-Policy"), ";q=") {
		r.Errorf("got %s and %v, want %s", got, h, want)
	}
}

func TestNumbersComeFromAttributes(t *testing.T) {
	for _, numbers := range []string{
		"quota: attr.n/month", "quota: attr.N per year", "rate: attr.n/min", "rate: attr.n/h, algorithm: token_bucket",
		"rate: 1/h, burst: attr.n", "concurrency: attr.n",
	} {
		r := newTenantRig(t, "limits: {a: {"+numbers+"}}", Config{})
		r.has("n=3")
		for _, want := range []string{"true 2 of 3", "true 1 of 3", "true 0 of 3", "false 0 of 3"} {
			r.wantHeaders(want)
		}
		r.has("n=1k")
		r.wantHeaders("true 996 of 1000")
	}
}

func TestAnUnusableAttributeFallsBackAndIsLogged(t *testing.T) {
	for _, value := range []string{"", "lots", "-1", "unlimited", "1.5", "1e99", strings.Repeat("9", 5000)} {
		var log bytes.Buffer
		config := Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), Transient: true}
		r := newTenantRig(t, `{plans: [pro],
			limits: {a: {quota: 2/month, plans: {pro: {quota: attr.n/month, overage: unlimited}}}}}`, config)
		r.caller.Plan = "pro"
		r.has("n=" + value)
		r.wantPassed(5, http.StatusOK, 2)
		r.reload("limits: {b: {quota: attr.n/month, overage: unlimited}}")
		if a := r.begin(); a.Allowed || a.Refusal().Status != http.StatusForbidden {
			t.Errorf("with %.20q and nothing to fall back on, the request was not blocked", value)
		}
		r.must(r.e.Close())
		if !strings.Contains(log.String(), "attr.n") || log.Len() > 4000 {
			t.Errorf("with %.20q the log is %s", value, &log)
		}
	}
}

func TestCallersTermsCostNoAllocation(t *testing.T) {
	allocations := func(text string) float64 {
		r := newTenantRig(t, text, Config{})
		r.has("n=1000000", "billing_day=15", "timezone=Asia/Tokyo")
		r.caller.InRecord = true
		req := &request.Request{Method: http.MethodGet, Path: "/", Can: request.Everything, Caller: &r.caller}
		a := new(Admission)
		return testing.AllocsPerRun(100, func() { _ = r.e.Admit(t.Context(), req, a) })
	}
	plain := allocations("limits: {a: {rate: 1M/min}}")
	if own := allocations("limits: {a: {quota: attr.n/month, overage: 20%}}"); own > plain {
		t.Errorf("a caller's own terms take %v allocations, and plain numbers %v", own, plain)
	}
}

func TestOverageIsServedUpToItsCap(t *testing.T) {
	onEachStore(t, "limits: {a: {quota: 2/month, overage: 150%}}", func(r *tenantRig) {
		for _, want := range []string{"true 1 of 2", "true 0 of 2", "true 0 of 2"} {
			r.wantHeaders(want)
		}
		usage, _ := r.e.Usage(r.Context(), acme)
		if told := r.begin().Limits[0].Told(); told.Reset != 0 || usage.Limits[0].Reset == 0 {
			r.Errorf("in overage the headers have a reset of %d, and the usage %d", told.Reset, usage.Limits[0].Reset)
		}
		l := usage.Limits[0]
		if l.Limit != 2 || l.Used != 3 || *l.Overage != (OverageUsage{Used: 1, Limit: 3, Remaining: 2}) {
			r.Errorf("the usage is %+v with %+v", l, l.Overage)
		}
		r.wantPassed(9, http.StatusOK, 1)
		r.wantHeaders("false 0 of 2")
		r.override("a", policy.Numbers{Overage: "4"})
		r.wantPassed(9, http.StatusOK, 1)
		r.override("a", policy.Numbers{Quota: "4/month"}) // it keeps the limit's 150%
		r.wantPassed(9, http.StatusOK, 4)
		r.override("a", policy.Numbers{Quota: "0/month", Overage: "unlimited"})
		r.wantHeaders("true 0 of 0")
		r.wantUsage("11 of 0")
	})
}

func TestAQuotaOfZeroInheritsNoOverage(t *testing.T) {
	r := newTenantRig(t, `{plans: [suspended],
		limits: {a: {quota: 2/month, overage: unlimited, plans: {suspended: {quota: 0/month}}}}}`, Config{})
	r.wantPassed(5, http.StatusOK, 5)
	r.caller.Plan = "suspended"
	r.wantPassed(1, http.StatusOK, 0)
	r.caller.Plan = ""
	r.override("a", policy.Numbers{Quota: "0/month"})
	r.wantPassed(1, http.StatusOK, 0)
}

func TestAYearStartsOnItsAnniversary(t *testing.T) {
	for _, c := range []struct {
		keys, since string
		until       time.Duration
	}{
		{"", "", fromNoonUntil(13, 1)},
		{", start_day: 2020-03-15", "", fromNoonUntil(time.March, 15)},
		{", start_day: attr.since", "2028-02-29", fromNoonUntil(time.February, 28)},
	} {
		onEachStore(t, "limits: {a: {quota: 2/year"+c.keys+"}}", func(r *tenantRig) {
			r.has("since=" + c.since)
			r.wantPassed(3, http.StatusOK, 2)
			r.wantRefusedFor(c.until)
			r.wait(c.until)
			r.wantPassed(3, http.StatusOK, 2)
		})
	}
}

func TestOnlyATenantInTheRecordMovesAQuotaThatDoesNotSaySo(t *testing.T) {
	const tokyo = -9 * time.Hour
	for _, c := range []struct {
		keys     string
		inRecord bool
		until    time.Duration
	}{
		{"quota: 1/month", false, fromNoonUntil(time.February, 1)},
		{"quota: 1/month", true, fromNoonUntil(time.February, 15) + tokyo},
		{"quota: 1/month, per: [tenant, user]", true, fromNoonUntil(time.February, 15) + tokyo},
		{"quota: 1/month, per: global", true, fromNoonUntil(time.February, 1)},
		{"quota: 1/month, per: ip", true, fromNoonUntil(time.February, 1)},
		{"quota: 1/month, timezone: UTC", true, fromNoonUntil(time.February, 15)},
		{"quota: 1/month, start_day: 1, timezone: UTC", true, fromNoonUntil(time.February, 1)},
		{"quota: 1/week", true, fromNoonUntil(time.January, 21) + tokyo},
		{"quota: 1/year", true, fromNoonUntil(13, 1) + tokyo},
		{"quota: 1/day, timezone: attr.timezone", false, fromNoonUntil(time.January, 21) + tokyo},
	} {
		t.Run(c.keys, func(t *testing.T) {
			r := newTenantRig(t, "limits: {a: {"+c.keys+"}}", Config{})
			r.has("billing_day=15", "timezone=Asia/Tokyo")
			r.caller.InRecord = c.inRecord
			r.wantPassed(2, http.StatusOK, 1)
			r.wantRefusedFor(c.until)
		})
	}
}

func TestANewZoneOrDayHandsOutNoShortPeriod(t *testing.T) {
	first := fromNoonUntil(time.February, 1)
	for change, until := range map[string]time.Duration{
		"timezone=America/New_York": fromNoonUntil(time.March, 1) + 5*time.Hour, // or five hours would have a month's quota
		"timezone=Asia/Tokyo":       fromNoonUntil(time.March, 1) - 9*time.Hour,
		"billing_day=21":            fromNoonUntil(time.March, 21),
		"billing_day=5":             fromNoonUntil(time.March, 5),
		"billing_day=25":            fromNoonUntil(time.February, 25),
	} {
		for _, callsMeanwhile := range []bool{true, false} {
			onEachStore(t, "limits: {a: {quota: 3/month}}", func(r *tenantRig) {
				r.caller.InRecord = true
				r.wantPassed(4, http.StatusOK, 3)
				r.has(change)
				if callsMeanwhile {
					r.wantRefusedFor(first)
				}
				r.wait(first + time.Hour)
				r.wantPassed(4, http.StatusOK, 3)
				r.wantRefusedFor(until - first - time.Hour)
				r.wait(until - first - time.Hour)
				r.wantPassed(4, http.StatusOK, 3)
			})
		}
	}
}
