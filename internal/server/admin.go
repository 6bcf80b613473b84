package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/internal/front/dashboard"
	"github.com/weir/weir/internal/observe/prom"
)

// adminHandler is what the admin listener serves. The probes are unguarded, since those who send them have no token.
// It starts to observe decisions, so it comes before the first of them.
func (s *Server) adminHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", serveHealth)
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	if s.EnvoyFiles != nil { // without a policy there is no admin API and no dashboard
		s.EnvoyFiles.Metrics = prom.NewEnvoyFiles(s.EnvoyFiles.Folder.Stale)
		mux.Handle("GET /metrics", s.publishMetrics(s.EnvoyFiles.Metrics))
		return mux
	}
	mux.Handle("GET /metrics", s.publishMetrics(prom.Observe(s.Enforcer)))
	board := dashboard.New(s.Enforcer, s.Record, s.Guard, s.Self)
	s.instance = board.Instance
	mux.Handle("/", board)
	return mux
}

// publishMetrics gives the same series to OTLP and to the handler that it returns.
func (s *Server) publishMetrics(decisions prometheus.Collector) http.Handler {
	process := s.processMetrics()
	s.Telemetry.SendMetrics(prom.WithRuntime(decisions, process))
	return prom.Handler(decisions, process)
}
