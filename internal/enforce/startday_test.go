package enforce

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/web/request"
)

const billedMonthly = `plans: [free, pro]
limits: {monthly: {quota: 10/month, start_day: attr.billing_day, plans: {pro: {quota: 100/month}}}}`

func (r *tenantRig) billOn(day string) {
	r.caller.Attrs = []request.Attr{{Name: "billing_day", Value: day}}
}

// fromNoonUntil is the time from the rig's start to the midnight that begins a day.
func fromNoonUntil(month time.Month, day int) time.Duration {
	return time.Date(rigStart.Year(), month, day, 0, 0, 0, 0, time.UTC).Sub(rigStart)
}

func TestTheNextPeriodFollowsANewBillingDay(t *testing.T) {
	onEachStore(t, billedMonthly, func(r *tenantRig) {
		r.billOn("2026-12-17")
		r.wantPassed(11, http.StatusOK, 10)
		r.wantRefusedFor(fromNoonUntil(time.February, 17))
		r.billOn("29.0")
		r.wantRefusedFor(fromNoonUntil(time.February, 17))
		r.wantUsage("10 of 10") // though the operator's subject has no billing day
		r.wait(fromNoonUntil(time.February, 17))
		r.wantPassed(11, http.StatusOK, 10)
		r.wantRefusedFor(fromNoonUntil(time.March, 29) - fromNoonUntil(time.February, 17))
	})
}

func TestANewPlanAppliesAtOnceAndKeepsTheCount(t *testing.T) {
	onEachStore(t, billedMonthly, func(r *tenantRig) {
		r.wantPassed(11, http.StatusOK, 10)
		r.caller.Plan = "pro"
		r.wantPassed(31, http.StatusOK, 31)
		r.caller.Plan = "free"
		r.wantPassed(1, http.StatusOK, 0)
		r.wantUsage("41 of 10")
	})
}

func TestAWrongBillingDayIsLogged(t *testing.T) {
	var log strings.Builder
	r := newTenantRig(t, billedMonthly, Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	r.billOn("12/17/2026")
	r.wantPassed(1, http.StatusOK, 1)
	r.must(r.e.Close())
	for _, want := range []string{"attribute cannot be used", "tenant=acme", "12/17/2026"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q:\n%s", want, log.String())
		}
	}
}
