package enforce

import (
	"context"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/weir/weir/internal/caller/keyfile"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

// UnknownSubject is the code of the error that an operator can overrule with force.
const UnknownSubject = "unknown_subject"

func subjectOfRow(row *keyfile.Key) Subject {
	return Subject{Tenant: row.Tenant, User: row.User, Key: row.Key}
}

func (e *Enforcer) noteCaller(c *request.Caller) {
	if !e.config.Offline {
		e.fleet.NoteCaller(c.Tenant, c.User, c.Key, c.Plan)
	}
}

// CheckSubject catches an operator's slips before anything is stored. It refuses a subject that holds an API key,
// and without force one that is in no key file, record, override, count or recent traffic of the fleet.
func (e *Enforcer) CheckSubject(ctx context.Context, subject Subject, force bool) *problem.Error {
	v := e.current.Load()
	subject, wrong := v.resolve(subject)
	if wrong != nil {
		return wrong
	}
	if err := e.refuseAPIKey(ctx, v, subject); err != nil {
		return err
	}
	mayBeSecret := v.mayBeAPIKey(subject.Key)
	if force && !mayBeSecret {
		return nil
	}
	known, err := e.isKnown(ctx, v, subject)
	switch {
	case known || err != nil:
		return err
	case mayBeSecret:
		return problem.Invalid("The subject's key is not an id, so it may be the API key itself. " +
			"Name a key by its id, which is the first 16 hexadecimal digits of its SHA-256.")
	case !subject.IsCaller():
		return problem.New(http.StatusNotFound, UnknownSubject,
			"No such subject is known: nothing is counted for %v.", subject)
	}
	hint := ""
	if near, found := e.nearestKnown(ctx, v, subject); found {
		hint = " Did you mean " + near.String() + "?"
	}
	return problem.New(http.StatusNotFound, UnknownSubject, "No such subject is known: %v.%s", subject, hint)
}

func (e *Enforcer) isKnown(ctx context.Context, v *version, s Subject) (bool, *problem.Error) {
	if s.IsCaller() {
		if v.identifier.Find(s.Tenant, s.User, s.Key) != nil {
			return true, nil
		}
		if s.User == "" && s.Key == "" && v.directory.Tenant(s.Tenant) != nil {
			return true, nil
		}
		for overridden := range e.overriddenSubjects() {
			if s.covers(overridden) {
				return true, nil
			}
		}
		seen, err := e.fleet.SeenPlans(ctx, []string{s.callerName()})
		if len(seen) > 0 {
			return true, nil
		}
		if err != nil {
			return false, StoreError(err)
		}
	}
	return e.hasCount(ctx, v, s)
}

func (e *Enforcer) overriddenSubjects() iter.Seq[Subject] {
	return func(yield func(Subject) bool) {
		for _, o := range e.fleet.Overrides().All {
			if subject, err := ParseSubject(o.Subject); err == nil && !yield(subject) {
				return
			}
		}
	}
}

// hasCount reports whether a count of the subject's own is in use. It tries each plan, since their counts can differ.
func (e *Enforcer) hasCount(ctx context.Context, v *version, s Subject) (bool, *problem.Error) {
	for _, plan := range append([]string{""}, v.policy.PlanNames()...) {
		ev, usage, err := e.countersOf(Query{Subject: s, Plan: plan})
		if err != nil {
			return false, err
		}
		ev.Limits = slices.DeleteFunc(ev.Limits, func(a Applied) bool {
			return a.Tier.Unlimited || !ev.named(a.Tier.Per, s)
		})
		if err := ev.peek(ctx, s, usage); err != nil {
			return false, err
		}
		for _, l := range usage.Limits {
			counted, _ := ParseSubject(l.Key)
			if (l.Used > 0 || !l.BlockedUntil.IsZero()) && s.covers(counted) {
				return true, nil
			}
		}
	}
	return false, nil
}

// nearestKnown returns the known caller for whom s is most likely a slip, if there is one.
func (e *Enforcer) nearestKnown(ctx context.Context, v *version, s Subject) (nearest Subject, found bool) {
	least := 0
	consider := func(known Subject) {
		candidate := s
		distance := 0
		for _, pair := range [...][2]*string{
			{&candidate.Tenant, &known.Tenant}, {&candidate.User, &known.User}, {&candidate.Key, &known.Key},
		} {
			edits, near := slip(*pair[0], *pair[1])
			if !near {
				return
			}
			if *pair[0] != "" {
				*pair[0] = *pair[1]
			}
			distance += edits
		}
		if !found || distance < least || distance == least && candidate.String() < nearest.String() {
			nearest = candidate
			least = distance
			found = true
		}
	}
	for row := range v.identifier.Rows() {
		consider(subjectOfRow(row))
	}
	for recorded := range v.recordedSubjects(s) {
		consider(recorded)
	}
	for overridden := range e.overriddenSubjects() {
		consider(overridden)
	}
	if s.Tenant != "" && s.Key == "" {
		for _, tenant := range e.fleet.SeenTenants(ctx) {
			if tenant != s.Tenant { // users are remembered by a hash, so only the tenant can be put right
				consider(Subject{Tenant: tenant, User: s.User})
			}
		}
	}
	return nearest, found
}

// slip returns how many edits lead from what was typed to a name, letter case aside, and whether they are few.
func slip(typed, name string) (edits int, near bool) {
	if typed == "" {
		return 0, true
	}
	most := min(max(2, len(name)/4), len(name)-1)
	if max(len(typed)-len(name), len(name)-len(typed)) > most {
		return 0, false
	}
	edits = levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name))
	return edits, edits <= most
}
