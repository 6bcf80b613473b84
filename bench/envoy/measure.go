package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/weir/weir/internal/testenv"
)

const (
	keys        = 10_000
	speedLimit  = 1_000_000
	speedConfig = "{domain: api, descriptors: [{key: user, rate_limit: {unit: hour, requests_per_unit: 1000000}}]}"
)

type sample struct {
	speed    float64
	p99, cpu time.Duration
}

// measure warms up the server, times it, and ends it to learn its CPU time.
func measure(t testenv.TB, srv *server, s settings) sample {
	calls := make([]*rls.RateLimitRequest, keys)
	for i := range calls {
		calls[i] = &rls.RateLimitRequest{Domain: "api", Descriptors: []*common.RateLimitDescriptor{
			{Entries: []*common.RateLimitDescriptor_Entry{{Key: "user", Value: strconv.Itoa(i)}}},
		}}
	}
	warm, err := flood(srv, calls, s.callers, s.length/4)
	must(t, err)
	began := time.Now()
	took, err := flood(srv, calls, s.callers, s.length)
	must(t, err)
	elapsed := time.Since(began)
	srv.process.Kill()
	slices.Sort(took)
	return sample{
		speed: float64(len(took)) / elapsed.Seconds(), p99: took[len(took)*99/100],
		cpu: (srv.cmd.ProcessState.UserTime() + srv.cmd.ProcessState.SystemTime()) / time.Duration(len(warm)+len(took)),
	}
}

// flood returns how long each call took. Each carries a deadline, as Envoy's do, and must be counted and allowed.
func flood(srv *server, calls []*rls.RateLimitRequest, callers int, length time.Duration) ([]time.Duration, error) {
	end := time.Now().Add(length)
	ctx, cancel := context.WithDeadline(context.Background(), end.Add(testenv.Patience))
	defer cancel()
	took, errs := make([][]time.Duration, callers), make([]error, callers)
	var next atomic.Int64
	var all sync.WaitGroup
	for i := range callers {
		all.Go(func() {
			for began := time.Now(); errs[i] == nil && (took[i] == nil || began.Before(end)); began = time.Now() {
				answer, err := srv.ShouldRateLimit(ctx, calls[next.Add(1)%keys])
				if took[i], errs[i] = append(took[i], time.Since(began)), err; err == nil && !wasCounted(answer) {
					errs[i] = fmt.Errorf("a wrong answer: %v", answer)
				}
			}
		})
	}
	all.Wait()
	return slices.Concat(took...), cmp.Or(errs...)
}

func wasCounted(answer *rls.RateLimitResponse) bool {
	statuses := answer.GetStatuses()
	return answer.GetOverallCode() == rls.RateLimitResponse_OK && len(statuses) == 1 &&
		statuses[0].GetCurrentLimit().GetRequestsPerUnit() == speedLimit && statuses[0].GetLimitRemaining() < speedLimit
}
