package helm_test

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	descriptors "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.yaml.in/yaml/v4"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

// ingressServer has the directives that bear on Weir among those that ingress-nginx writes for a rule.
// The controller finds its upstream with Lua, which plain nginx lacks.
const ingressServer = `
server {
	listen %s;
	location / {
		client_max_body_size %s;
		proxy_request_buffering %s;
		proxy_read_timeout %ss;
		proxy_buffering off;
		proxy_http_version 1.1;
		proxy_set_header Host $http_host;
		proxy_set_header X-Real-IP $remote_addr;
		proxy_set_header X-Forwarded-For $remote_addr;
		proxy_set_header X-Original-Forwarded-For $http_x_forwarded_for;
		proxy_pass http://%s;
	}
}`

// clientAt returns a client that calls from another address of loopback.
func clientAt(ip string) *http.Client {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}
	return &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
}

func TestBehindIngressNginx(t *testing.T) {
	ns := newNamespace()
	ns.secrets["weir"]["store"] = redistest.Start(t).URL()
	ours := strings.NewReplacer("10.0.0.0/8", "127.0.0.1", "100/min", "2/day")
	release := render(t, ours.Replace(readFile(t, examples+"ingress-nginx/values.yaml")), startAPI(t), patientStore)
	p := startPod(t, release, ns)

	example := parseManifests(t, readFile(t, examples+"ingress-nginx/ingress.yaml"))
	selector := example.field(t, "NetworkPolicy.spec.podSelector.matchLabels")
	if !reflect.DeepEqual(selector, release.field(t, "Service.spec.selector")) {
		t.Errorf("the NetworkPolicy selects %v, which are not the release's pods", selector)
	}
	var annotations map[string]string
	example.decode(t, "Ingress.metadata.annotations", &annotations)
	annotation := func(name string) string { return annotations["nginx.ingress.kubernetes.io/"+name] }
	addr := testenv.FreeAddr(t)
	testenv.StartNginx(t, addr, fmt.Sprintf(ingressServer, addr, annotation("proxy-body-size"),
		annotation("proxy-request-buffering"), annotation("proxy-read-timeout"), p.addrs["http"]))

	url := "http://" + addr
	first := clientAt("127.0.0.2")
	got := send(t, first, http.MethodPost, url, strings.Repeat("x", 2_000_000))
	if !strings.Contains(got.body, "size=2000000") || got.header.Get("X-RateLimit-Remaining") != "1" {
		t.Errorf("an upload got %v", got)
	}
	wantStatus(t, "the second request", send(t, first, http.MethodGet, url, ""), 200)
	got = send(t, first, http.MethodGet, url, "", "X-Forwarded-For: 192.0.2.1")
	if got.status != 429 || got.header.Get("Retry-After") == "" || !strings.Contains(got.body, "rate_limit_exceeded") {
		t.Errorf("the third request, which claims another address, got %v", got)
	}
	wantStatus(t, "another client", send(t, clientAt("127.0.0.3"), http.MethodGet, url, ""), 200)
}

// The tests of weir export envoy hold its parts to Envoy's own definitions.
func TestTheEnvoyPatchIsWhatWeirExports(t *testing.T) {
	var files map[string]string
	render(t, readFile(t, examples+"envoy-gateway/values.yaml")).decode(t, "ConfigMap.data", &files)
	policy := writeFile(t, filepath.Join(t.TempDir(), "weir.yaml"), files["weir.yaml"])
	export := func(part string, into any) {
		output, err := weir(t, "export", "envoy", "--policy", policy, "--part", part,
			"--weir", "weir.default.svc.cluster.local:8082", "--token", "%ENVIRONMENT(WEIR_TOKEN)%").Output()
		must(t, err)
		must(t, yaml.Unmarshal(output, into))
	}
	var clusters, filters []any
	var actions, replies map[string]any
	export("cluster", &clusters)
	export("filter", &filters)
	export("actions", &actions)
	export("replies", &replies)
	want := []any{
		clusters[0], filters[0], actions["rate_limits"], actions["response_headers_to_remove"], replies["local_reply_config"],
	}

	var patches []struct{ Operation struct{ Value any } }
	example := parseManifests(t, readFile(t, examples+"envoy-gateway/ratelimit.yaml"))
	example.decode(t, "EnvoyPatchPolicy.spec.jsonPatches", &patches)
	if len(patches) != len(want) {
		t.Fatalf("there are %d patches, want %d", len(patches), len(want))
	}
	for i, patch := range patches {
		if !reflect.DeepEqual(patch.Operation.Value, want[i]) {
			t.Errorf("patch %d should have the value\n%s", i, toYAML(t, want[i]))
		}
	}
}

func TestAsEnvoyGatewaysRateLimitService(t *testing.T) {
	const envoyToken = "the-token-of-envoy"
	ns := newNamespace()
	ns.secrets["weir"]["store"] = redistest.Start(t).URL()
	ns.secrets["weir-tokens"] = map[string]string{"tokens.txt": "envoy check " + envoyToken}
	values := strings.Replace(readFile(t, examples+"envoy-gateway/values.yaml"), "100/min", "2/day", 1)
	p := startPod(t, render(t, values, patientStore), ns)

	conn, err := grpc.NewClient("passthrough:///"+p.addrs["grpc"], grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "x-weir-token", envoyToken)
	request := &rls.RateLimitRequest{Domain: "weir", Descriptors: []*descriptors.RateLimitDescriptor{
		{Entries: []*descriptors.RateLimitDescriptor_Entry{{Key: "remote_address", Value: "192.0.2.1"}}},
	}}
	for _, want := range []string{"OK", "OK", "OVER_LIMIT"} {
		got, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, request)
		if got.GetOverallCode().String() != want {
			t.Errorf("got %v (%v), want %s", got, err, want)
		}
	}
	wantStatus(t, "Envoy's token on the admin API", p.get(t, "admin", "/v1/overrides", "X-Weir-Token: "+envoyToken), 403)
}
