package envoyrls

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

	"github.com/weir/weir/cmd/weir/internal/envoyconfig"
	"github.com/weir/weir/internal/algo"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/store"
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

// FileService decides by the files of envoyproxy/ratelimit. It is safe for concurrent use once its fields are set.
type FileService struct {
	Options
	Folder *envoyconfig.Folder
	Engine *engine.Engine
	// Observe, if set, is told of each decision. It must not keep it.
	Observe func(*Decision)
}

// Decision is how one call was answered.
type Decision struct {
	Allowed  bool // before Options.Shadow
	Degraded bool
	Took     time.Duration
	Checks   []Check // one for each descriptor
}

// Check is one descriptor, and how it fared.
type Check struct {
	Limit   *envoyconfig.Limit // nil if none applies
	Verdict algo.Verdict       // whatever the limit's mode

	op        int   // the index of its counter's op
	upTo      int64 // the call's hits on that counter, up to and with this descriptor's
	remaining int64
	reset     int64 // in seconds
}

// Counted reports whether the descriptor has a counter.
func (c *Check) Counted() bool { return c.Limit != nil && !c.Limit.Unlimited() }

// over reports whether the descriptor is answered as over its limit.
func (c *Check) over() bool { return c.Verdict != algo.Allowed && !c.Limit.Shadow }

// ShouldRateLimit implements the rate limit service.
func (s *FileService) ShouldRateLimit(
	ctx context.Context, call *rls.RateLimitRequest,
) (*rls.RateLimitResponse, error) {
	if err := checkShape(call); err != nil {
		return nil, err
	}
	began := time.Now()
	d := &Decision{Checks: make([]Check, len(call.GetDescriptors()))}
	keys, err := s.match(call, d.Checks, make([]string, 0, stackDescriptors))
	if err != nil {
		return nil, err
	}
	if err := s.charge(ctx, s.plan(call, d.Checks, keys, make([]store.Op, 0, stackDescriptors)), d); err != nil {
		return nil, err
	}
	if s.Observe != nil {
		d.Took = time.Since(began)
		s.Observe(d)
	}
	if slices.ContainsFunc(d.Checks, func(c Check) bool { return c.Verdict == algo.Unavailable }) {
		return nil, errStoreDown
	}
	return s.answer(call, d), nil
}

// match gives each check its limit, and appends the key of each one's counter.
func (s *FileService) match(call *rls.RateLimitRequest, checks []Check, keys []string) ([]string, error) {
	domain := s.Folder.Config().Domains[call.GetDomain()]
	if domain == nil {
		return keys, nil
	}
	var replaced []string
	key := make([]byte, 0, 128)
	for i, descriptor := range call.GetDescriptors() {
		c := &checks[i]
		if descriptor.GetLimit() == nil {
			c.Limit, key = domain.Match(key[:0], descriptor)
		} else if c.Limit, key = domain.Override(key[:0], descriptor); c.Limit == nil {
			return nil, invalid("the limit of descriptor %d has no unit", i+1)
		}
		if keys = append(keys, string(key)); c.Limit != nil {
			replaced = append(replaced, c.Limit.Replaces...)
		}
	}
	for i := range checks {
		if c := &checks[i]; c.Counted() && slices.Contains(replaced, c.Limit.Name) {
			c.Limit = nil
		}
	}
	return keys, nil
}

func (s *FileService) answer(call *rls.RateLimitRequest, d *Decision) *rls.RateLimitResponse {
	answer := &rls.RateLimitResponse{
		OverallCode: codeOver, Statuses: make([]*rls.RateLimitResponse_DescriptorStatus, len(d.Checks)),
	}
	if d.Allowed || s.Shadow {
		answer.OverallCode = codeOK
	}
	room := make([]statusRoom, len(d.Checks))
	for i := range d.Checks {
		answer.Statuses[i] = room[i].fill(&d.Checks[i])
	}
	if s.Headers {
		answer.ResponseHeadersToAdd = s.headers(d.Checks)
	}
	if s.Metadata {
		answer.DynamicMetadata = metadataOf(call, d.Checks)
	}
	return answer
}

// statusRoom lets all the statuses of an answer be one allocation.
type statusRoom struct {
	status rls.RateLimitResponse_DescriptorStatus
	reset  durationpb.Duration
}

func (r *statusRoom) fill(c *Check) *rls.RateLimitResponse_DescriptorStatus {
	r.status.Code = codeOK
	if c.Counted() {
		r.reset.Seconds = c.reset
		r.status.CurrentLimit, r.status.DurationUntilReset = c.Limit.Reported, &r.reset
		r.status.LimitRemaining = saturate(c.remaining)
	} else if c.Limit != nil {
		r.status.LimitRemaining = math.MaxUint32
	}
	if c.over() {
		r.status.Code = codeOver
	}
	return &r.status
}

// headers describe the last descriptor that refuses by itself, or else the first with the least left.
func (s *FileService) headers(checks []Check) []*core.HeaderValue {
	var shown *Check
	for i := range checks {
		if c := &checks[i]; c.Counted() && (shown == nil || c.remaining < shown.remaining || c.over() && !s.inQuota(c)) {
			shown = c
		}
	}
	if shown == nil {
		return nil
	}
	return []*core.HeaderValue{
		{Key: "RateLimit-Limit", Value: strconv.FormatInt(shown.Limit.Rule.Amount, 10)},
		{Key: "RateLimit-Remaining", Value: strconv.FormatInt(shown.remaining, 10)},
		{Key: "RateLimit-Reset", Value: strconv.FormatInt(shown.reset, 10)},
	}
}
