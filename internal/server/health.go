package server

import (
	"encoding/json"
	"io"
	"net/http"
)

// readiness is the body of /readyz.
type readiness struct {
	Status   string `json:"status"`
	Store    string `json:"store"`
	Database string `json:"database,omitempty"`
	Degraded int64  `json:"degraded_decisions"`
}

// starting is true until the overrides and the record have been read.
// Without them, the instance would serve those whom an override blocks, and refuse those who have a key.
func (s *Server) starting() bool {
	return s.Enforcer != nil && (!s.Enforcer.Fleet().Loaded() || !s.Record.Ready())
}

func (s *Server) readiness() readiness {
	state := readiness{Status: "ready", Store: "memory"}
	if s.starting() {
		state.Status = "starting"
	}
	if s.stopping.Load() {
		state.Status = "stopping"
	}
	if s.Enforcer != nil {
		state.Database = s.Enforcer.Fleet().Database()
	}
	if s.Store != nil {
		health := s.Store.Health()
		state.Store = "unavailable"
		state.Degraded = health.Degraded
		if health.Available {
			state.Store = "available"
		}
	}
	return state
}

func serveHealth(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	_, _ = io.WriteString(w, "ok\n")
}

// serveReadiness does not count an outage of the store or the database, since every instance would leave the
// fleet at once. Only one that has never read the overrides and the record stays out.
func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "application/json")
	state := s.readiness()
	if state.Status != "ready" {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(state)
}
