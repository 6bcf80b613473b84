package weirotel_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"
	bridge "go.opentelemetry.io/contrib/bridges/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/gate/weirotel"
	"github.com/weir/weir/gate/weirprom"
)

var policy = []byte("limits: {api: {rate: 1/h, burst: 1}}")

func ExampleTrace() {
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	g, err := gate.Parse(policy, weirotel.Trace(weirotel.WithTracerProvider(provider)))
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	for range 2 {
		permit, _ := g.Check(context.Background(), gate.Request{})
		permit.Release()
	}

	for _, span := range recorder.Ended() {
		outcome := span.Attributes()[0]
		fmt.Println(span.Name(), outcome.Key, outcome.Value.AsString())
	}
	// Output:
	// weir.decide weir.outcome allowed
	// weir.decide weir.outcome rate_limit_exceeded
}

// A reader of OpenTelemetry's SDK gets the series of weirprom through the Prometheus bridge.
// To send them by OTLP, give the same option to [sdkmetric.NewPeriodicReader].
func Example_metrics() {
	registry := prometheus.NewRegistry()
	g, err := gate.Parse(policy, weirprom.Register(registry))
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	series := sdkmetric.WithProducer(bridge.NewMetricProducer(bridge.WithGatherer(registry)))
	reader := sdkmetric.NewManualReader(series)
	sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))

	permit, _ := g.Check(context.Background(), gate.Request{})
	permit.Release()

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &collected); err != nil {
		log.Panic(err)
	}
	for _, metric := range collected.ScopeMetrics[0].Metrics {
		if metric.Name == "weir_requests_total" {
			fmt.Println(metric.Name, metric.Data.(metricdata.Sum[float64]).DataPoints[0].Value)
		}
	}
	// Output: weir_requests_total 1
}
