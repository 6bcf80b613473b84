package otlp

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	overGRPC = "grpc"
	overHTTP = "http/protobuf"

	exporterPrefix = "OTEL_EXPORTER_OTLP_"
)

// Settings are what the environment asks for. The zero value is nothing.
type Settings struct {
	// Warnings are of the values that cannot be used. Each starts with its variable's name, and has no secret.
	Warnings []error

	ignored         []string // the variables that the SDK must not see
	traces, metrics string   // the protocol of each, or "" if it is off
	resource        *resource.Resource
	sampler         sdktrace.Sampler
	propagator      propagation.TextMapPropagator
}

// ReadSettings reads the OTEL_* variables, and needs no network. It never fails, since platforms set them for every
// process, and telemetry must not keep an API from starting. Version is Weir's.
func ReadSettings(version string) Settings {
	var e environment
	s := e.read(version)
	s.Warnings = e.warnings
	s.ignored = e.ignored
	return s
}

func (e *environment) read(version string) (s Settings) {
	if e.choice("OTEL_SDK_DISABLED", "true", "false") == "true" {
		return s
	}
	for _, name := range []string{"OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE"} {
		if variable(name) != "" {
			e.ignore(name, "Weir reads no such file; set OTEL_EXPORTER_OTLP_ENDPOINT and the like")
		}
	}
	s.traces = e.readSignal("TRACES")
	s.metrics = e.readSignal("METRICS")
	if s.traces == "" && s.metrics == "" {
		return s
	}
	e.choices("OTEL_LOGS_EXPORTER", "none")
	s.resource = e.readResource(version)
	if s.metrics != "" {
		// Prometheus's series have only these forms.
		e.choice(exporterPrefix+"METRICS_TEMPORALITY_PREFERENCE", "cumulative")
		e.choice(exporterPrefix+"METRICS_DEFAULT_HISTOGRAM_AGGREGATION", "explicit_bucket_histogram")
		e.checkNumbers(1, "OTEL_METRIC_EXPORT_INTERVAL", "OTEL_METRIC_EXPORT_TIMEOUT")
	}
	if s.traces != "" {
		s.sampler = e.readSampler()
		s.propagator = e.readPropagator()
		e.checkNumbers(0, "OTEL_BSP_EXPORT_TIMEOUT")
		e.checkNumbers(1, "OTEL_BSP_SCHEDULE_DELAY", "OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE")
	}
	return s
}

// readSignal returns the protocol by which TRACES or METRICS are sent, or "" if they are not.
func (e *environment) readSignal(signal string) (protocol string) {
	own := exporterPrefix + signal + "_"
	// The signal's own variable comes before the shared one.
	named := func(setting string) string {
		if variable(own+setting) != "" {
			return own + setting
		}
		return exporterPrefix + setting
	}
	exporters := e.choices("OTEL_"+signal+"_EXPORTER", "otlp", "none")
	wanted := slices.Contains(exporters, "otlp") || exporters == nil && variable(named("ENDPOINT")) != ""
	if !wanted {
		return ""
	}
	protocol = overHTTP
	for _, prefix := range []string{exporterPrefix, own} {
		protocol = cmp.Or(e.choice(prefix+"PROTOCOL", overHTTP, overGRPC), protocol)
		e.choice(prefix+"COMPRESSION", "gzip", "none")
		e.choice(prefix+"INSECURE", "true", "false")
		e.checkNumbers(0, prefix+"TIMEOUT")
	}
	// To ignore one of these would send the data to another place, such as localhost, or without its credentials.
	for _, err := range []error{
		checkEndpoint(named("ENDPOINT")), checkHeaders(named("HEADERS")), checkAuthorities(named("CERTIFICATE")),
		checkKeyPair(exporterPrefix), checkKeyPair(own),
	} {
		if err != nil {
			e.warn(fmt.Errorf("%w; nothing that needs it is sent", err))
			protocol = ""
		}
	}
	return protocol
}

// readResource gives each process an id, or the series of a fleet would overwrite each other.
func (e *environment) readResource(version string) *resource.Resource {
	own := resource.WithAttributes(
		attribute.String("service.name", cmp.Or(variable("OTEL_SERVICE_NAME"), "weir")),
		attribute.String("service.version", version), attribute.String("service.instance.id", uuid.NewString()),
	)
	r, err := resource.New(context.Background(), own, resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		e.ignore("OTEL_RESOURCE_ATTRIBUTES", "it is not NAME=VALUE, with commas between several")
		r, _ = resource.New(context.Background(), own, resource.WithTelemetrySDK()) // these cannot fail
	}
	return r
}

// readPropagator leaves out baggage, whose header reaches the upstream as it came.
func (e *environment) readPropagator() propagation.TextMapPropagator {
	names := e.choices("OTEL_PROPAGATORS", "tracecontext", "baggage", "b3", "b3multi", "jaeger", "xray", "ottrace", "none")
	if names == nil {
		return propagation.TraceContext{}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "baggage" })
	propagator, _ := autoprop.TextMapPropagator(names...) // it knows each of them
	return propagator
}
