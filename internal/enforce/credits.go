package enforce

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/account"
	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/wire"
)

var errGrantsUnread = problem.Unavailable("The balance cannot be checked at the moment.")

// addGrants gives a balance its caller's grants, and a quota its caller's top-ups.
func (ev *evaluation) addGrants(a *Applied) *problem.Error {
	accounts := ev.enforcer.config.Accounts
	if accounts == nil || a.Op.Rule.Kind != algo.Quota {
		return nil
	}
	grants := &accounts.Grants
	holder := a.Holder()
	if holder.Credits {
		if !grants.Loaded() {
			return errGrantsUnread // a 402 would tell the caller to pay
		}
		a.granted = grants.Balance(holder).Terms(a.Limit.Name, holder.Currency, ev.enforcer.Now().Unix())
		a.Op.Rule = a.granted.Rule
		a.Included = a.Op.Rule.Size
		return nil
	}
	topUps := grants.TopUps(holder)
	isBanned := a.Override != nil && a.Op.Rule.Amount == 0
	if topUps == nil || isBanned || !ev.records(a.Tier) { // unrecorded, they would be whole again in each period
		return nil
	}
	a.granted = topUps.Terms(a.Limit.Name, a.Op.Rule, a.Included, ev.enforcer.Now().Unix(), grants.SpentUntil())
	a.Op.Rule = a.granted.Rule
	a.TopUps = a.granted.TopUps
	return nil
}

// Holder names the counter that the limit's grants belong to.
func (a *Applied) Holder() account.Holder {
	return account.Holder{
		Limit: a.Op.Space.Name, Subject: a.Op.Key, Credits: a.Op.Rule.IsBalance(), Currency: a.Limit.Currency,
	}
}

// wire describes the limit with the caller's own numbers.
func (a *Applied) wire() *wire.Limit {
	if a.granted == nil || a.Limit.Secondary {
		return a.Tier.Wire
	}
	return a.granted.Wire
}

// noteOpening leaves out of a balance's result what came before its latest grant or expiry. Otherwise
// an old customer would always seem to have a small share left.
func (a *Applied) noteOpening() {
	if a.granted != nil && !a.Result.Uncounted {
		opening := min(a.granted.Opening, a.Result.Used)
		a.Result.Size -= opening
		a.Result.Used -= opening
	}
}

// Holding is a counter that a subject can be given grants for, as it stands.
type Holding struct {
	account.Holder
	Of *policy.Limit
	// Count is all that the store has counted, and Settled is that less the requests that may yet be refunded.
	Count, Settled int64
	Included       int64         // of a quota
	Calendar       algo.Calendar // of a quota
}

// Holdings reads the subject's own balances and quotas. Of a limit that the query names, it may say why not.
// A subject keeps its grants whatever its plan, so conditions and overrides hide none.
func (e *Enforcer) Holdings(ctx context.Context, query Query) ([]Holding, *problem.Error) {
	ev, _, err := e.countersOf(query)
	if err != nil {
		return nil, err
	}
	var holdings []Holding
	for _, limit := range ev.Policy.Limits {
		if query.Limit != "" && !limit.IsNamed(query.Limit) {
			continue
		}
		applied, err := ev.grantable(limit, query.Subject)
		if err != nil && query.Limit == "" {
			continue
		} else if err != nil {
			return nil, err
		}
		holding, err := e.readHolding(ctx, applied)
		if err != nil {
			return nil, err
		}
		holdings = append(holdings, holding)
	}
	return holdings, nil
}

// grantable finds the subject's counter under a limit that takes grants.
func (ev *evaluation) grantable(limit *policy.Limit, s Subject) (*Applied, *problem.Error) {
	tier, override := ev.overridden(limit, limit.TierFor(ev.Plan))
	if tier.Unlimited {
		tier = limit.Own
	}
	isUnknown := func(attr policy.Attr) bool { return !ev.knows(attr) }
	switch {
	case tier.Rule.Kind != algo.Quota:
		return nil, problem.Invalid(`The field "limit" must name credits or a quota, and %q is neither.`, limit.Name)
	case slices.ContainsFunc(tier.Per, isUnknown) || !ev.named(tier.Per, s):
		return nil, problem.Invalid(`The field "subject" must name one count of its own, and %q counts per %s.`,
			limit.Name, policy.DescribePer(tier.Per))
	case !limit.IsCredits() && !ev.records(tier):
		return nil, problem.Invalid(`The field "subject" must be a tenant, or one of its users or keys, ` +
			"since top-ups are worked out from the usage that is recorded for tenants.")
	}
	if err := ev.count(&Applied{Limit: limit, Tier: tier, Override: override}, 0); err != nil {
		return nil, err
	}
	return &ev.Limits[len(ev.Limits)-1], nil
}

func (e *Enforcer) readHolding(ctx context.Context, a *Applied) (Holding, *problem.Error) {
	a.Op.Rule = readable(a.Op.Rule)
	a.Op.OnFailure = count.FailClosed // an instance's own share would not do
	ops := []count.Op{a.Op}
	if a.inFlight != nil {
		ops = append(ops, a.inFlightOp())
	}
	results := make([]count.Result, 2)
	if err := e.engine.Apply(ctx, count.Peek, ops, results[:len(ops)]); err != nil {
		return Holding{}, StoreError(err)
	}
	if results[0].Uncounted {
		return Holding{}, problem.Unavailable("The store did not answer, so the count of %q cannot be read.", a.Limit.Name)
	}
	return Holding{
		Holder: a.Holder(),
		Of:     a.Limit, Count: results[0].Used, Settled: max(a.Op.Rule.Floor, results[0].Used-results[1].Used),
		Included: a.Included, Calendar: a.Op.Rule.Calendar,
	}, nil
}
