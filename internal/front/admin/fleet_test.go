package admin

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/weir/weir/internal/enforce"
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
