package weirotel_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/gate/weirotel"
	"github.com/weir/weir/grpclimit"
)

const (
	parentID    = "b7ad6b7169203331"
	traceParent = "00-0af7651916cd43dd8448eb211c80319c-" + parentID + "-01"
)

// open returns a gate that traces with the global provider and propagator.
func open(t *testing.T, policy string, options ...gate.Option) (*gate.Gate, *tracetest.SpanRecorder) {
	t.Helper()
	recorder := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
	otel.SetTextMapPropagator(propagation.TraceContext{})
	g, err := gate.Parse([]byte(policy), append(options, weirotel.Trace())...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	return g, recorder
}

func TestParentIsTheProgramsSpanOrElseTheCallers(t *testing.T) {
	g, recorder := open(t, "limits: {api: {rate: 100/h}}")
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Traceparent", traceParent)
	handler := g.Handler(http.NotFoundHandler())
	handler.ServeHTTP(httptest.NewRecorder(), r)

	ctx, own := otel.Tracer("program").Start(t.Context(), "request")
	handler.ServeHTTP(httptest.NewRecorder(), r.WithContext(ctx))

	call := metadata.NewIncomingContext(t.Context(), metadata.Pairs("traceparent", traceParent))
	answer := func(context.Context, any) (any, error) { return "", nil }
	if _, err := grpclimit.ByPolicy(g).Unary(call, nil, &grpc.UnaryServerInfo{FullMethod: "/a.B/C"}, answer); err != nil {
		t.Fatal(err)
	}

	var parents []string
	for _, span := range recorder.Ended() {
		parents = append(parents, span.Parent().SpanID().String())
	}
	if want := []string{parentID, own.SpanContext().SpanID().String(), parentID}; !slices.Equal(parents, want) {
		t.Errorf("the parents are %v, want %v", parents, want)
	}
	if got := r.Header.Get("Traceparent"); got != traceParent {
		t.Errorf("the request's header became %s", got)
	}
}

func TestSpanCoversTheDecisionAndNotTheHandler(t *testing.T) {
	var deciding, handling time.Time
	g, recorder := open(t, "limits: {api: {rate: 100/h}}", gate.WithCaller(func(*http.Request) (gate.Caller, bool) {
		deciding = time.Now()
		return gate.Caller{Tenant: "acme\xff"}, true
	}))
	handler := g.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { handling = time.Now() }))
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))

	span := recorder.Ended()[0]
	if !slices.IsSortedFunc([]time.Time{span.StartTime(), deciding, span.EndTime(), handling}, time.Time.Compare) {
		t.Errorf("the span is from %v to %v", span.StartTime(), span.EndTime())
	}
	if !slices.Contains(span.Attributes(), attribute.String("weir.tenant", "acme\uFFFD")) {
		t.Errorf("the tenant is not there as valid UTF-8: %v", span.Attributes())
	}
}

func TestOnlyAFaultOfWeirsIsAnError(t *testing.T) {
	lookup := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer lookup.Close()
	g, recorder := open(t, "identify: {sources: [{lookup: {url: '"+lookup.URL+"'}}]}\n"+
		"limits: {api: {rate: 1/h, burst: 1}}")
	for _, header := range []http.Header{nil, nil, {"Authorization": {"Bearer a-key"}}} {
		permit, _ := g.Check(t.Context(), gate.Request{Header: header})
		permit.Release()
	}
	var got []codes.Code
	for _, span := range recorder.Ended() {
		got = append(got, span.Status().Code)
	}
	if !slices.Equal(got, []codes.Code{codes.Unset, codes.Unset, codes.Error}) {
		t.Errorf("got %v", got)
	}
}

func TestGivenPropagatorReadsTheHeaders(t *testing.T) {
	otel.SetTextMapPropagator(propagation.Baggage{})
	recorder := tracetest.NewSpanRecorder()
	g, err := gate.Parse([]byte("limits: {api: {rate: 100/h}}"), weirotel.Trace(
		weirotel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))),
		weirotel.WithPropagator(propagation.TraceContext{})))
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Traceparent", traceParent)
	g.Handler(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), r)
	if got := recorder.Ended()[0].Parent().SpanID().String(); got != parentID {
		t.Errorf("the parent is %s, want %s", got, parentID)
	}
}
