package grpclimit_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/gate"
	"github.com/weir/weir/grpclimit"
)

func Example() {
	lim, err := weir.New(weir.TokenBucket(weir.Per(1, time.Hour), 2))
	if err != nil {
		log.Fatal(err)
	}
	limit := grpclimit.ByIP(lim)
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(limit.Unary), grpc.ChainStreamInterceptor(limit.Stream))
	defer server.Stop()

	client := serveHealth(server)
	for range 3 {
		_, err := client.Check(context.Background(), &healthpb.HealthCheckRequest{})
		fmt.Println(status.Code(err))
		for _, detail := range status.Convert(err).Details() {
			if retry, ok := detail.(*errdetails.RetryInfo); ok {
				fmt.Println("retry in", retry.RetryDelay.AsDuration().Round(time.Minute))
			}
		}
	}
	// Output:
	// OK
	// OK
	// ResourceExhausted
	// retry in 1h0m0s
}

func ExampleByPolicy() {
	g, err := gate.Parse([]byte(`
routes:
  list: /grpc.health.v1.Health/List
limits:
  api: {rate: 10/h, burst: 10, cost: {routes: {list: 6}}}
`))
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	limit := grpclimit.ByPolicy(g)
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(limit.Unary), grpc.ChainStreamInterceptor(limit.Stream))
	defer server.Stop()

	client := serveHealth(server)
	for range 2 {
		_, err = client.List(context.Background(), &healthpb.HealthListRequest{})
		fmt.Println("List:", status.Code(err))
	}
	_, err = client.Check(context.Background(), &healthpb.HealthCheckRequest{})
	fmt.Println("Check:", status.Code(err))
	// Output:
	// List: OK
	// List: ResourceExhausted
	// Check: OK
}

func ExampleByKey() {
	lim, err := weir.New(weir.SlidingLog(weir.Per(1, time.Hour)))
	if err != nil {
		log.Fatal(err)
	}
	// Each method gets a limit of its own, which all callers share.
	limit := grpclimit.ByKey(lim, func(_ context.Context, method string) string { return method })
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(limit.Unary), grpc.ChainStreamInterceptor(limit.Stream))
	defer server.Stop()

	client := serveHealth(server)
	for range 2 {
		_, err = client.Check(context.Background(), &healthpb.HealthCheckRequest{})
		fmt.Println("Check:", status.Code(err))
	}
	_, err = client.List(context.Background(), &healthpb.HealthListRequest{})
	fmt.Println("List:", status.Code(err))
	// Output:
	// Check: OK
	// Check: ResourceExhausted
	// List: OK
}

// serveHealth starts server with the health service, which stands in for your own, and returns a client of it.
func serveHealth(server *grpc.Server) healthpb.HealthClient {
	healthpb.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	return healthpb.NewHealthClient(conn)
}
