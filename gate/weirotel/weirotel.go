// Package weirotel gives OpenTelemetry a span for each decision of a gate:
//
//	g, err := gate.Load("weir.yaml", weirotel.Trace())
//
// The spans are those of the weir command. The package links OpenTelemetry's API, and neither its SDK nor Prometheus.
// For metrics by OTLP, give the registry of package weirprom to OpenTelemetry's Prometheus bridge, as in the example.
package weirotel

import (
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/gateconfig"
	"github.com/weir/weir/internal/observe/spans"
)

// Option configures [Trace].
type Option func(*settings)

type settings struct {
	provider   trace.TracerProvider
	propagator propagation.TextMapPropagator
}

// WithTracerProvider sets what makes the spans. The default, also for nil, is [otel.GetTracerProvider].
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(s *settings) { s.provider = provider }
}

// WithPropagator sets what reads a request's headers. The default, also for nil, is [otel.GetTextMapPropagator].
func WithPropagator(propagator propagation.TextMapPropagator) Option {
	return func(s *settings) { s.propagator = propagator }
}

// Trace makes a span of each decision, by [gate.Gate.Handler], [gate.Gate.Check] or package grpclimit.
//
// Its parent is the span in the request's context, or if there is none, the one that its headers name.
// Put middleware such as otelhttp before the gate, so that a decision is in the same trace as its handler.
// The provider's sampler alone decides which spans are kept.
func Trace(options ...Option) gate.Option {
	var s settings
	for _, option := range options {
		option(&s)
	}
	if s.provider == nil {
		s.provider = otel.GetTracerProvider()
	}
	if s.propagator == nil {
		s.propagator = otel.GetTextMapPropagator()
	}
	return func(c *gateconfig.Config) {
		c.Attach = append(c.Attach, func(e *enforce.Enforcer) error {
			spans.New(s.provider, s.propagator, trace.SpanKindInternal).Observe(e)
			return nil
		})
	}
}
