package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	traces, metrics string // the protocol of each, or "" if it is off
	resource        *resource.Resource
	sampler         sdktrace.Sampler
	propagator      propagation.TextMapPropagator
}

// ReadSettings reads the OTEL_* variables, and needs no network. It refuses a value that Weir does not support,
// where the SDK would go on with a default, such as a collector on localhost. Version is Weir's.
func ReadSettings(version string) (s Settings, err error) {
	disabled, err := choice("OTEL_SDK_DISABLED", "true", "false")
	if err != nil || disabled == "true" {
		return s, err
	}
	for _, name := range []string{"OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE"} {
		if variable(name) != "" {
			return s, fmt.Errorf("%s: Weir reads no such file; set OTEL_EXPORTER_OTLP_ENDPOINT and the like", name)
		}
	}
	if s.traces, err = readSignal("TRACES"); err != nil {
		return s, err
	}
	if s.metrics, err = readSignal("METRICS"); err != nil {
		return s, err
	}
	if s.traces == "" && s.metrics == "" {
		return s, nil
	}
	if _, err := choice("OTEL_LOGS_EXPORTER", "none"); err != nil {
		return s, err
	}
	if s.resource, err = readResource(version); err != nil {
		return s, err
	}
	if s.metrics != "" {
		if err := checkMetrics(); err != nil {
			return s, err
		}
	}
	if s.traces == "" {
		return s, nil
	}
	if s.sampler, err = readSampler(); err != nil {
		return s, err
	}
	if s.propagator, err = readPropagator(); err != nil {
		return s, err
	}
	return s, cmp.Or(checkTimeout("OTEL_BSP_EXPORT_TIMEOUT"),
		checkNumbers("OTEL_BSP_SCHEDULE_DELAY", "OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"))
}

// readSignal returns the protocol by which TRACES or METRICS are sent, or "" if nothing asks for them.
func readSignal(signal string) (protocol string, err error) {
	exporter, err := choice("OTEL_"+signal+"_EXPORTER", "otlp", "none")
	if err != nil {
		return "", err
	}
	// The signal's own variable comes before the shared one.
	named := func(setting string) string {
		if own := exporterPrefix + signal + "_" + setting; variable(own) != "" {
			return own
		}
		return exporterPrefix + setting
	}
	if exporter == "none" || exporter == "" && variable(named("ENDPOINT")) == "" {
		return "", nil
	}
	protocol, protocolErr := choice(named("PROTOCOL"), overHTTP, overGRPC)
	_, compressionErr := choice(named("COMPRESSION"), "gzip", "none")
	_, insecureErr := choice(named("INSECURE"), "true", "false")
	return cmp.Or(protocol, overHTTP), cmp.Or(
		protocolErr, compressionErr, insecureErr, checkEndpoint(named("ENDPOINT")), checkHeaders(named("HEADERS")),
		checkTimeout(named("TIMEOUT")), checkAuthorities(named("CERTIFICATE")),
		checkKeyPair(exporterPrefix), checkKeyPair(exporterPrefix+signal+"_"),
	)
}

// checkMetrics allows only the forms that Prometheus's series have.
func checkMetrics() error {
	_, temporalityErr := choice(exporterPrefix+"METRICS_TEMPORALITY_PREFERENCE", "cumulative")
	_, histogramErr := choice(exporterPrefix+"METRICS_DEFAULT_HISTOGRAM_AGGREGATION", "explicit_bucket_histogram")
	return cmp.Or(temporalityErr, histogramErr, checkNumbers("OTEL_METRIC_EXPORT_INTERVAL", "OTEL_METRIC_EXPORT_TIMEOUT"))
}

// readResource gives each process an id, or the series of a fleet would overwrite each other.
func readResource(version string) (*resource.Resource, error) {
	r, err := resource.New(context.Background(),
		resource.WithAttributes(
			attribute.String("service.name", "weir"), attribute.String("service.version", version),
			attribute.String("service.instance.id", uuid.NewString()),
		),
		resource.WithTelemetrySDK(), resource.WithFromEnv(),
	)
	if err != nil {
		return nil, errors.New("OTEL_RESOURCE_ATTRIBUTES: want NAME=VALUE, with commas between several")
	}
	return r, nil
}

// readPropagator leaves out baggage, whose header reaches the upstream as it came.
func readPropagator() (propagation.TextMapPropagator, error) {
	list := strings.ToLower(cmp.Or(variable("OTEL_PROPAGATORS"), "tracecontext"))
	names := strings.Fields(strings.ReplaceAll(list, ",", " "))
	names = slices.DeleteFunc(names, func(name string) bool { return name == "baggage" })
	propagator, err := autoprop.TextMapPropagator(names...)
	if err != nil {
		return nil, fmt.Errorf("OTEL_PROPAGATORS: %w; choose from "+
			"tracecontext, baggage, b3, b3multi, jaeger, xray, ottrace and none", err)
	}
	return propagator, nil
}
