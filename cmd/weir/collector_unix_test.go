//go:build unix

package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	metricservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// collector receives OTLP over HTTP and gRPC, on one port. Read it once the sender has exited.
type collector struct {
	url string

	mu       sync.Mutex
	header   http.Header // of the latest export
	resource map[string]string
	spans    []*traces.Span
	metrics  map[string]*metrics.Metric
}

func startCollector(t *testing.T) *collector {
	t.Helper()
	c := &collector{metrics: map[string]*metrics.Metric{}}
	spans := spanReceiver{collector: c}
	series := metricReceiver{collector: c}
	calls := grpc.NewServer()
	traceservice.RegisterTraceServiceServer(calls, spans)
	metricservice.RegisterMetricsServiceServer(calls, series)
	decode := func(r *http.Request, to proto.Message) {
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, to); err != nil {
			t.Error(err)
		}
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		c.header = r.Header.Clone()
		c.mu.Unlock()
		switch r.URL.Path {
		case "/v1/traces":
			var export traceservice.ExportTraceServiceRequest
			decode(r, &export)
			_, _ = spans.Export(r.Context(), &export)
		case "/v1/metrics":
			var export metricservice.ExportMetricsServiceRequest
			decode(r, &export)
			_, _ = series.Export(r.Context(), &export)
		default:
			calls.ServeHTTP(w, r)
		}
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

type spanReceiver struct {
	traceservice.UnimplementedTraceServiceServer
	*collector
}

func (r spanReceiver) Export(
	_ context.Context, export *traceservice.ExportTraceServiceRequest,
) (*traceservice.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, batch := range export.GetResourceSpans() {
		r.resource = textOf(batch.GetResource().GetAttributes())
		for _, scope := range batch.GetScopeSpans() {
			r.spans = append(r.spans, scope.GetSpans()...)
		}
	}
	return new(traceservice.ExportTraceServiceResponse), nil
}

type metricReceiver struct {
	metricservice.UnimplementedMetricsServiceServer
	*collector
}

func (r metricReceiver) Export(
	_ context.Context, export *metricservice.ExportMetricsServiceRequest,
) (*metricservice.ExportMetricsServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, batch := range export.GetResourceMetrics() {
		for _, scope := range batch.GetScopeMetrics() {
			for _, metric := range scope.GetMetrics() {
				r.metrics[metric.GetName()] = metric
			}
		}
	}
	return new(metricservice.ExportMetricsServiceResponse), nil
}

// textOf gives a list as its items with commas between them.
func textOf(attributes []*common.KeyValue) map[string]string {
	text := map[string]string{}
	for _, attribute := range attributes {
		var items []string
		for _, item := range attribute.GetValue().GetArrayValue().GetValues() {
			items = append(items, item.GetStringValue())
		}
		text[attribute.GetKey()] = attribute.GetValue().GetStringValue() + strings.Join(items, ",")
	}
	return text
}
