package example

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
)

// decision is what became of one request.
type decision struct {
	*enforce.Admission
	err *problem.Error // if it could not be judged
}

func (d decision) allowed() bool { return d.err == nil && d.Allowed }

// refusers returns the limits that refused the request.
func (d decision) refusers() (names []string) {
	for i := range d.Limits {
		if applied := &d.Limits[i]; applied.Enforced() && applied.Result.Verdict != algo.Allowed {
			names = append(names, applied.Limit.Name)
		}
	}
	return names
}

// refusedBy is true of each limit that refused, if several did.
func (d decision) refusedBy(name string) bool {
	if d.err != nil {
		return name == policy.IdentityRequired && d.err == enforce.ErrIdentityRequired
	}
	return !d.Allowed && slices.Contains(d.refusers(), name)
}

// describe says what happened, as the end of a sentence about the request.
func (d decision) describe() string {
	switch {
	case d.err == enforce.ErrIdentityUnavailable:
		return "its credential cannot be verified, since examples ask no JWT source, lookup or record, " +
			"and no key file that is absent; say who calls with caller"
	case d.err != nil:
		return fmt.Sprintf("it got %d %s (%s)", d.err.Status, d.err.Code, d.err.Detail)
	case d.Allowed:
		return "it was allowed"
	}
	refusal := d.Refusal()
	text := fmt.Sprintf("it got %d from %s (%s)", refusal.Status, refusal.Resource, refusal.Detail)
	if names := d.refusers(); len(names) > 0 {
		text += "; " + d.standing(d.find(names[0]))
	}
	return text
}

// whyNot says why a limit did not refuse the request.
func (d decision) whyNot(name string) string {
	applied := d.find(name)
	switch {
	case d.err != nil:
		return "no limit was asked"
	case name == policy.IdentityRequired && applied == nil:
		return "the request needs no credential, or has a caller"
	case d.Exempt:
		return "the route " + d.RouteName() + " is exempt"
	case applied == nil:
		return name + " does not cover this request"
	case applied.Tier.Unlimited:
		return fmt.Sprintf("%s is unlimited %s", name, d.onPlan())
	case applied.Op.Shadow:
		return name + " has mode: shadow, and so refuses nothing"
	}
	return d.standing(applied)
}

func (d decision) find(name string) *enforce.Applied {
	i := slices.IndexFunc(d.Limits, func(a enforce.Applied) bool { return a.Limit.Name == name })
	if i < 0 {
		return nil
	}
	return &d.Limits[i]
}

// standing gives a limit's numbers for the request.
func (d decision) standing(a *enforce.Applied) string {
	if a.LockedOut() {
		return a.Limit.Name + " has locked the caller out"
	}
	format := a.Limit.Currency.Format
	return fmt.Sprintf("%s has %s of %s left %s, and the request costs %s", a.Limit.Name,
		format(a.Result.Remaining), format(a.Result.Size), d.onPlan(), format(a.Op.Cost))
}

func (d decision) onPlan() string {
	if d.Plan == "" {
		return "for a caller with no plan"
	}
	return "on the plan " + d.Plan
}
