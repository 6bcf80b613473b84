package fleet

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
)

// maxName is how many bytes are kept of a tenant's or a user's name.
const maxName = 128

// maxKey is the longest key of a count that is kept.
const maxKey = 4 * maxName

// limited is somebody whom one limit refused.
type limited struct {
	subject     enforce.Subject
	key         string // of the count, if the subject alone does not pick it out
	clipped     bool
	plan, limit string
}

// refusedCaller blames the limit that refused for longest.
func refusedCaller(a *enforce.Admission) limited {
	if blamed := a.Tightest(); blamed != nil && blamed.Result.Verdict != algo.Allowed {
		return callerUnder(a, blamed)
	}
	return newCaller(a, a.Refusal().Resource, nil) // capacity, or a built-in budget
}

func callerUnder(a *enforce.Admission, applied *enforce.Applied) limited {
	per := applied.Tier.Per
	c := newCaller(a, applied.Limit.Name, per)
	if (len(per) > 1 || len(per) == 1 && !per[0].NamesCaller()) && len(applied.Op.Key) <= maxKey && !c.clipped {
		c.key = applied.Op.Key
	}
	return c
}

// name is the subject whose usage shows the limit.
func (c limited) name() string {
	if c.key == "" {
		return c.subject.String()
	}
	return enforce.SubjectOfKey(c.key, c.subject).String()
}

// newCaller names the caller as the limit tells callers apart, so that an override for that subject would apply.
func newCaller(a *enforce.Admission, limit string, per []policy.Attr) limited {
	countsBy := func(kind policy.AttrKind) bool { return slices.Contains(per, policy.Attr{Kind: kind}) }
	var s enforce.Subject
	switch who := a.Caller; {
	case who == nil || countsBy(policy.AttrIP):
		s.IP = a.Client.Key
	case who.Key != "" && countsBy(policy.AttrKey):
		s.Key = who.Key
	case who.User != "" && countsBy(policy.AttrUser):
		s.Tenant = who.Tenant
		s.User = who.User
	case who.Tenant != "":
		s.Tenant = who.Tenant
	case who.User != "":
		s.User = who.User
	case who.Key != "":
		s.Key = who.Key
	default:
		s.IP = a.Client.Key
	}
	c := limited{subject: s, plan: a.PlanLabel(), limit: limit}
	for _, name := range [...]*string{&c.subject.Tenant, &c.subject.User, &c.subject.Key} {
		if len(*name) > maxName {
			*name = clip(*name)
			c.clipped = true
		}
	}
	return c
}

func clip(name string) string {
	if len(name) <= maxName {
		return name
	}
	return strings.ToValidUTF8(name[:maxName], "") + "…"
}

// hasLongKey reports whether a subject's key is long enough to be a credential that a program gave in place of an id.
// The keys of counts draw the line in the same place.
func hasLongKey(subject string) bool {
	const maxClear = 20
	for part := range strings.SplitSeq(subject, ",") {
		if key, ok := strings.CutPrefix(part, "key="); ok && len(key) > maxClear {
			return true
		}
	}
	return false
}
