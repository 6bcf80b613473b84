package envoy

import (
	"math"
	"slices"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/internal/count/algo"
)

// CheckShape finds what is wrong with a call, whatever the limits are.
func CheckShape(call *rls.RateLimitRequest) error {
	switch n := len(call.GetDescriptors()); {
	case call.GetDomain() == "":
		return Invalid("the call has no domain")
	case n == 0 || n > maxDescriptors:
		return Invalid("the call has %d descriptors, and must have from 1 to %d", n, maxDescriptors)
	}
	return nil
}

// Invalid returns the error for a call that is wrong in itself.
func Invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// HitsOf returns what a descriptor costs. Its own number may be 0, and the call's may not.
func HitsOf(call *rls.RateLimitRequest, descriptor *common.RateLimitDescriptor) int64 {
	if own := descriptor.GetHitsAddend(); own != nil {
		return int64(min(own.GetValue(), algo.MaxAmount))
	}
	return int64(max(call.GetHitsAddend(), 1))
}

// Saturate returns the nearest number that the protocol can carry.
func Saturate(n int64) uint32 { return uint32(min(max(n, 0), math.MaxUint32)) }

// Windows has the length of each unit, as envoyproxy/ratelimit reckons it.
var Windows = [...]time.Duration{
	rls.RateLimitResponse_RateLimit_SECOND: time.Second,
	rls.RateLimitResponse_RateLimit_MINUTE: time.Minute,
	rls.RateLimitResponse_RateLimit_HOUR:   time.Hour,
	rls.RateLimitResponse_RateLimit_DAY:    day,
	rls.RateLimitResponse_RateLimit_WEEK:   7 * day,
	rls.RateLimitResponse_RateLimit_MONTH:  30 * day,
	rls.RateLimitResponse_RateLimit_YEAR:   365 * day,
}

const day = 24 * time.Hour

// Unit is the length of a window, as the protocol names it.
type Unit = rls.RateLimitResponse_RateLimit_Unit

// unitOf returns the unit that is as long as window, or else UNKNOWN.
func unitOf(window time.Duration) Unit { return Unit(max(0, slices.Index(Windows[:], window))) }
