// Package spans makes an OpenTelemetry span of each decision. It needs the API alone, and package otlp has the SDK.
//
// A span is made once its decision is over, with the times at which that began and ended, so the core knows nothing
// of OpenTelemetry. It has no path, query, header or body, since any of them may hold a secret.
package spans

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/web/problem"
)

const (
	scopeName = "github.com/weir/weir"
	spanName  = "weir.decide"

	outcomeKey   attribute.Key = "weir.outcome"
	refusedByKey attribute.Key = "weir.refused_by"
	degradedKey  attribute.Key = "weir.degraded"
)

// Tracer makes the spans. It is safe for concurrent use.
type Tracer struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	kind       trace.SpanStartOption
}

// New returns a tracer whose spans are of this kind.
func New(provider trace.TracerProvider, propagator propagation.TextMapPropagator, kind trace.SpanKind) *Tracer {
	return &Tracer{tracer: provider.Tracer(scopeName), propagator: propagator, kind: trace.WithSpanKind(kind)}
}

// Observe traces the decisions of e. A span's parent is that in the context, or else that in the request's headers.
func (t *Tracer) Observe(e *enforce.Enforcer) {
	e.Observe(enforce.Observer{
		Decided: func(ctx context.Context, a *enforce.Admission) { t.record(ctx, a, nil) },
		Failed:  t.record,
	})
}

// Extract returns ctx with the trace context of a call that asks for a decision.
func (t *Tracer) Extract(ctx context.Context, call propagation.TextMapCarrier) context.Context {
	return t.propagator.Extract(ctx, call)
}

func (t *Tracer) record(ctx context.Context, a *enforce.Admission, err *problem.Error) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = t.Extract(ctx, propagation.HeaderCarrier(a.Request.Header))
	}
	parent := trace.SpanContextFromContext(ctx)
	ctx, span := t.tracer.Start(ctx, spanName, t.kind, trace.WithTimestamp(a.Began))
	if span.IsRecording() {
		span.SetAttributes(attributesOf(a, err)...)
		// A refusal is Weir at work, and a caller who has left is no fault of Weir's.
		if err != nil && err.Status >= http.StatusInternalServerError && !errors.Is(ctx.Err(), context.Canceled) {
			span.SetStatus(codes.Error, err.Code)
		}
	}
	span.End(trace.WithTimestamp(a.Began.Add(a.Took)))

	own := span.SpanContext()
	if !own.IsValid() { // the provider does nothing
		return
	}
	a.Trace = &enforce.Trace{ID: own.TraceID().String()}
	// A span that is not sent would leave a gap in the caller's trace. In a new one, the upstream follows Weir's choice.
	if own.IsSampled() || !parent.IsValid() {
		a.Trace.Inject = func(h http.Header) { t.inject(ctx, h) }
	}
}

func (t *Tracer) inject(ctx context.Context, h http.Header) {
	for _, name := range t.propagator.Fields() { // such as the tracestate of a trace that could not be read
		h.Del(name)
	}
	t.propagator.Inject(ctx, propagation.HeaderCarrier(h))
}

// attributesOf clips what a caller chose, since one value that is not UTF-8 would fail a whole batch of spans.
func attributesOf(a *enforce.Admission, err *problem.Error) []attribute.KeyValue {
	all := []attribute.KeyValue{
		outcomeKey.String(a.OutcomeName(err)),
		attribute.String("weir.plan", floodlog.Clip(a.Plan)),
		attribute.String("http.request.method", floodlog.Clip(a.Request.Method)),
	}
	if a.Caller != nil && a.Caller.Tenant != "" {
		all = append(all, attribute.String("weir.tenant", floodlog.Clip(a.Caller.Tenant)))
	}
	if a.Route != nil {
		all = append(all, attribute.String("weir.route", a.Route.Name))
	}
	if names := a.RefusedBy(); names != nil {
		all = append(all, refusedByKey.StringSlice(names))
	}
	if err != nil || !a.Allowed {
		all = append(all, attribute.String("weir.request_id", a.RequestID()))
	}
	if slices.ContainsFunc(a.Limits, func(l enforce.Applied) bool { return l.Result.Degraded }) {
		all = append(all, degradedKey.Bool(true))
	}
	return all
}

// RecordCall makes the span of a decision that has just been made with no policy, by envoyproxy/ratelimit's files.
func (t *Tracer) RecordCall(ctx context.Context, began time.Time, outcome string, refusedBy []string, degraded bool) {
	_, span := t.tracer.Start(ctx, spanName, t.kind, trace.WithTimestamp(began))
	defer span.End()
	span.SetAttributes(outcomeKey.String(outcome))
	if refusedBy != nil {
		span.SetAttributes(refusedByKey.StringSlice(refusedBy))
	}
	if degraded {
		span.SetAttributes(degradedKey.Bool(true))
	}
}
