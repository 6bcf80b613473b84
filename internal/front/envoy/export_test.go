package envoy_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	expr "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/expr/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/front/envoy"
	"github.com/weir/weir/internal/tool/export"
)

const exported = `
on_store_failure: open
identify: {trusted_proxies: [10.0.0.0/8]}
routes:
  health: {match: GET /healthz, exempt: true}
  slow: {match: /slow}
limits:
  api: {rate: 1/min, per: [ip, header.X-Region], except: [slow]}
  slow: {rate: 1/s, algorithm: leaky_bucket, max_wait: 2s, routes: [slow], when: {header.X-Mode: batch}}
`

// exportInto reads one part of the service's exported configuration.
func exportInto(t *testing.T, service envoy.PolicyService, part string, message proto.Message) {
	t.Helper()
	text, _, err := export.Envoy(service.Enforcer.Policy(), export.EnvoyOptions{Part: part})
	must(t, err)
	var value any
	must(t, yaml.Unmarshal([]byte(text), &value))
	asJSON, err := json.Marshal(value)
	must(t, err)
	must(t, protojson.Unmarshal(asJSON, message))
}

// callFor does with a request what Envoy's source does with the actions. A newline parts a header's lines.
func callFor(host *route.VirtualHost, peer string, headers map[string]string) *rls.RateLimitRequest {
	call := &rls.RateLimitRequest{Domain: "weir"}
descriptors:
	for _, limit := range host.RateLimits {
		d := new(common.RateLimitDescriptor)
		for _, action := range limit.Actions {
			header := action.GetRequestHeaders()
			switch value, sent := headers[header.GetHeaderName()]; {
			case action.GetRemoteAddress() != nil:
				d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: "remote_address", Value: peer})
			case action.GetExtension() != nil:
				var expression expr.Descriptor
				_ = action.GetExtension().TypedConfig.UnmarshalTo(&expression)
				for name, lines := range headers {
					if expression.GetText() == `request.headers["`+name+`"]` {
						d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{
							Key: expression.DescriptorKey, Value: strings.ReplaceAll(lines, "\n", ","),
						})
					}
				}
			case sent:
				first, _, _ := strings.Cut(value, "\n")
				d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: header.DescriptorKey, Value: first})
			case !header.SkipIfAbsent:
				continue descriptors
			}
		}
		call.Descriptors = append(call.Descriptors, d)
	}
	return call
}

func TestExportedActionsTellWeirEnough(t *testing.T) {
	service := byPolicy(t, exported)
	var host route.VirtualHost
	exportInto(t, service, "actions", &host)
	for i, c := range []struct {
		peer, forwarded, path, region string
		want                          rls.RateLimitResponse_Code
	}{
		{"192.0.2.1", "", "/a", "eu", codeOK},
		{"192.0.2.1", "", "/a?b=c", "eu", codeOver},
		{"192.0.2.1", "", "/healthz", "eu", codeOK},
		{"192.0.2.1", "", "/a", "us", codeOK},
		{"192.0.2.1", "192.0.2.9, ", "/a", "eu", codeOver},
		{"10.0.0.1", "192.0.2.1, ", "/a", "eu", codeOver},
		{"10.0.0.1", "192.0.2.2, ", "/a", "eu", codeOK},
	} {
		answer := ask(t, service, callFor(&host, c.peer, map[string]string{
			":method": "GET", ":path": c.path, "x-region": c.region, "x-forwarded-for": c.forwarded + c.peer,
		}))
		if answer.OverallCode != c.want {
			t.Errorf("request %d: %v", i, answer)
		}
	}
	batch := callFor(&host, "192.0.2.1", map[string]string{":method": "GET", ":path": "/slow", "x-mode": "batch"})
	if answer := ask(t, service, batch); answer.Statuses[0].CurrentLimit.GetName() != "slow" {
		t.Errorf("a header in when did not arrive: %v", answer)
	}
}

func TestAHeaderSentTwiceIsAsOverHTTP(t *testing.T) {
	service := byPolicy(t, "limits: {api: {rate: 1/min, per: header.X-Region}}")
	var host route.VirtualHost
	exportInto(t, service, "actions", &host)
	for _, c := range []struct{ lines, refusal string }{
		{"eu", ""},
		{"eu\neu\neu", "rate_limit_exceeded"},
		{"eu\nus", "ambiguous_request"},
		{"\nus", "ambiguous_request"},
		{"eu,us", ""},
		{"eu,us\neu,us", "rate_limit_exceeded"},
	} {
		got := ask(t, service, callFor(&host, "192.0.2.1", map[string]string{":method": "GET", "x-region": c.lines}))
		if (got.OverallCode == codeOK) != (c.refusal == "") || !strings.Contains(string(got.RawBody), c.refusal) {
			t.Errorf("%q: %v", c.lines, got)
		}
	}
	got := ask(t, service, callOf("header.x-region=a", "header.X-Region=b"))
	if !strings.Contains(string(got.RawBody), "ambiguous_request") {
		t.Errorf("in two entries: %v", got)
	}
}

func TestExportedConfigurationKeepsARefusalsStatus(t *testing.T) {
	lookup := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer good" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, `{"tenant": "acme"}`)
	}))
	defer lookup.Close()
	schema := filepath.Join(t.TempDir(), "schema.graphql")
	must(t, os.WriteFile(schema, []byte("type Query { title: String }"), 0o600))
	service := byPolicy(t, fmt.Sprintf(`
identify: {required: true, sources: [lookup: {url: %q, timeout: 1min}]}
routes: {shut: /shut, slots: /slots, full: /full, graphql: {match: /graphql, graphql: {schema: %q}}}
limits:
  shut: {routes: [shut], rate: 0/min}
  slots: {routes: [slots], concurrency: 1}
  full: {routes: [full], rate: 1/min}
  points: {routes: [graphql], cost: graphql, rate: 9/min}`, lookup.URL, schema))
	var host route.VirtualHost
	exportInto(t, service, "actions", &host)
	var connections manager.HttpConnectionManager
	exportInto(t, service, "replies", &connections)

	for _, c := range []struct {
		path, authorization string
		want                uint32
	}{
		{"/full", "Bearer good", 200},
		{"/full", "Bearer good", 429},
		{"/graphql", "Bearer good", 400},
		{"/", "", 401},
		{"/shut", "Bearer good", 403},
		{"/slots", "Bearer good", 500},
		{"/", "Bearer unlucky", 503},
	} {
		answer := ask(t, service, callFor(&host, "192.0.2.1", map[string]string{
			":method": "GET", ":path": c.path, "authorization": c.authorization, "upgrade": "websocket",
		}))
		got := map[rls.RateLimitResponse_Code]uint32{codeOK: 200, codeOver: 429}[answer.OverallCode]
		for _, mapper := range connections.LocalReplyConfig.Mappers {
			matcher := mapper.Filter.GetMetadataFilter().Matcher
			told := answer.DynamicMetadata.GetFields()[matcher.Path[0].GetKey()]
			if told.GetStringValue() == matcher.Value.GetStringMatch().GetExact() {
				got = mapper.StatusCode.Value
			}
		}
		if got != c.want {
			t.Errorf("%+v: got %d from %v", c, got, answer)
		}
	}
}
