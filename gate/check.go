package gate

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/request"
)

// Request describes a piece of work to the policy: a job, a message on a socket, or a call in
// another protocol. Give it the method and path that its route matches. Any field may be left out.
type Request struct {
	Method string // GET if left out
	Target string // the path and query, escaped as in a URL; "/" if left out
	Host   string
	Header http.Header // its names may be in any letter case
	Body   io.Reader   // read only if a limit needs it

	// RemoteAddr is the address that it came from, with or without a port.
	// The policy's trusted proxies decide whether that is the caller's.
	// Anonymous requests with no IP address all count as one caller.
	RemoteAddr string
	TLS        *tls.ConnectionState // for [WithCaller]

	Caller *Caller          // if set, it is believed, and nothing else is asked who calls
	Costs  map[string]int64 // by a limit's name or unit, in place of the policy's; money in billionths of a dollar
}

// Check decides a request and charges it, under the same counts as [Gate.Handler]. If a leaky bucket or the
// queue delays the request, Check waits for its turn. After an error the work should not be done.
// [errors.As] finds an [*Error] in it, and [errors.Is] finds the error of a context that ended the wait.
//
// End each permit with [Permit.Settle] or [Permit.Release], or its slots stay taken.
func (g *Gate) Check(ctx context.Context, r Request) (*Permit, error) {
	req, err := g.build(&r)
	if err != nil {
		return nil, err
	}
	p := new(Permit)
	a := &p.admission
	if err := g.enforcer.Admit(ctx, req, a); err != nil {
		own := (*Error)(a.WithID(err))
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%w (%w)", own, ctx.Err())
		}
		return nil, own
	}
	p.ctx = enforce.Context{Context: ctx, Caller: a.Caller}
	p.fields = a.Fields()
	p.Allowed = a.Allowed
	if !a.Allowed {
		refusal := a.Refusal()
		p.Refusal = Refusal{
			Status: refusal.Status, Code: refusal.Code, Detail: refusal.Detail, DocsURL: a.Policy.DocsURL,
			Limit: refusal.Resource, Violated: refusal.Violated, RetryAfter: time.Duration(refusal.RetryAfter) * time.Second,
			RequestID: refusal.RequestID,
		}
		return p, nil
	}
	metered := a.Metered()
	p.NeedsHeader = metered.Header
	p.NeedsBody = metered.Fields != nil || metered.Whole || metered.LLM
	return p, nil
}

func (g *Gate) build(r *Request) (*request.Request, *Error) {
	d := request.Description{Method: r.Method, Target: r.Target, Host: r.Host, Header: canonical(r.Header)}
	req, fault := d.Build(request.Everything)
	if fault != nil {
		return nil, invalidRequest("The request's %s %s.", fault.Part, fault.Want)
	}
	req.Peer.Addr = cmp.Or(r.RemoteAddr, req.Peer.Addr)
	req.Peer.TLS = r.TLS
	if r.Body != nil {
		req.SetBody(r.Body, -1)
	}
	if r.Caller != nil {
		req.Caller = r.Caller.believed()
	}
	req.Costs = r.Costs
	return req, checkCosts(r.Costs, g.enforcer.Policy())
}

// canonical returns h, or a copy if net/http would spell one of its names otherwise.
// A credential under X-API-Key would else go unseen, and its caller count as anonymous.
func canonical(h http.Header) http.Header {
	isCanonical := h != nil
	for name := range h {
		isCanonical = isCanonical && name == http.CanonicalHeaderKey(name)
	}
	if isCanonical {
		return h
	}
	respelt := make(http.Header, len(h))
	for name, values := range h {
		name = http.CanonicalHeaderKey(name)
		respelt[name] = append(respelt[name], values...)
	}
	return respelt
}

// checkCosts refuses a name that the policy lacks, since the cost would be dropped in silence.
func checkCosts(costs map[string]int64, p *policy.Policy) *Error {
	for name, cost := range costs {
		if !p.HasCost(name) {
			return invalidRequest("The cost %.80q is not the name or the unit of any limit.", name)
		}
		if cost < 0 || cost > algo.MaxAmount {
			return invalidRequest("The cost %q is %d, and must be from 0 to 10^12.", name, cost)
		}
	}
	return nil
}
