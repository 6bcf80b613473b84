package gate_test

import (
	"net/http"
	"testing"
)

func TestAdminHandlerChangesTheGatesLimits(t *testing.T) {
	a := start(t, byKey+"limits: {api: {quota: 1/day}}")
	for _, token := range []string{"", " ", "two words"} {
		if _, err := a.AdminHandler(token); err == nil {
			t.Errorf("the token %q was taken", token)
		}
	}
	handler, err := a.AdminHandler("s3cret")
	must(t, err)
	admin := &api{t: t, server: serve(t, http.StripPrefix("/weir", handler))}
	const (
		token = "Authorization: Bearer s3cret"
		raise = `POST /weir/v1/overrides {"limit": "api", "subject": "tenant=acme", "quota": "3/day", "reason": "a launch"}`
	)

	a.allows(1, "GET /", ann)
	admin.want(401, raise)
	admin.want(401, "GET /weir/dashboard/state")
	admin.want(200, raise, token)
	a.allows(2, "GET /", ann)
	admin.want(200, "GET /weir/v1/usage?subject=tenant%3Dacme", token).says(`"limit":3,"used":3`)
	admin.want(200, "GET /weir/dashboard/state", token).says(`"overridable":[{"name":"api"`)
	admin.want(200, "GET /weir/").says("<title>")
}
