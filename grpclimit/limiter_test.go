package grpclimit_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/weir/weir"
	"github.com/weir/weir/grpclimit"
	"github.com/weir/weir/httplimit"
)

func sent(ctx context.Context, name string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, name), "")
}

func TestKeysAndAddressesAreCountedAsOverHTTP(t *testing.T) {
	lim := newLimiter(t, perMinute(2))
	a := start(t, grpclimit.ByKey(lim, func(ctx context.Context, _ string) string { return sent(ctx, "user-bin") }))
	for _, key := range []string{"ann", "127.0.0.1", "\x00127.0.0.1", ""} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = "127.0.0.1:1000"
		limited := httplimit.ByKey(lim, func(*http.Request) string { return key })
		limited(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), r)
		a.allows(1, "user-bin: "+key)
	}
}

func TestTrustedProxyNamesTheCaller(t *testing.T) {
	loopback := grpclimit.WithTrustedProxies(netip.MustParsePrefix("127.0.0.1/32"))
	a := start(t, grpclimit.ByIP(newLimiter(t, perMinute(1)), loopback))
	a.allows(1, "x-forwarded-for: 192.0.2.1")
	a.allows(0, "x-forwarded-for: 192.0.2.9", "x-forwarded-for: 192.0.2.1")
	a.allows(1, "x-forwarded-for: 2001:db8::1")
	a.allows(0, "x-forwarded-for: 2001:db8::1:1")

	a = start(t, grpclimit.ByIP(newLimiter(t, perMinute(1)), loopback,
		grpclimit.WithClientIPHeader("x-real-ip"), grpclimit.WithIPv6Prefix(128)))
	a.allows(1, "x-real-ip: 2001:db8::1")
	a.allows(1, "x-real-ip: 2001:db8::1:1")
}

func TestCost(t *testing.T) {
	events := make(chan weir.Event, 10)
	lim := newLimiter(t, perMinute(10), weir.WithObserver(func(e weir.Event) { events <- e }))
	a := start(t, grpclimit.ByIP(lim, grpclimit.WithCost(func(ctx context.Context, _ string) int64 {
		cost, _ := strconv.ParseInt(sent(ctx, "cost"), 10, 64)
		return cost
	})))
	a.call("cost: -1").is(codes.Internal)
	a.allows(0, "cost: 11").explains("COST_EXCEEDS_LIMIT", 0, "api")
	a.allows(2, "cost: 4")
	if n, first := len(events), <-events; n != 4 || first.Key != "127.0.0.1" || first.Reason != weir.TooCostly {
		t.Errorf("the observer got %d events, and first %+v", n, first)
	}
}

func TestExempt(t *testing.T) {
	for name, passes := range map[string]bool{
		"/grpc.health.v1.Health/": true, "/grpc.health.v1.Health/Check": true, "/grpc.health.v1.Health/Che": false,
	} {
		a := start(t, grpclimit.ByIP(newLimiter(t, perMinute(1)), grpclimit.WithExempt(name)))
		a.allows(1)
		if err := a.checkHealth(); (err == nil) != passes {
			t.Errorf("with %s exempt, a health check gets %v", name, err)
		}
	}
}

func TestOddNameKeepsTheDetails(t *testing.T) {
	lim := newLimiter(t, perMinute(1).Named("a\r\n\xff"))
	refusal := start(t, grpclimit.ByIP(lim, grpclimit.WithDocsURL("https://example.com/limits"))).allows(1)
	refusal.explains("RATE_LIMIT_EXCEEDED", time.Minute, "a%0D%0A%FF").has("x-ratelimit-resource: a%0D%0A%FF")
	links := detail[errdetails.Help](refusal).GetLinks()
	if len(links) != 1 || links[0].Url != "https://example.com/limits" {
		t.Errorf("the links are %v", links)
	}
}

func TestWrongSetupPanicsAtOnce(t *testing.T) {
	lim := newLimiter(t, perMinute(1))
	for want, build := range map[string]func(){
		"gate is nil":       func() { grpclimit.ByPolicy(nil) },
		"limiter is nil":    func() { grpclimit.ByIP(nil) },
		"function is nil":   func() { grpclimit.ByKey(lim, nil) },
		"from 1 to 128":     func() { grpclimit.ByIP(lim, grpclimit.WithIPv6Prefix(129)) },
		"/package.Service/": func() { grpclimit.ByIP(lim, grpclimit.WithExempt("grpc.health.v1.Health")) },
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %s", got)
				}
			}()
			build()
		})
	}
}

func TestAnObserverThatPanicsKeepsNoSlot(t *testing.T) {
	observe := func(weir.Event) { panic("a bug") }
	limit := grpclimit.ByIP(newLimiter(t, weir.Concurrency(1), weir.WithObserver(func(e weir.Event) { observe(e) })))
	call := func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v", cause)
			}
		}()
		_, err = limit.Unary(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: "/a.B/C"},
			func(context.Context, any) (any, error) { return "done", nil })
		return err
	}
	if err := call(); fmt.Sprint(err) != "a bug" {
		t.Fatalf("got %v", err)
	}
	observe = func(weir.Event) {}
	must(t, call())
}
