package envoyfiles

import (
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/front/envoy"
	"github.com/weir/weir/internal/observe/prom"
	"github.com/weir/weir/internal/observe/spans"
)

// stackDescriptors is how many descriptors a call can have before their scratch space is allocated.
const stackDescriptors = 4

var errStoreDown = status.Error(codes.Unavailable, "the store did not answer in time")

// Options are what envoyproxy/ratelimit takes from its environment.
type Options struct {
	CountRefused bool // every call is charged to every limit, whatever the answer
	Shadow       bool // the overall code is always OK
	Quota        bool // every descriptor has quota_mode
	Headers      bool
	Metadata     bool
	// FailCalls fails the calls that the store cannot decide, in place of counting them in this process.
	FailCalls bool
}

// Service decides by the files of envoyproxy/ratelimit. It is safe for concurrent use once its fields are set.
type Service struct {
	Options
	Folder  *Folder
	Engine  *count.Engine
	Metrics *prom.EnvoyFiles // or nil
	Tracer  *spans.Tracer    // or nil
}

// decision is how one call was answered.
type decision struct {
	allowed  bool // before Options.Shadow
	degraded bool
	checks   []check // one for each descriptor
}

// check is one descriptor, and how it fared.
type check struct {
	limit   *Limit       // nil if none applies
	verdict algo.Verdict // whatever the limit's mode

	op        int   // the index of its counter's op
	upTo      int64 // the call's hits on that counter, up to and with this descriptor's
	remaining int64
	reset     int64 // in seconds
}

// counted reports whether the descriptor has a counter.
func (c *check) counted() bool { return c.limit != nil && !c.limit.Unlimited() }

// over reports whether the descriptor is answered as over its limit.
func (c *check) over() bool { return c.verdict != algo.Allowed && !c.limit.Shadow }

// ShouldRateLimit implements the rate limit service.
func (s *Service) ShouldRateLimit(
	ctx context.Context, call *rls.RateLimitRequest,
) (*rls.RateLimitResponse, error) {
	if err := envoy.CheckShape(call); err != nil {
		return nil, err
	}
	began := time.Now()
	d := &decision{checks: make([]check, len(call.GetDescriptors()))}
	keys, err := s.match(call, d.checks, make([]string, 0, stackDescriptors))
	if err != nil {
		return nil, err
	}
	ops := s.plan(call, d.checks, keys, make([]count.Op, 0, stackDescriptors))
	if err := s.charge(ctx, ops, d); err != nil {
		return nil, err
	}
	if !s.CountRefused {
		s.checkOrCharge(ctx, call, ops, d)
	}
	if s.Metrics != nil {
		s.measure(d, time.Since(began))
	}
	if s.Tracer != nil {
		s.trace(ctx, d, began)
	}
	if slices.ContainsFunc(d.checks, func(c check) bool { return c.verdict == algo.Unavailable }) {
		return nil, errStoreDown
	}
	return s.answer(call, d), nil
}

func (s *Service) measure(d *decision, took time.Duration) {
	s.Metrics.CountCall(d.allowed, d.degraded, took)
	for i := range d.checks {
		if c := &d.checks[i]; c.counted() {
			s.Metrics.CountDescriptor(c.limit.Path, c.verdict, s.Shadow || c.limit.Shadow)
		}
	}
}

func (s *Service) trace(ctx context.Context, d *decision, began time.Time) {
	outcome := algo.Allowed
	var refusedBy []string
	for i := range d.checks {
		if c := &d.checks[i]; c.over() && !d.allowed && !s.Shadow {
			outcome = c.verdict
			refusedBy = append(refusedBy, floodlog.Clip(c.limit.Path))
		}
	}
	s.Tracer.RecordCall(ctx, began, outcome.String(), refusedBy, d.degraded)
}

// match gives each check its limit, and appends the key of each one's counter.
func (s *Service) match(call *rls.RateLimitRequest, checks []check, keys []string) ([]string, error) {
	domain := s.Folder.Config().Domains[call.GetDomain()]
	if domain == nil {
		return keys, nil
	}
	var replaced []string
	key := make([]byte, 0, 128)
	for i, descriptor := range call.GetDescriptors() {
		c := &checks[i]
		if descriptor.GetLimit() == nil {
			c.limit, key = domain.Match(key[:0], descriptor)
		} else {
			c.limit, key = domain.Override(key[:0], descriptor)
			if c.limit == nil {
				return nil, envoy.Invalid("the limit of descriptor %d has no unit", i+1)
			}
		}
		keys = append(keys, string(key))
		if c.limit != nil {
			replaced = append(replaced, c.limit.Replaces...)
		}
	}
	for i := range checks {
		if c := &checks[i]; c.counted() && slices.Contains(replaced, c.limit.Name) {
			c.limit = nil
		}
	}
	return keys, nil
}

func (s *Service) answer(call *rls.RateLimitRequest, d *decision) *rls.RateLimitResponse {
	answer := &rls.RateLimitResponse{
		OverallCode: rls.RateLimitResponse_OVER_LIMIT,
		Statuses:    make([]*rls.RateLimitResponse_DescriptorStatus, len(d.checks)),
	}
	if d.allowed || s.Shadow {
		answer.OverallCode = rls.RateLimitResponse_OK
	}
	room := make([]statusRoom, len(d.checks))
	for i := range d.checks {
		answer.Statuses[i] = room[i].fill(&d.checks[i])
	}
	if s.Headers {
		answer.ResponseHeadersToAdd = s.headers(d.checks)
	}
	if s.Metadata {
		answer.DynamicMetadata = metadataOf(call, d.checks)
	}
	return answer
}

// statusRoom lets all the statuses of an answer be one allocation.
type statusRoom struct {
	status rls.RateLimitResponse_DescriptorStatus
	reset  durationpb.Duration
}

func (r *statusRoom) fill(c *check) *rls.RateLimitResponse_DescriptorStatus {
	r.status.Code = rls.RateLimitResponse_OK
	if c.counted() {
		r.reset.Seconds = c.reset
		r.status.CurrentLimit = c.limit.Reported
		r.status.DurationUntilReset = &r.reset
		r.status.LimitRemaining = envoy.Saturate(c.remaining)
	} else if c.limit != nil {
		r.status.LimitRemaining = math.MaxUint32
	}
	if c.over() {
		r.status.Code = rls.RateLimitResponse_OVER_LIMIT
	}
	return &r.status
}

// headers describe the last descriptor that refuses by itself, or else the first with the least left.
func (s *Service) headers(checks []check) []*core.HeaderValue {
	var shown *check
	for i := range checks {
		if c := &checks[i]; c.counted() && (shown == nil || c.remaining < shown.remaining || c.over() && !s.inQuota(c)) {
			shown = c
		}
	}
	if shown == nil {
		return nil
	}
	return []*core.HeaderValue{
		{Key: "RateLimit-Limit", Value: strconv.FormatInt(shown.limit.Rule.Amount, 10)},
		{Key: "RateLimit-Remaining", Value: strconv.FormatInt(shown.remaining, 10)},
		{Key: "RateLimit-Reset", Value: strconv.FormatInt(shown.reset, 10)},
	}
}
