package grpclimit

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/web/limitkey"
	"github.com/weir/weir/internal/web/wire"
)

// ByIP limits each caller's address: "192.0.2.1", or for IPv6 its network, "2001:db8::/64".
// Behind a proxy, give [WithTrustedProxies], or all callers share the proxy's limit.
//
// It panics if lim is nil or an option is out of range.
func ByIP(lim *weir.Limiter, options ...Option) *Interceptor {
	return &Interceptor{newLimiter(lim, nil, options).admit}
}

// ByKey limits each key that the function returns, such as the signed-in user's ID. Method is
// "/package.Service/Method". A call whose key is empty is limited by its address, apart from all keys.
//
// Return only what has been verified: a caller who can make up keys gets a new limit with each.
//
// It panics if lim or key is nil, or an option is out of range.
func ByKey(lim *weir.Limiter, key func(ctx context.Context, method string) string, options ...Option) *Interceptor {
	if key == nil {
		panic("grpclimit: the key function is nil")
	}
	return &Interceptor{newLimiter(lim, key, options).admit}
}

type limiter struct {
	config
	lim       *weir.Limiter
	name      string
	takesSlot bool
	limit     *wire.Limit
	keys      *limitkey.Finder
	key       func(context.Context, string) string // nil for ByIP
}

func newLimiter(lim *weir.Limiter, key func(context.Context, string) string, options []Option) *limiter {
	if lim == nil {
		panic("grpclimit: the limiter is nil")
	}
	d := lim.Describe()
	rule := &algo.Rule{
		Kind: algo.KindNamed(d.Algorithm), Amount: d.Amount, Size: d.Limit,
		Window: d.Window.Microseconds(), Calendar: algo.Calendar{Period: algo.Period(d.Period)},
	}
	l := &limiter{
		lim: lim, name: d.Name, takesSlot: rule.Kind == algo.Concurrency, limit: wire.NewLimit(d.Name, rule), key: key,
	}
	for _, option := range options {
		option(&l.config)
	}
	for _, name := range l.exempt {
		if !strings.HasPrefix(name, "/") || strings.Count(name, "/") != 2 {
			panic(fmt.Sprintf("grpclimit: cannot exempt %q; write /package.Service/ or /package.Service/Method", name))
		}
	}
	var err error
	l.keys, err = limitkey.New("grpclimit", l.client, key != nil)
	if err != nil {
		panic("grpclimit: " + err.Error())
	}
	return l
}

func (l *limiter) admit(c *call, method string, _ any) error {
	ctx := c.ctx
	service := method[:strings.LastIndex(method, "/")+1]
	if slices.Contains(l.exempt, method) || slices.Contains(l.exempt, service) {
		return nil
	}
	var key string
	if l.key != nil {
		key = l.key(ctx, method)
	}
	from := senderOf(ctx)
	key = l.keys.Key(ctx, key, from.RemoteAddr, from.Header)
	cost := int64(1)
	if l.cost != nil {
		cost = l.cost(ctx, method)
	}
	if cost < 0 {
		return status.Errorf(codes.Internal, "the call's cost is %d, and must not be negative", cost)
	}

	d, err := l.take(c, key, cost)
	if err != nil {
		if ctx.Err() != nil {
			return left(ctx)
		}
		slog.ErrorContext(ctx, "grpclimit: refusing a call that could not be decided", "limit", l.name, "error", err)
		d = weir.Decision{Reason: weir.Unavailable, Uncounted: true}
	}
	standings := []wire.Standing{{Limit: l.limit, Result: count.Result{
		Verdict: algo.Verdict(d.Reason), Uncounted: d.Uncounted,
		Standing: algo.Standing{
			Remaining: d.Remaining, RetryAfter: d.RetryAfter.Microseconds(), Reset: d.ResetAfter.Microseconds(),
		},
	}}}
	quota := http.Header{}
	wire.Format{Families: wire.DefaultFamilies}.Fields(standings, l.lim.Now()).Set(quota)
	tellQuota(ctx, quota)
	if !d.Allowed {
		r := wire.Refuse(standings)
		return refuse(ctx, &gate.Refusal{
			Status: r.Status, Code: r.Code, Detail: r.Detail, RetryAfter: time.Duration(r.RetryAfter) * time.Second,
			Limit: r.Resource, Violated: r.Violated, DocsURL: l.docsURL,
		})
	}
	if count.Sleep(ctx, d.Delay) != nil {
		return left(ctx)
	}
	return nil
}

// take decides a call, and gives it its permit if the limit has slots.
func (l *limiter) take(c *call, key string, cost int64) (weir.Decision, error) {
	if !l.takesSlot {
		return l.lim.Allow(c.ctx, key, weir.Cost(cost))
	}
	permit, err := l.lim.Acquire(c.ctx, key, weir.Cost(cost))
	if err != nil {
		return weir.Decision{}, err
	}
	c.slot = permit
	return permit.Decision, nil
}
