package server

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc/metadata"

	"github.com/weir/weir/internal/observe/spans"
)

// traceDecisions comes before the first of them.
func (s *Server) traceDecisions() {
	switch tracer := s.Telemetry.Tracer; {
	case tracer == nil:
	case s.EnvoyFiles != nil:
		s.EnvoyFiles.Tracer = tracer
	default:
		tracer.Observe(s.Enforcer)
	}
}

// traceCalls puts a decision in the trace of the call that asks for it, and not that of the request that it describes.
func (s *Server) traceCalls(next http.Handler) http.Handler {
	tracer := s.Telemetry.Tracer
	if tracer == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(tracer.Extract(r.Context(), propagation.HeaderCarrier(r.Header))))
	})
}

// traceGRPCCalls is traceCalls for Envoy's service.
func (s *Server) traceGRPCCalls(next rls.RateLimitServiceServer) rls.RateLimitServiceServer {
	if s.Telemetry.Tracer == nil {
		return next
	}
	return tracedService{s.Telemetry.Tracer, next}
}

type tracedService struct {
	tracer *spans.Tracer
	next   rls.RateLimitServiceServer
}

// ShouldRateLimit implements the rate limit service.
func (s tracedService) ShouldRateLimit(
	ctx context.Context, call *rls.RateLimitRequest,
) (*rls.RateLimitResponse, error) {
	incoming, _ := metadata.FromIncomingContext(ctx)
	return s.next.ShouldRateLimit(s.tracer.Extract(ctx, metadataCarrier(incoming)), call)
}

// metadataCarrier lets a propagator read a call's metadata.
type metadataCarrier metadata.MD

func (c metadataCarrier) Get(key string) string { return strings.Join(metadata.MD(c).Get(key), ",") }
func (c metadataCarrier) Set(key, value string) { metadata.MD(c).Set(key, value) }
func (c metadataCarrier) Keys() []string        { return slices.Collect(maps.Keys(c)) }
