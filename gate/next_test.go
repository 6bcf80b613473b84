package gate_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/gate"
)

const staged = byHeaders + `
plans: [pro, team]
limits:
  api:
    quota: 3/day
    plans: {pro: {quota: 5/day}, team: {quota: 4/day}}
    next:
      quota: 1/day
      plans: {pro: {quota: 2/day}}
      steps: [{from: 2030-02-01, share: 10%}, {from: 2030-03-01, share: 50%}, {from: 2030-04-01}]`

func firstOf(month time.Month) time.Time { return time.Date(2030, month, 1, 0, 0, 0, 0, time.UTC) }

func TestAnnouncedNumbersRunInShadowAndThenApply(t *testing.T) {
	onBothStores(t, func(t *testing.T, store ...gate.Option) {
		a := start(t, staged, store...)
		a.allows(3, "GET /", "Tenant: acme").has(`RateLimit-Policy: "api";q=3;w=86400`)
		if log := a.log.String(); !strings.Contains(log, "would refuse") || !strings.Contains(log, "next=true") {
			t.Errorf("the log is %q", log)
		}
		spared := override("api", "tenant=spared", "")
		spared.Quota = "6/day"
		a.set(spared)
		a.setClock(firstOf(time.April))
		a.allows(1, "GET /", "Tenant: acme").has(`RateLimit-Policy: "api";q=1;w=86400`)
		a.allows(2, "GET /", "Tenant: umbra", "Plan: pro")
		a.allows(4, "GET /", "Tenant: nova", "Plan: team")
		a.allows(6, "GET /", "Tenant: spared")
	})
}

func TestShareGrowsAndIsTheSameOnEveryInstance(t *testing.T) {
	const callers = 400
	reached := map[int]bool{}
	for _, step := range []struct {
		at          time.Time
		least, most int
	}{{firstOf(2).Add(-time.Second), 0, 0}, {firstOf(2), 25, 55}, {firstOf(3), 175, 225}, {firstOf(4), 400, 400}} {
		a := start(t, staged)
		a.setClock(step.at)
		count := 0
		for i := range callers {
			now := a.want(http.StatusOK, "GET /", fmt.Sprint("Tenant: t", i)).header.Get("X-RateLimit-Limit") == "1"
			if reached[i] && !now {
				t.Fatalf("caller %d was moved back on %v", i, step.at)
			}
			if reached[i] = now; now {
				count++
			}
		}
		if count < step.least || count > step.most {
			t.Errorf("%d of %d callers have the new numbers on %v", count, callers, step.at)
		}
	}
}
