package export

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	filter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/expr/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir/weir/internal/policy"
)

const (
	awkwardToken = `a"b\c#{}:<`
	exported     = `
on_store_failure: open
identify: {trusted_proxies: [10.0.0.0/8]}
routes:
  health: {match: GET /healthz, exempt: true}
  slow: {match: /slow}
limits:
  api: {rate: 1/min, per: [ip, header.X-Region], except: [slow]}
  slow: {rate: 1/s, algorithm: leaky_bucket, max_wait: 2s, routes: [slow], when: {header.X-Mode: batch}}
`
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func envoyPart(t *testing.T, part string) string {
	t.Helper()
	p, err := policy.Parse("weir.yaml", []byte(exported))
	must(t, err)
	text, _, err := Envoy(p, EnvoyOptions{
		Part: part, Listen: netip.MustParseAddrPort("[::1]:8000"), Token: awkwardToken,
		Weir: Endpoint{Host: "localhost", Port: 8082}, API: Endpoint{Host: "::1", Port: 3000},
	})
	must(t, err)
	return text
}

// validate reads text into message, and checks every message in it, also those packed in an Any.
func validate(text string, message proto.Message) error {
	var value any
	err := yaml.Unmarshal([]byte(text), &value)
	if err != nil {
		return err
	}
	asJSON, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := protojson.Unmarshal(asJSON, message); err != nil {
		return err
	}
	return protorange.Range(message.ProtoReflect(), func(path protopath.Values) error {
		if inner, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if checked, ok := inner.Interface().(interface{ ValidateAll() error }); ok {
				return checked.ValidateAll()
			}
		}
		return nil
	})
}

func TestEnvoyFileIsValid(t *testing.T) {
	var whole bootstrap.Bootstrap
	text := envoyPart(t, "all")
	must(t, validate(text, &whole))
	if validate(strings.Replace(text, "domain: weir", `domain: ""`, 1), new(bootstrap.Bootstrap)) == nil {
		t.Error("the validation does not reach into the filter")
	}

	var connections manager.HttpConnectionManager
	must(t, whole.StaticResources.Listeners[0].FilterChains[0].Filters[0].GetTypedConfig().UnmarshalTo(&connections))
	var settings filter.RateLimit
	must(t, connections.HttpFilters[0].GetTypedConfig().UnmarshalTo(&settings))
	if settings.Timeout.AsDuration() != 2250*time.Millisecond || !settings.FailureModeDeny ||
		settings.RateLimitService.GrpcService.InitialMetadata[0].Value != awkwardToken {
		t.Errorf("the filter is %v", &settings)
	}

	host := connections.GetRouteConfig().VirtualHosts[0]
	if len(connections.UpgradeConfigs) != 1 || len(host.ResponseHeadersToRemove) == 0 {
		t.Errorf("want WebSockets, and the API's quota headers removed, in\n%s", text)
	}

	item := func(part string) string { return strings.Replace(envoyPart(t, part), "\n- ", "\n  ", 1) }
	must(t, validate(item("filter"), new(manager.HttpFilter)))
	must(t, validate(item("cluster"), new(cluster.Cluster)))
	must(t, validate("name: api\ndomains: ['*']\n"+envoyPart(t, "actions"), new(route.VirtualHost)))
}

func TestEnvoyReadsNoFormatInASecret(t *testing.T) {
	p, err := policy.Parse("weir.yaml", []byte(exported))
	must(t, err)
	for token, want := range map[string]string{
		"100%":                      "100%%",
		"a%PROTOCOL%b%%":            "a%%PROTOCOL%%b%%%%",
		"a%ENVIRONMENT(A)%":         "a%%ENVIRONMENT(A)%%",
		"%ENVIRONMENT(WEIR_TOKEN)%": "%ENVIRONMENT(WEIR_TOKEN)%",
	} {
		text, _, err := Envoy(p, EnvoyOptions{Part: "filter", Token: token})
		must(t, err)
		if !strings.Contains(text, `{key: x-weir-token, value: "`+want+`"}`) {
			t.Errorf("want %s for %s in\n%s", want, token, text)
		}
	}
}
