package envoy_test

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/memory"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/envoy"
	"github.com/weir/weir/internal/front/envoyfiles"
	"github.com/weir/weir/internal/front/gateconfig"
	"github.com/weir/weir/internal/web/problem"
)

const codeOK, codeOver = rls.RateLimitResponse_OK, rls.RateLimitResponse_OVER_LIMIT

var quiet = slog.New(slog.DiscardHandler)

func noon() time.Time { return time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func byPolicy(t *testing.T, text string, options ...gate.Option) envoy.PolicyService {
	t.Helper()
	config := gateconfig.Config{Config: enforce.Config{Logger: quiet, Clock: noon}}
	for _, option := range options {
		option(&config)
	}
	e, err := enforce.Parse([]byte(text), config.Config)
	must(t, err)
	t.Cleanup(func() { _ = e.Close() })
	return envoy.PolicyService{Enforcer: e}
}

func byFile(t *testing.T, options envoyfiles.Options) *envoyfiles.Service {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "d.yaml"), []byte(limits), 0o600))
	folder, err := envoyfiles.Open(dir, false, quiet)
	must(t, err)
	engine := &count.Engine{Store: memory.New(1000), Clock: noon}
	return &envoyfiles.Service{Options: options, Folder: folder, Engine: engine}
}

func dial(t *testing.T, service rls.RateLimitServiceServer, token string) (*envoy.Server, *grpc.ClientConn) {
	t.Helper()
	guard, err := problem.NewGuard(token)
	must(t, err)
	return dialGuarded(t, service, guard)
}

func dialGuarded(
	t *testing.T, service rls.RateLimitServiceServer, guard problem.Guard,
) (*envoy.Server, *grpc.ClientConn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := envoy.NewServer(service, guard, quiet)
	go func() { _ = server.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() {
		_ = conn.Close()
		server.Stop(context.Background())
	})
	return server, conn
}

// callOf takes each descriptor as "key=value key=value".
func callOf(descriptors ...string) *rls.RateLimitRequest {
	call := &rls.RateLimitRequest{Domain: "d"}
	for _, text := range descriptors {
		d := new(common.RateLimitDescriptor)
		for pair := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(pair, "=")
			d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
		}
		call.Descriptors = append(call.Descriptors, d)
	}
	return call
}

func ask(t *testing.T, service rls.RateLimitServiceServer, call *rls.RateLimitRequest) *rls.RateLimitResponse {
	t.Helper()
	answer, err := service.ShouldRateLimit(t.Context(), call)
	must(t, err)
	return answer
}

func headerOf(answer *rls.RateLimitResponse, name string) string {
	for _, header := range answer.GetResponseHeadersToAdd() {
		if header.GetKey() == name {
			return header.GetValue()
		}
	}
	return ""
}
