package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/internal/web/request"
)

const budgetPolicy = "limits: {budget: {rate: $2.50/day, burst: $2.50, cost: $1}, trial: {rate: 1/day, mode: shadow}}"

func TestFleetOfOne(t *testing.T) {
	r := newRig(t, "")
	r.want("GET /v1/fleet", 200, `"scope":"single".*"fingerprint":"`+r.enforcer.Policy().Digest+`".*"self":true`)
	r.want("GET /v1/fleet?seconds=1", 200, `"timeline":\[\{[^{]*\}\]`)
	r.want("GET /v1/fleet?seconds=301", 400, "from 1 to 300")

	r.must(os.WriteFile(r.policy, []byte(budgetPolicy), 0o600))
	r.must(r.enforcer.Reload())
	for range 3 {
		req, _ := request.FromHTTP(httptest.NewRequest(http.MethodGet, "/", nil))
		req.Caller = &request.Caller{Tenant: "acme"}
		if err := r.enforcer.Admit(t.Context(), &req, new(enforce.Admission)); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Eventually(t, "the second is over", func() bool {
		v := r.api.(Handler).Fleet.View(t.Context(), 60)
		return v.Traffic.Total.Refused == 1 && len(v.Closest) > 0
	})
	r.want("GET /v1/fleet", 200, `"closest":\[\{"currency":"USD","limit":2.50,"name":"budget"`)
}

func TestClosestHasCreditsAndTopUps(t *testing.T) {
	s := openShop(t, creditsPolicy, record.Config{Dir: t.TempDir()}, enforce.Config{})
	s.grant("paid", "wallet", 100, "", "")
	s.spend("/pay", 10, 90, "200 90/100") // settled at more than its estimate
	s.spend("/month", 8, 0, "200 2/10")
	s.grant("more", "monthly", 10, "", "")
	var got []string
	testenv.Eventually(t, "the second is over", func() bool {
		got = nil
		for _, c := range s.api.(Handler).Fleet.View(t.Context(), 1).Closest {
			got = append(got, fmt.Sprint(c.Name, " ", c.Used, "/", c.Limit, " ", c.Credits))
		}
		return len(got) >= 2 && !strings.HasPrefix(got[1], "api")
	})
	if want := []string{"wallet 90/100 true", "monthly 8/20 false"}; !slices.Equal(got[:2], want) {
		t.Errorf("the closest are %q, want %q", got, want)
	}
}
