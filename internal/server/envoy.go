package server

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/weir/weir/internal/front/envoy"
)

// serveGRPC starts Envoy's service, if it has a listener. It returns how the log describes it.
func (s *Server) serveGRPC(failed chan<- error) slog.Attr {
	if s.GRPC == nil {
		return slog.Attr{}
	}
	s.envoy = envoy.NewServer(s.traceGRPCCalls(s.envoyService()), s.Guard, s.Log)
	if s.starting() {
		s.envoy.SetReady(false)
		go s.passHealthChecksOnceStarted()
	}
	go func() { failed <- s.envoy.Serve(s.TLS.secure("grpc", s.listeners.grpc)) }()
	return slog.String("grpc", s.GRPC.Addr().String())
}

func (s *Server) passHealthChecksOnceStarted() {
	for s.starting() && !s.stopping.Load() {
		time.Sleep(100 * time.Millisecond)
	}
	s.envoy.SetReady(!s.stopping.Load())
}

func (s *Server) stopGRPC() {
	if s.envoy == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), s.StopTimeout)
	defer cancel()
	s.envoy.Stop(ctx)
}

// envoyFilesHandler fails /healthcheck during a stop, with the status that envoyproxy/ratelimit gives.
func (s *Server) envoyFilesHandler() http.Handler {
	next := s.EnvoyFiles.Handler(s.Guard)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.stopping.Load() && r.URL.Path == "/healthcheck" {
			http.Error(w, "stopping", http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) envoyService() rls.RateLimitServiceServer {
	if s.EnvoyFiles != nil {
		return s.EnvoyFiles
	}
	s.Enforcer.WatchBlindSpots(func(names []string) {
		if len(names) > 0 {
			s.Log.Warn("Envoy shows neither the body nor the response, so its requests are refused where these limits apply",
				"limits", strings.Join(names, ","))
		}
	})
	return envoy.PolicyService{Enforcer: s.Enforcer}
}
