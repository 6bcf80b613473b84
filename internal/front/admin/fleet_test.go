package admin

import (
	"testing"
)

func TestFleetOfOne(t *testing.T) {
	r := newRig(t, "")
	r.want("GET /v1/fleet", 200, `"scope":"single".*"fingerprint":"`+r.enforcer.Policy().Digest+`".*"self":true`)
	r.want("GET /v1/fleet?seconds=1", 200, `"timeline":\[\{[^{]*\}\]`)
	r.want("GET /v1/fleet?seconds=301", 400, "from 1 to 300")
}
