package enforce

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/web/clientip"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

// Query picks counters for an operator.
type Query struct {
	Subject Subject
	Plan    string // "" asks the key file
	Limit   string // "" is all
}

// countersOf finds a subject's counters.
func (e *Enforcer) countersOf(query Query) (*evaluation, *Usage, *problem.Error) {
	v := e.current.Load()
	subject, err := v.resolve(query.Subject)
	if err != nil {
		return nil, nil, err
	}
	limits := v.policy.Limits
	if query.Limit != "" {
		limit, err := v.policy.Limit(query.Limit)
		if err != nil {
			return nil, nil, problem.New(http.StatusNotFound, "unknown_limit", "%v", err)
		}
		limits = []*policy.Limit{limit}
	}
	ev := e.evaluate(v, v.judgementOf(subject))
	ev.given, _ = parseAttributes(subject.rest) // it is valid or empty
	ev.complete = subject.Key != "" && ev.Caller.Source != ""
	if plan := cmp.Or(strings.ToLower(query.Plan), ev.given[policy.Attr{Kind: policy.AttrPlan}]); plan != "" {
		if err := v.policy.CheckPlan(plan); err != nil {
			return nil, nil, problem.Invalid("%v", err)
		}
		ev.Plan = plan
	}
	return &ev, &Usage{Subject: subject.String(), Plan: ev.Plan, Skipped: ev.addKnown(limits)}, nil
}

// judgementOf stands in for a request of the subject's, with what the key file and the record add about it.
func (v *version) judgementOf(s Subject) *Judgement {
	j := &Judgement{Policy: v.policy, Plan: policy.Anonymous, Client: clientip.Client{Key: s.IP}}
	j.Client.Addr, _ = netip.ParseAddr(strings.Split(s.IP, "/")[0])
	if s.Tenant == "" && s.User == "" && s.Key == "" {
		return j
	}
	j.Caller = &request.Caller{Tenant: s.Tenant, User: s.User, Key: s.Key}
	if row := v.identifier.Find(s.Tenant, s.User, s.Key); row != nil {
		j.Caller.Tenant = row.Tenant
		j.Caller.Plan = row.Plan
		j.Caller.Attrs = row.Attrs
		j.Caller.Source = row.Source
		j.Caller.InRecord = row.InRecord
		if s.Key != "" {
			j.Caller.User = row.User
		}
	}
	j.Caller = v.directory.Apply(j.Caller, v.policy)
	j.Plan = j.Caller.Plan
	return j
}

// addKnown adds the counters whose keys are known without a request, and returns the limits that cannot.
func (ev *evaluation) addKnown(limits []*policy.Limit) (skipped []Skipped) {
	for _, limit := range limits {
		if ev.ruledOut(limit) {
			continue
		}
		if ev.exempt(limit) {
			skipped = append(skipped, Skipped{limit.Name, "the address is in an exempt network"})
			continue
		}
		per := limit.TierFor(ev.Plan).Per
		if i := slices.IndexFunc(per, func(attr policy.Attr) bool { return !ev.knows(attr) }); i >= 0 {
			skipped = append(skipped, Skipped{limit.Name, "it counts per " + per[i].String() + ", which the subject lacks"})
			continue
		}
		if ev.add(limit, 1) == errGrantsUnread { // any other error is in a request's values
			skipped = append(skipped, Skipped{limit.Name, "the grants have not been read from the database yet"})
		}
	}
	ev.Limits = slices.DeleteFunc(ev.Limits, func(a Applied) bool { return a.Trial })
	return skipped
}

// ruledOut reports whether what is known of the subject fails one of the limit's conditions.
func (ev *evaluation) ruledOut(limit *policy.Limit) bool {
	return slices.ContainsFunc(limit.When, func(c policy.Condition) bool {
		value, _ := ev.value(limit.Name, c.Attr)
		return ev.knows(c.Attr) && !markedDigest.MatchString(value) && !c.Holds(value)
	})
}

// knows reports whether the subject gives the attribute's value, or is sure to have none.
func (ev *evaluation) knows(attr policy.Attr) bool {
	switch attr.Kind {
	case policy.AttrPlan:
		return true
	case policy.AttrCaller, policy.AttrTenant, policy.AttrUser, policy.AttrKey, policy.AttrIP:
		value, _ := ev.value("", attr)
		return value != "" || attr.Kind != policy.AttrIP && (ev.complete || ev.Caller == nil && ev.Client.Key != "")
	default:
		return ev.given[attr] != "" || attr.Kind == policy.AttrCustom && ev.complete
	}
}

// named reports whether the subject picks out a counter with this key, which is then its to reset.
func (ev *evaluation) named(per []policy.Attr, s Subject) bool {
	isGiven := func(attr policy.Attr) bool { return ev.given[attr] != "" }
	return s.owns(ev.keyAttrs(per)) || slices.ContainsFunc(per, isGiven)
}

// shared reports whether other callers than the subject use a counter with this key.
func (ev *evaluation) shared(per []policy.Attr, s Subject) bool {
	sameForMany := []policy.AttrKind{
		policy.AttrPlan, policy.AttrRoute, policy.AttrMethod, policy.AttrHost, policy.AttrEndpoint, policy.AttrModel,
	}
	return !ev.named(slices.DeleteFunc(slices.Clone(per), func(attr policy.Attr) bool {
		return slices.Contains(sameForMany, attr.Kind)
	}), s)
}

// applyToAll carries out verb on the counters that were found, which may be more than one call can take.
func (ev *evaluation) applyToAll(ctx context.Context, verb count.Verb) *problem.Error {
	for limits := range slices.Chunk(ev.Limits, policy.MaxLimits) {
		ops := appendOps(nil, limits)
		if len(ops) == 0 {
			continue
		}
		results := make([]count.Result, len(ops))
		if err := ev.enforcer.engine.Apply(ctx, verb, ops, results); err != nil {
			return StoreError(err)
		}
		noteResults(limits, results)
	}
	return nil
}

// StoreError is for operators, since the cause may name inner addresses.
func StoreError(cause error) *problem.Error {
	if _, ok := errors.AsType[*state.DatabaseError](cause); ok {
		return problem.Unavailable("The database did not answer: %v", cause)
	}
	return problem.Unavailable("The store did not answer: %v", cause)
}
