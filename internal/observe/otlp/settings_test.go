package otlp

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

// Nothing here starts an exporter, so the endpoint is never dialled.
const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.invalid "

// read reads the settings from these variables and no others.
func read(t *testing.T, variables string) Settings {
	t.Helper()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for pair := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	return ReadSettings("v1")
}

func TestOnlyAnEndpointOrAnExporterTurnsASignalOn(t *testing.T) {
	for _, c := range []struct{ variables, traces, metrics string }{
		{"", "", ""},
		{"OTEL_SERVICE_NAME=api OTEL_EXPORTER_OTLP_PROTOCOL=http/json OTEL_PROPAGATORS=other", "", ""},
		{endpoint, overHTTP, overHTTP},
		{endpoint + "OTEL_SDK_DISABLED=TRUE OTEL_TRACES_EXPORTER=zipkin", "", ""},
		{endpoint + "OTEL_TRACES_EXPORTER=none", "", overHTTP},
		{endpoint + "OTEL_METRICS_EXPORTER=none OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=delta", overHTTP, ""},
		{endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=http/protobuf", overGRPC, overHTTP},
		{endpoint + "OTEL_PROPAGATORS=baggage OTEL_EXPORTER_OTLP_TIMEOUT=0 OTEL_LOGS_EXPORTER=none", overHTTP, overHTTP},
		{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://collector.invalid/v1/traces", overHTTP, ""},
		{"OTEL_METRICS_EXPORTER=otlp", "", overHTTP},
	} {
		s := read(t, c.variables)
		if s.Warnings != nil || s.traces != c.traces || s.metrics != c.metrics {
			t.Errorf("%s: traces %q, metrics %q, warnings %v", c.variables, s.traces, s.metrics, s.Warnings)
		}
	}
}

func TestUnsupportedValueIsNamedWithoutItsSecret(t *testing.T) {
	for _, variables := range []string{
		"OTEL_SDK_DISABLED=1", "OTEL_CONFIG_FILE=otel.yaml", "OTEL_TRACES_EXPORTER=zipkin", "OTEL_LOGS_EXPORTER=otlp",
		"OTEL_METRICS_EXPORTER=prometheus", "OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "OTEL_EXPORTER_OTLP_COMPRESSION=zstd",
		"OTEL_EXPORTER_OTLP_ENDPOINT=192.0.2.1:4317", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=collector.invalid:4317",
		"OTEL_EXPORTER_OTLP_ENDPOINT=https://user:s3cret@collector.invalid", "OTEL_EXPORTER_OTLP_HEADERS=a=b,s3cret",
		"OTEL_EXPORTER_OTLP_METRICS_HEADERS=a=s3cret%0A", "OTEL_EXPORTER_OTLP_TIMEOUT=10s", "OTEL_EXPORTER_OTLP_INSECURE=yes",
		"OTEL_EXPORTER_OTLP_CERTIFICATE=absent.pem", "OTEL_EXPORTER_OTLP_CERTIFICATE=otlp.go",
		"OTEL_EXPORTER_OTLP_CLIENT_KEY=key.pem", "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=delta",
		"OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=a.pem OTEL_EXPORTER_OTLP_CLIENT_KEY=-----BEGINs3cret",
		"OTEL_TRACES_SAMPLER=xray", "OTEL_TRACES_SAMPLER_ARG=NaN OTEL_TRACES_SAMPLER=traceidratio",
		"OTEL_TRACES_SAMPLER_ARG=5% OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_PROPAGATORS=b3,other",
		"OTEL_RESOURCE_ATTRIBUTES=s3cret", "OTEL_BSP_MAX_QUEUE_SIZE=-1", "OTEL_METRIC_EXPORT_INTERVAL=0",
	} {
		name, _, _ := strings.Cut(variables, "=")
		warnings := read(t, endpoint+variables).Warnings
		text := fmt.Sprint(warnings)
		if len(warnings) != 1 || !strings.Contains(text, name) || strings.Contains(text, "s3cret") {
			t.Errorf("%s: %s", variables, text)
		}
	}
}

func TestUnsupportedValueIsTakenAsNotSet(t *testing.T) {
	for _, c := range []struct{ variables, traces, metrics string }{
		{"OTEL_TRACES_EXPORTER=console", "", ""},
		{"OTEL_TRACES_EXPORTER=console,otlp", overHTTP, ""},
		{endpoint + "OTEL_TRACES_EXPORTER=console OTEL_LOGS_EXPORTER=otlp OTEL_SDK_DISABLED=1", overHTTP, overHTTP},
		{endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=http/json", overHTTP, overHTTP},
		{endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/json", overGRPC, overGRPC},
		// But for where the data goes, and its credentials.
		{"OTEL_TRACES_EXPORTER=otlp OTEL_EXPORTER_OTLP_ENDPOINT=collector.invalid:4317", "", ""},
		{endpoint + "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=collector.invalid", "", overHTTP},
		{endpoint + "OTEL_EXPORTER_OTLP_METRICS_HEADERS=key", overHTTP, ""},
		{endpoint + "OTEL_EXPORTER_OTLP_CERTIFICATE=absent.pem", "", ""},
	} {
		s := read(t, c.variables)
		if s.Warnings == nil || s.traces != c.traces || s.metrics != c.metrics {
			t.Errorf("%s: traces %q, metrics %q, warnings %v", c.variables, s.traces, s.metrics, s.Warnings)
		}
	}
	for list, want := range map[string]string{"other": "traceparent", "other,jaeger": "uber-trace-id"} {
		fields := read(t, endpoint+"OTEL_PROPAGATORS="+list).propagator.Fields()
		if !slices.Contains(fields, want) {
			t.Errorf("%s: the headers are %v", list, fields)
		}
	}
}

func TestCallersCannotForceSamplingPastTheBound(t *testing.T) {
	const allowance = 3
	lowID := trace.TraceID{0: 1} // which every ratio above zero samples
	for _, c := range []struct {
		variables string
		flags     trace.TraceFlags
		want      int
	}{
		{"", trace.FlagsSampled, 100}, // the operator asks for all
		{"", 0, 0},
		{"OTEL_TRACES_SAMPLER=traceidratio OTEL_TRACES_SAMPLER_ARG=NaN", 0, 100},
		{"OTEL_TRACES_SAMPLER=always_off", trace.FlagsSampled, 0},
		{"OTEL_TRACES_SAMPLER=parentbased_always_off", trace.FlagsSampled, allowance},
		{"OTEL_TRACES_SAMPLER=parentbased_traceidratio OTEL_TRACES_SAMPLER_ARG=1e-15", trace.FlagsSampled, allowance},
		{"OTEL_TRACES_SAMPLER=traceidratio OTEL_TRACES_SAMPLER_ARG=1e-15", 0, allowance},
	} {
		sampler := read(t, endpoint+c.variables).sampler.(boundedSampler)
		sampler.forced = rate.NewLimiter(0, allowance)
		parent := trace.ContextWithRemoteSpanContext(t.Context(),
			trace.NewSpanContext(trace.SpanContextConfig{TraceID: lowID, SpanID: trace.SpanID{1}, TraceFlags: c.flags}))
		sampled := 0
		for range 100 {
			result := sampler.ShouldSample(sdktrace.SamplingParameters{ParentContext: parent, TraceID: lowID})
			if result.Decision != sdktrace.Drop {
				sampled++
			}
		}
		if sampled != c.want {
			t.Errorf("%q with flags %v: %d sampled, want %d", c.variables, c.flags, sampled, c.want)
		}
	}
}
