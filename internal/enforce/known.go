package enforce

import (
	"context"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/weir/weir/internal/caller/keyfile"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

// UnknownSubject is the code of the error that an operator can overrule with force.
const UnknownSubject = "unknown_subject"

// IsCaller reports whether the subject has a tenant, a user or a key, and not only an address or a request's values.
func (s Subject) IsCaller() bool { return s.Tenant != "" || s.User != "" || s.Key != "" }

func (s Subject) callerName() string {
	if s.Key != "" {
		return state.CallerName("", "", s.Key)
	}
	return state.CallerName(s.Tenant, s.User, "")
}

// covers reports whether other has the tenant, the user and the key that s names.
func (s Subject) covers(other Subject) bool {
	return (s.Tenant == "" || s.Tenant == other.Tenant) && (s.User == "" || s.User == other.User) &&
		(s.Key == "" || s.Key == other.Key)
}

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

// plansOf returns the plans that are known: from the record, a subject's first row in the key file,
// or else its latest request.
func (e *Enforcer) plansOf(ctx context.Context, v *version, subjects []Subject) map[Subject]string {
	rows := map[Subject]*keyfile.Key{}
	for _, s := range subjects {
		if s.IsCaller() {
			rows[s] = nil
		}
	}
	if len(rows) == 0 {
		return nil
	}
	for row := range v.identifier.Rows() {
		for _, s := range [...]Subject{
			{Key: row.Key}, {Tenant: row.Tenant}, {User: row.User}, {Tenant: row.Tenant, User: row.User},
		} {
			if first, wanted := rows[s]; wanted && (first == nil || row.Line < first.Line) {
				rows[s] = row
			}
		}
	}
	var names []string
	for s, row := range rows {
		if row == nil {
			names = append(names, s.callerName())
		}
	}
	seen, _ := e.fleet.SeenPlans(ctx, names) // without Redis, what this instance saw will do
	plans := map[Subject]string{}
	for s, row := range rows {
		known := &request.Caller{Tenant: s.Tenant, Plan: seen[s.callerName()]}
		if row != nil {
			known = &row.Caller
		} else if key := v.directory.Find("", "", s.Key); key != nil {
			known = key
		}
		plans[s] = v.directory.Plan(known.Tenant, known.Plan, v.policy)
	}
	return plans
}

// WithSeenPlan gives a query the plan of its subject's latest request, unless it, the key file or the record
// has one.
func (e *Enforcer) WithSeenPlan(ctx context.Context, query Query) Query {
	v := e.current.Load()
	s := query.Subject
	if query.Plan != "" || !s.IsCaller() || v.identifier.Find(s.Tenant, s.User, s.Key) != nil {
		return query
	}
	if strings.Contains(","+s.rest, ",plan=") {
		return query
	}
	seen, _ := e.fleet.SeenPlans(ctx, []string{s.callerName()}) // without Redis, what this instance saw will do
	return v.withPlan(query, seen[s.callerName()])
}

// WithLatestPlan is WithSeenPlan for one who knows the plan of the latest request.
// Listed says that a key file or the record has the subject, and so its attributes too.
func (e *Enforcer) WithLatestPlan(query Query, latest string) (_ Query, listed bool) {
	v := e.current.Load()
	if s := query.Subject; v.identifier.Find(s.Tenant, s.User, s.Key) != nil {
		return query, true
	}
	return v.withPlan(query, latest), false
}

func (v *version) withPlan(query Query, seen string) Query {
	plan := v.directory.Plan(query.Subject.Tenant, seen, v.policy)
	if v.policy.CheckPlan(plan) == nil {
		query.Plan = plan
	}
	return query
}
