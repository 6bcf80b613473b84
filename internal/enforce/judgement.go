package enforce

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/account"
	"github.com/weir/weir/internal/cost/graphql"
	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/cost/price"
	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/web/clientip"
	"github.com/weir/weir/internal/web/request"
	"github.com/weir/weir/internal/web/route"
)

// Judgement is what applies to one request.
type Judgement struct {
	Request   *request.Request
	Policy    *policy.Policy
	Client    clientip.Client
	Caller    *request.Caller // nil for an anonymous caller, and if Exempt or Preflight
	Plan      string
	Matches   []route.Match
	Route     *policy.Route    // the first that matches, or nil
	Exempt    bool             // no limit applies, and the caller was not identified
	Preflight bool             // the same, but for the budget that preflights have
	Limits    []Applied        // in file order
	Level     policy.Level     // if the request is Queued
	Priority  *policy.Priority // the rule that gave the Level, or nil
	Queued    bool             // it shares the policy's capacity

	GraphQL *policy.GraphQL // of the first route that has a schema, or nil
	Price   *graphql.Price  // nil without GraphQL, or if no enforced limit needs a price and there is none
	Batch   int             // how many operations a GraphQL batch has, or 0

	LLM  *llm.Call // nil unless a limit has needed it
	Lent *Lent     // nil unless the proxy may send the request with the provider's key

	Trace *Trace // set by the observer that traces decisions, if there is one

	prices   *price.Table
	served   served
	verified *request.Caller // Caller as its source gave it, without its tenant's record
	bodyUse  bodyUse
	fetches  string // the id of a background call whose result the response may be
}

// RouteName returns "" for a request that matches no route.
func (j *Judgement) RouteName() string {
	if j.Route == nil {
		return ""
	}
	return j.Route.Name
}

// Endpoint names the request's method and its path less the ids in it.
func (j *Judgement) Endpoint() string {
	return j.Policy.Table.Endpoint(j.Matches, j.Request.Method, j.Request.Host, j.Request.Path)
}

// Applied is one limit as it applies to one request.
type Applied struct {
	Limit    *policy.Limit
	Tier     *policy.Tier    // with the caller's own terms
	TermsErr error           // why an attribute could not be used in it, or nil
	Override *state.Override // that gave the Tier, or nil
	Next     bool            // the Tier is an announced one
	Trial    bool            // the announced Tier counts in shadow, after an Applied with the present one
	Op       count.Op        // if Tier.Unlimited, zero unless its usage is recorded
	Result   count.Result    // set by Admit

	// A quota is spent in this order. What Op.Rule.Size has beyond the two is overage.
	Included, TopUps int64

	granted        *account.Terms // from the caller's grants, or nil
	recorded       bool           // observers are told of its Use
	room           int64          // what is left with the overage, which Result leaves out
	blockedFor     int64          // microseconds until a lockout ends
	inFlight       *algo.Rule     // of the log of requests in flight, or nil
	inFlightCharge count.Charge
	overBySettled  bool // with inFlight: the limit would refuse even if every request in flight were refunded
	guess          guess
}

// Enforced reports whether the limit can refuse the request, and so shows in its headers.
func (a *Applied) Enforced() bool { return !a.Tier.Unlimited && !a.Op.Shadow }

// WouldRefuse is true of a limit in shadow that would have refused the request.
func (a *Applied) WouldRefuse() bool {
	return a.Op.Shadow && (a.Result.Verdict.Exceeded() || a.Result.Verdict.Final())
}

// ShowsNumbers reports whether the caller may be told what Result holds.
func (a *Applied) ShowsNumbers() bool {
	return a.Enforced() && !a.Limit.Secondary && !a.Result.Uncounted
}

var nobody = new(request.Caller)

func (j *Judgement) caller() *request.Caller {
	if j.Caller == nil {
		return nobody
	}
	return j.Caller
}

// Subject returns the first that the caller has of a tenant, a user, a key and an address.
func (j *Judgement) Subject() (attribute, value string) {
	kind, value := j.callerAttr()
	return policy.Attr{Kind: kind}.String(), value
}

func (j *Judgement) callerAttr() (policy.AttrKind, string) {
	switch caller := j.caller(); {
	case caller.Tenant != "":
		return policy.AttrTenant, caller.Tenant
	case caller.User != "":
		return policy.AttrUser, caller.User
	case caller.Key != "":
		return policy.AttrKey, caller.Key
	default:
		return policy.AttrIP, j.Client.Key
	}
}

// PlanLabel is Plan for figures that must stay few: plans that the policy lacks are all "(other)".
func (j *Judgement) PlanLabel() string {
	declared := func(p *policy.Plan) bool { return p.Name == j.Plan }
	if j.Plan == policy.Anonymous || slices.ContainsFunc(j.Policy.Plans, declared) {
		return j.Plan
	}
	return "(other)"
}

// Context is [context.WithValue] for a judgement and its caller, which a front can embed to save an allocation.
type Context struct {
	context.Context
	Judgement *Judgement // nil if the front will reuse it, since a context can outlive its request
	Caller    *request.Caller
}

type contextKey struct{}

// Value implements [context.Context].
func (c *Context) Value(key any) any {
	if key == (contextKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// JudgementFrom returns the judgement in a [Context], or nil.
func JudgementFrom(ctx context.Context) *Judgement {
	if c, ok := ctx.Value(contextKey{}).(*Context); ok {
		return c.Judgement
	}
	return nil
}

// CallerFrom returns the caller in a [Context], or nil.
func CallerFrom(ctx context.Context) *request.Caller {
	if c, ok := ctx.Value(contextKey{}).(*Context); ok {
		return c.Caller
	}
	return nil
}

// LockedOut reports whether the limit refused because of a lockout.
func (a *Applied) LockedOut() bool { return a.blockedFor > 0 }

// KeyForLog returns the key of the limit's count, with nothing in it that could be a credential.
func (a *Applied) KeyForLog() string { return cutForLog(a.Op.Key) }

// TakesSlot reports whether the request, once allowed, counts against a concurrency limit or the upstream's capacity.
func (j *Judgement) TakesSlot() bool {
	return j.Queued || slices.ContainsFunc(j.Limits, func(a Applied) bool {
		return !a.Tier.Unlimited && a.Op.Rule.Kind == algo.Concurrency
	})
}
