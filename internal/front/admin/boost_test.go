package admin

import (
	"os"
	"testing"
)

func TestBoosts(t *testing.T) {
	r := newRig(t, "")
	const start = `POST /v1/boosts {"subject": "tenant=acme", "force": true}`
	r.want(start, 403, "no_boost")
	const policy = "limits: {api: {rate: 3/min, boost: {rate: 2x, lasts: 1h, per_month: 2}}}"
	r.must(os.WriteFile(r.policy, []byte(policy), 0o600))
	r.must(r.enforcer.Reload())
	r.want("GET /v1/boosts?subject=tenant=acme", 200, `"factor":2,.*"remaining":2`)
	r.want(start, 200, `"remaining":1,.*"active_until"`)
	r.want("GET /v1/overrides", 200, `"boost":true`)
	r.want("GET /v1/usage?subject=tenant=acme", 200, `"boosted":true`)
	r.want("GET /v1/audit", 200, `tenant=acme`)
}
