// Package otlp sends the spans and metrics of weir serve to an OpenTelemetry collector.
//
// [ReadSettings] reads the standard OTEL_* variables and dials nothing. [Start] then starts what they ask for.
// All sending is in the background, from a queue that drops spans when it is full, so no request waits for it.
package otlp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	bridge "go.opentelemetry.io/contrib/bridges/prometheus"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/weir/weir/internal/observe/spans"
)

// flushTimeout is how long a stop waits for the collector to take what is left.
const flushTimeout = 2 * time.Second

// Exporter sends what the settings ask for. The zero value sends nothing.
type Exporter struct {
	Tracer *spans.Tracer // nil unless spans are sent

	resource  *resource.Resource
	metrics   sdkmetric.Exporter // nil unless they are sent
	shutdowns []func(context.Context) error
	logger    *slog.Logger
}

// Start logs the warnings, and does not wait for the collector. Close the exporter to send the last of its data.
func Start(s Settings, logger *slog.Logger) Exporter {
	e := Exporter{resource: s.resource, logger: logger}
	for _, warning := range s.Warnings {
		e.warn("an OpenTelemetry variable cannot be used", warning)
	}
	if s.traces == "" && s.metrics == "" {
		return e
	}
	for _, name := range s.ignored {
		_ = os.Unsetenv(name) // the SDK reads the environment too, and has no other way to be told
	}
	seldom := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		seldom.Do(func() { e.warn("telemetry was not sent; this is logged at most once a minute", err) })
	}))
	if s.metrics != "" {
		if err := e.startMetrics(s); err != nil {
			e.warn("no metrics will be sent", err)
			s.metrics = ""
		}
	}
	if s.traces != "" {
		if err := e.startTraces(s); err != nil {
			e.warn("no spans will be sent", err)
			s.traces = ""
		}
	}
	logger.Info("sending OpenTelemetry", "traces", cmp.Or(s.traces, "off"), "metrics", cmp.Or(s.metrics, "off"))
	return e
}

func (e *Exporter) startMetrics(s Settings) error {
	exporter, err := newMetricExporter(s.metrics)
	if err != nil {
		return err
	}
	e.metrics = exporter
	return nil
}

func (e *Exporter) startTraces(s Settings) error {
	exporter, err := newSpanExporter(s.traces)
	if err != nil {
		return err
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter), sdktrace.WithSampler(s.sampler), sdktrace.WithResource(s.resource))
	e.Tracer = spans.New(provider, s.propagator, trace.SpanKindServer)
	e.shutdowns = append(e.shutdowns, provider.Shutdown)
	return nil
}

// The exporters read the endpoint, headers and certificates from the environment themselves.
func newSpanExporter(protocol string) (sdktrace.SpanExporter, error) {
	if protocol == overGRPC {
		return otlptracegrpc.New(context.Background())
	}
	return otlptracehttp.New(context.Background())
}

func newMetricExporter(protocol string) (sdkmetric.Exporter, error) {
	if protocol == overGRPC {
		return otlpmetricgrpc.New(context.Background())
	}
	return otlpmetrichttp.New(context.Background())
}

// SendMetrics starts to send the series of a scrape, if metrics are asked for. Call it once.
func (e *Exporter) SendMetrics(series prometheus.Gatherer) {
	if e.metrics == nil {
		return
	}
	producer := bridge.NewMetricProducer(bridge.WithGatherer(series))
	reader := sdkmetric.NewPeriodicReader(e.metrics, sdkmetric.WithProducer(producer))
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithResource(e.resource))
	e.shutdowns = append(e.shutdowns, provider.Shutdown)
}

// Close sends what is left, for at most two seconds. A loss is logged, and does not fail the stop.
func (e *Exporter) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	var flushing sync.WaitGroup
	for _, shutdown := range e.shutdowns {
		flushing.Go(func() {
			if err := shutdown(ctx); err != nil {
				e.warn("the last telemetry was not sent", err)
			}
		})
	}
	flushing.Wait()
}

// warn shortens the cause, which may hold all of a collector's answer.
func (e *Exporter) warn(message string, err error) {
	e.logger.Warn(message, "error", fmt.Sprintf("%.500v", err))
}
