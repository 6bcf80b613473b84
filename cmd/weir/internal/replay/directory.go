package replay

import (
	"cmp"
	"log/slog"
	"slices"
	"strings"

	"github.com/weir/weir/cmd/weir/internal/accesslog"
	"github.com/weir/weir/internal/identity"
	"github.com/weir/weir/internal/policy"
)

const maxRemembered = 100_000

// directory turns what a log says of a caller into an identity, with the help of the policy's key files.
type directory struct {
	keyFiles *identity.Identifier
	// onlyKeyFiles says that nothing else could have verified a key that the files lack.
	onlyKeyFiles bool
	remembered   map[naming]*identity.Identity
}

type naming struct{ key, user, tenant, plan string }

func newDirectory(p *policy.Policy) (*directory, error) {
	files := p.Identify
	files.Sources = slices.DeleteFunc(slices.Clone(files.Sources), func(s policy.IdentitySource) bool {
		return s.APIKey == nil
	})
	keyFiles, err := identity.New(files, nil, slog.New(slog.DiscardHandler))
	return &directory{
		keyFiles:     keyFiles,
		onlyKeyFiles: len(files.Sources) > 0 && len(files.Sources) == len(p.Identify.Sources),
		remembered:   map[naming]*identity.Identity{},
	}, err
}

// find returns nil for an anonymous caller.
func (d *directory) find(e *accesslog.Entry) *identity.Identity {
	n := naming{e.Key, e.User, e.Tenant, e.Plan}
	if n == (naming{}) {
		return nil
	}
	caller, known := d.remembered[n]
	if !known {
		if len(d.remembered) == maxRemembered {
			clear(d.remembered)
		}
		n = naming{strings.Clone(n.key), strings.Clone(n.user), strings.Clone(n.tenant), strings.Clone(n.plan)}
		caller = d.identify(n)
		d.remembered[n] = caller
	}
	return caller
}

// identify believes a key file before the log, since the file says which plan the key is on now.
func (d *directory) identify(n naming) *identity.Identity {
	caller := &identity.Identity{User: n.user, Tenant: n.tenant, Plan: strings.ToLower(n.plan), Source: "the log"}
	if n.key != "" {
		id := identity.KeyID(strings.TrimPrefix(n.key, "Bearer "))
		if listed := cmp.Or(d.keyFiles.Find("", "", id), d.keyFiles.Find("", "", n.key)); listed != nil {
			return listed
		}
		if !d.onlyKeyFiles {
			caller.Key = id
		}
	}
	if caller.Plan == "" {
		if listed := d.keyFiles.Find(n.tenant, n.user, ""); listed != nil {
			caller.Tenant, caller.Plan, caller.Attrs = listed.Tenant, listed.Plan, listed.Attrs
		}
	}
	if cmp.Or(caller.Key, caller.User, caller.Tenant) == "" && (caller.Plan == "" || caller.Plan == policy.Anonymous) {
		return nil
	}
	return caller
}
