package server

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/weir/weir/cmd/weir/internal/admin"
	"github.com/weir/weir/cmd/weir/internal/dashboard"
	"github.com/weir/weir/cmd/weir/internal/metrics"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/seal"
)

// readiness is the body of /readyz.
type readiness struct {
	Status   string `json:"status"`
	Store    string `json:"store"`
	Degraded int64  `json:"degraded_decisions"`
}

func (s *Server) readiness() readiness {
	state := readiness{Status: "ready", Store: "memory"}
	if s.stopping.Load() {
		state.Status = "stopping"
	}
	if s.Store != nil {
		stats := s.Store.Stats()
		state.Store, state.Degraded = "unavailable", stats.Degraded
		if stats.Available {
			state.Store = "available"
		}
	}
	return state
}

// adminHandler leaves the probes unguarded, since those who send them have no token.
// It starts watching the gate's decisions, so it comes before the first of them.
func (s *Server) adminHandler() http.Handler {
	enforcer := seal.Open(s.Gate)
	measured, board := metrics.New(enforcer), dashboard.New(enforcer, s.Store, s.Guard)
	enforcer.SetObserver(func(a *enforce.Admission) {
		measured.Observe(a)
		board.Observe(a)
	})
	mux := http.NewServeMux()
	mux.Handle("/", board)
	mux.Handle("GET /metrics", measured.Handler())
	mux.Handle("/v1/", admin.New(enforcer, s.Guard, s.Log))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Type", "application/json")
		// An outage of the store does not count: every instance would leave the fleet at once.
		state := s.readiness()
		if state.Status != "ready" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(state)
	})
	return mux
}
