package envoy

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/answer"
	"github.com/weir/weir/internal/web/wire"
)

const (
	codeOK   = rls.RateLimitResponse_OK
	codeOver = rls.RateLimitResponse_OVER_LIMIT
)

// PolicyService decides by a Weir policy. All the descriptors of a call describe one request.
type PolicyService struct{ Enforcer *enforce.Enforcer }

// ShouldRateLimit implements the rate limit service.
func (s PolicyService) ShouldRateLimit(
	ctx context.Context, call *rls.RateLimitRequest,
) (*rls.RateLimitResponse, error) {
	if err := CheckShape(call); err != nil {
		return nil, err
	}
	d, err := describe(call, s.Enforcer.Policy())
	if err != nil {
		return nil, err
	}
	reply := answer.Held{Head: http.Header{}}
	verdict := s.decide(ctx, d, &reply)
	return &rls.RateLimitResponse{
		OverallCode:          verdict.GetCode(),
		Statuses:             slices.Repeat([]*rls.RateLimitResponse_DescriptorStatus{verdict}, len(call.GetDescriptors())),
		ResponseHeadersToAdd: headerValues(reply.Head),
		RawBody:              reply.Body.Bytes(),
		DynamicMetadata:      statusMetadata(reply.Status),
	}, nil
}

// statusMetadata tells of a refusal that is not a 429, since the protocol has no field for a status.
// The exported local_reply_config gives it to the client.
func statusMetadata(status int) *structpb.Struct {
	if status == 0 || status == http.StatusTooManyRequests {
		return nil
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{"status": structpb.NewStringValue(strconv.Itoa(status))}}
}

// decide refuses a request that cannot be judged. Failing the call would let a client choose to pass unlimited.
func (s PolicyService) decide(
	ctx context.Context, d *description, reply *answer.Held,
) *rls.RateLimitResponse_DescriptorStatus {
	a := new(enforce.Admission)
	req, err := d.request(ctx)
	if err != nil {
		err.Write(reply)
		return &rls.RateLimitResponse_DescriptorStatus{Code: codeOver}
	}
	if err := s.Enforcer.Admit(ctx, req, a); err != nil {
		answer.WriteProblem(reply, &a.Judgement, a.WithID(err))
		return &rls.RateLimitResponse_DescriptorStatus{Code: codeOver}
	}
	if req.ChecksFirst {
		a.CheckOrCharge(ctx)
	}
	verdict := tightestStatus(a)
	if a.Allowed {
		a.Finish(ctx, enforce.Outcome{}) // Envoy does not tell when or how the request ends
		answer.SetHeaders(reply.Head, a)
		verdict.Code = codeOK
	} else {
		answer.WriteRefusal(reply, req.Method, a)
		verdict.Code = codeOver
	}
	return verdict
}

// tightestStatus describes the limit that the single-value headers do.
func tightestStatus(a *enforce.Admission) *rls.RateLimitResponse_DescriptorStatus {
	tightest := a.Tightest()
	if tightest == nil || !tightest.ShowsNumbers() || tightest.Limit.Currency.IsMoney() { // these count requests
		return new(rls.RateLimitResponse_DescriptorStatus)
	}
	rule := tightest.Op.Rule
	result := tightest.Told()
	if rule.IsBalance() { // it has no rate and no reset
		return &rls.RateLimitResponse_DescriptorStatus{LimitRemaining: Saturate(result.Remaining)}
	}
	return &rls.RateLimitResponse_DescriptorStatus{
		CurrentLimit: &rls.RateLimitResponse_RateLimit{
			Name: tightest.Limit.Name, RequestsPerUnit: Saturate(rule.Amount - tightest.Overage()),
			Unit: unitOf(time.Duration(rule.Window) * time.Microsecond),
		},
		LimitRemaining:     Saturate(result.Remaining),
		DurationUntilReset: &durationpb.Duration{Seconds: wire.Seconds(result.Reset)},
	}
}

func headerValues(h http.Header) []*core.HeaderValue {
	delete(h, "Content-Length") // Envoy sets its own
	values := make([]*core.HeaderValue, 0, len(h))
	for _, name := range slices.Sorted(maps.Keys(h)) {
		values = append(values, &core.HeaderValue{Key: strings.ToLower(name), Value: strings.Join(h[name], ", ")})
	}
	return values
}
