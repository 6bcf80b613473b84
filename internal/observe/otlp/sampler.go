package otlp

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

// forcedPerSecond is how many spans callers can have sampled beyond the operator's share.
const forcedPerSecond = 100

// boundedSampler keeps callers from flooding the collector. One who sends a trace context chooses the sampled flag,
// and also the trace id that a ratio is judged by. A trusted proxy passes both on, so it is no exception.
type boundedSampler struct {
	sdktrace.Sampler
	share  float64 // that Sampler takes of the requests with no trace context
	forced *rate.Limiter
}

// ShouldSample implements [sdktrace.Sampler].
func (s boundedSampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	result := s.Sampler.ShouldSample(p)
	callersChoice := result.Decision != sdktrace.Drop && trace.SpanContextFromContext(p.ParentContext).IsValid()
	if callersChoice && rand.Float64() >= s.share && !s.forced.Allow() {
		result.Decision = sdktrace.Drop
	}
	return result
}

// readSampler builds the sampler, since the SDK does not give out the one that it reads from the same variables.
func (e *environment) readSampler() sdktrace.Sampler {
	name := e.choice("OTEL_TRACES_SAMPLER", "parentbased_always_on", "parentbased_always_off",
		"parentbased_traceidratio", "always_on", "always_off", "traceidratio")
	root, followsParent := strings.CutPrefix(cmp.Or(name, "parentbased_always_on"), "parentbased_")
	s := boundedSampler{share: 1, forced: rate.NewLimiter(forcedPerSecond, forcedPerSecond)}
	switch root {
	case "always_off":
		s.share = 0
	case "traceidratio":
		share, err := strconv.ParseFloat(cmp.Or(variable("OTEL_TRACES_SAMPLER_ARG"), "1"), 64)
		if err == nil && share >= 0 && share <= 1 {
			s.share = share
		} else {
			e.ignore("OTEL_TRACES_SAMPLER_ARG", "it is not a share from 0 to 1, such as 0.01")
		}
	}
	s.Sampler = sdktrace.TraceIDRatioBased(s.share)
	if followsParent {
		s.Sampler = sdktrace.ParentBased(s.Sampler)
	}
	return s
}
