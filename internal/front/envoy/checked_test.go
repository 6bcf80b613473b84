package envoy_test

import (
	"strconv"
	"strings"
	"testing"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/memory"
	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/front/envoyfiles"
	"github.com/weir/weir/internal/front/gateconfig"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

func withHits(hits uint64, descriptors ...string) *rls.RateLimitRequest {
	call := callOf(descriptors...)
	for _, descriptor := range call.Descriptors {
		descriptor.HitsAddend = wrapperspb.UInt64(hits)
	}
	return call
}

// thousandAnHour returns an instance with a limit of 1000 an hour for each tenant: by files, or by this algorithm.
func thousandAnHour(t *testing.T, by string, store count.Store) rls.RateLimitServiceServer {
	if by != "files" {
		inStore := func(c *gateconfig.Config) { c.Shared = store }
		return byPolicy(t, "limits: {tokens: {rate: 1000/hour, algorithm: "+by+"}}", inStore)
	}
	service := byFile(t, envoyfiles.Options{})
	service.Engine.Store = store
	return service
}

func TestCheckThenCharge(t *testing.T) {
	url := redistest.Start(t).URL()
	shared, err := redis.Open(t.Context(), url, redis.Config{Timeout: testenv.Patience, Logger: quiet})
	must(t, err)
	defer shared.Close()
	for _, by := range []string{"files", "sliding_window", "sliding_log", "fixed_window", "token_bucket"} {
		for name, store := range map[string]count.Store{"memory": memory.New(1000), "redis": shared} {
			t.Run(by+" in "+name, func(t *testing.T) {
				checker := thousandAnHour(t, by, store)
				charger := thousandAnHour(t, by, store)
				for tenant, c := range map[string]struct {
					cost   uint64
					passes int
				}{"over": {600, 2}, "exactly": {500, 2}, "at-once": {1200, 1}} {
					for i := range c.passes + 2 {
						passed := ask(t, checker, withHits(0, "tenant="+tenant)).OverallCode == codeOK
						if passed != (i < c.passes) {
							t.Errorf("at %d each, check %d passed: %v", c.cost, i+1, passed)
						}
						if passed {
							ask(t, charger, withHits(c.cost, "tenant="+tenant))
						}
					}
				}
				// With no check before it, a cost is asked for and not yet spent.
				for _, step := range []struct {
					cost uint64
					want rls.RateLimitResponse_Code
				}{{600, codeOK}, {600, codeOver}, {400, codeOK}} {
					if got := ask(t, charger, withHits(step.cost, "tenant=ahead")); got.OverallCode != step.want {
						t.Errorf("%d in advance: %v", step.cost, got)
					}
				}
			})
		}
	}
}

func TestAChargeReachesEveryCheckedLimit(t *testing.T) {
	service := byPolicy(t, `
limits:
  requests: {quota: 10/day}
  hourly: {rate: 1000/hour, unit: tokens}
  daily: {quota: 5000/day, unit: tokens}`)
	tokens := func(tenant string, hits uint64) *rls.RateLimitResponse {
		return ask(t, service, withHits(hits, "tenant="+tenant+" cost=tokens"))
	}
	tokens("over", 0)
	tokens("over", 1200)
	if got := tokens("over", 0); !strings.Contains(headerOf(got, "ratelimit"), `"daily";r=3800`) {
		t.Errorf("after a charge that one limit had no room for: %v", got)
	}

	tokens("spent", 1000)
	for range 2 {
		got := tokens("spent", 0)
		if got.OverallCode != codeOver || headerOf(got, "retry-after") == "" ||
			!strings.Contains(headerOf(got, "ratelimit"), `"requests";r=9`) {
			t.Errorf("a refused check must say when to retry, and cost nothing: %v", got)
		}
	}
}

func TestACallThatStatesNoHitsIsNeverChargedIntoDebt(t *testing.T) {
	service := byPolicy(t, `
limits:
  requests: {quota: 2/day}
  shared: {quota: 1000/day, unit: tokens, per: global}`)
	ask(t, service, withHits(0, "tenant=checker cost=tokens"))
	for range 10 {
		ask(t, service, callOf("tenant=plain cost=tokens"))
	}
	got := ask(t, service, withHits(0, "tenant=checker cost=tokens"))
	if !strings.Contains(headerOf(got, "ratelimit"), `"shared";r=998`) {
		t.Errorf("refused calls were charged: %v", got)
	}
}

func TestChecksDoNotPushOtherCountsOutOfMemory(t *testing.T) {
	const room = 64
	store := memory.New(room)
	service := thousandAnHour(t, "fixed_window", store)
	ask(t, service, withHits(100, "tenant=plain"))
	for i := range 10 * room {
		for range 3 {
			ask(t, service, withHits(0, "tenant="+strconv.Itoa(i)))
		}
	}
	if keys := store.Health().Keys; keys > room {
		t.Errorf("%d keys are kept, and there is room for %d", keys, room)
	}
	if got := ask(t, service, withHits(901, "tenant=plain")); got.OverallCode != codeOver {
		t.Errorf("the count was forgotten: %v", got)
	}
}

func TestChargesSpendOneQuotaAfterAnother(t *testing.T) {
	service := byFile(t, envoyfiles.Options{Metadata: true})
	ask(t, service, withHits(0, "small", "large"))
	ask(t, service, withHits(2, "small", "large"))
	if got := ask(t, service, withHits(0, "small", "large")); got.OverallCode != codeOver {
		t.Errorf("both quotas are spent: %v", got)
	}
}
