package grpclimit

import (
	"net/http"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/seal"
)

// ByPolicy enforces a gate's policy, under the same counts as [gate.Gate.Handler].
//
// To the policy, and to [gate.WithCaller], a call is the request POST /package.Service/Method,
// with the call's context, its metadata as headers and a unary call's message as a JSON body.
// Handlers can use [gate.CallerFrom].
//
// It panics if g is nil.
func ByPolicy(g *gate.Gate) *Interceptor {
	if g == nil {
		panic("grpclimit: the gate is nil")
	}
	enforcer := seal.Open(g)
	return &Interceptor{func(c *call, r *http.Request) error {
		ctx := r.Context()
		a, fault := enforcer.Admit(&enforce.Request{HTTP: r})
		if fault != nil {
			return fail(ctx, fault)
		}
		tellQuota(ctx, a.Fields)
		if !a.Allowed {
			return refuse(ctx, &a.Refusal, a.Policy.DocsURL)
		}
		c.follow(a)
		return nil
	}}
}
