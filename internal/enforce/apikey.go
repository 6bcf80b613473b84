package enforce

import (
	"context"
	"regexp"

	"github.com/weir/weir/internal/caller"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/web/problem"
)

var (
	keyID = regexp.MustCompile(`^[0-9a-f]{16}$`)
	// credential matches a key from weir keys add, and a JWT.
	credential = regexp.MustCompile(`^weir_\w{20,}$|\beyJ[\w-]+\.[\w-]+\.`)
)

// refuseAPIKey refuses a subject whose tenant, user or key is an API key, which would be stored and logged.
func (e *Enforcer) refuseAPIKey(ctx context.Context, v *version, s Subject) *problem.Error {
	for _, value := range [...]string{s.Tenant, s.User, s.Key} {
		if value == "" {
			continue
		}
		id := caller.KeyID(value)
		// A short key may be spelt as its own tenant or user is, so a subject that is known passes.
		if row := v.identifier.Find("", "", id); row != nil && v.identifier.Find(s.Tenant, s.User, s.Key) == nil {
			return apiKeyGiven(id, row.Tenant)
		}
		asKey := state.CallerName("", "", id)
		seen, _ := e.fleet.SeenPlans(ctx, []string{asKey, s.callerName()}) // if Redis fails, so will the change
		_, isKey := seen[asKey]
		_, isKnown := seen[s.callerName()]
		if isKey && !isKnown || credential.MatchString(value) {
			return apiKeyGiven(id, "")
		}
	}
	return nil
}

func apiKeyGiven(id, tenant string) *problem.Error {
	names := "key=" + id
	if tenant != "" {
		names += ", or name its tenant, as " + Subject{Tenant: tenant}.String()
	}
	return problem.Invalid("No such subject is known: that is an API key or a token, which is never stored. "+
		"Name a key by its id, as %s.", names)
}

// mayBeAPIKey reports whether a subject's key is unlike the ids that the policy's sources give.
func (v *version) mayBeAPIKey(key string) bool {
	return key != "" && len(v.policy.Identify.Sources) > 0 && !keyID.MatchString(key)
}
