package enforce

import (
	"context"
	"strings"

	"github.com/weir/weir/internal/caller/keyfile"
	"github.com/weir/weir/internal/web/request"
)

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
