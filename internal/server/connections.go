package server

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/weir/weir/internal/front/proxy/upstream"
	"github.com/weir/weir/internal/observe/prom"
	"github.com/weir/weir/internal/server/connlimit"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/xslices"
)

// listeners are the server's, each under its own cap, so that a flood of one leaves the others alone.
type listeners struct {
	public, admin *connlimit.Listener
	grpc          *connlimit.Listener // or nil
}

func (s *Server) caps(withGRPC bool) connlimit.Caps {
	descriptors := 1
	if s.IsProxy() {
		descriptors++
	}
	if withGRPC {
		descriptors++
	}
	return connlimit.Fit(connlimit.OpenFiles(), descriptors)
}

// CheckMaxConnections returns an error if the process cannot open the files that MaxConnections needs.
func (s *Server) CheckMaxConnections(withGRPC bool) error {
	most := s.caps(withGRPC).Most
	if s.MaxConnections <= most {
		return nil
	}
	return fmt.Errorf("the limit of %d open files has room for %d; lower the number, "+
		"or raise the limit with ulimit -n or LimitNOFILE", connlimit.OpenFiles(), most)
}

func (s *Server) capListeners(public, admin net.Listener) listeners {
	caps := s.caps(s.GRPC != nil)
	limit := cmp.Or(s.MaxConnections, caps.Default)
	capped := listeners{
		public: connlimit.New(stallListener{public, stallTimeout}, limit, s.Log),
		admin:  connlimit.New(stallListener{admin, stallTimeout}, caps.Admin, s.Log),
	}
	if s.GRPC != nil {
		capped.grpc = connlimit.NewByTraffic(s.GRPC, limit, s.Log)
	}
	return capped
}

var errTooManyStreams = problem.New(http.StatusServiceUnavailable, "overloaded",
	"Too many requests are in progress. Try again in 1 s.")

// holdConnections keeps a connection from being shed while its request is handled. The body of a refused request
// is read after that, so it cannot hold a place.
func (s *Server) holdConnections(listener *connlimit.Listener, next http.Handler) http.Handler {
	var streams atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := connlimit.ConnFrom(r.Context())
		if r.ProtoMajor == 2 {
			defer conn.EndStream()
			defer streams.Add(-1)
			full := streams.Add(1) > int64(listener.Limit()) // each may take a connection to an upstream
			if !conn.BeginStream() || full {
				errTooManyStreams.Write(w)
				return
			}
		} else {
			if !conn.Begin() {
				return
			}
			defer conn.End()
		}
		// A caller who is told to reconnect gives its place to one that waits, or finds an instance that is not stopping.
		if (listener.Crowded() || s.stopping.Load()) && r.Header["Upgrade"] == nil {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

// processMetrics returns the series of the listeners and the logs.
func (s *Server) processMetrics() prom.Process {
	metrics := prom.NewProcess()
	for name, l := range map[string]*connlimit.Listener{
		"public": s.listeners.public, "admin": s.listeners.admin, "grpc": s.listeners.grpc,
	} {
		if l != nil {
			metrics.AddListener(name, l.Limit(), l.Open, l.Shed)
		}
	}
	if s.IsProxy() {
		metrics.AddUpstreams(s.upstreamStates)
	}
	for name, queue := range s.LogQueues {
		metrics.AddLog(name, queue.Dropped)
	}
	return metrics
}

func (s *Server) upstreamStates() []prom.Upstream {
	return xslices.Map(s.pools.Hosts(s.Enforcer.Policy()), func(h *upstream.Host) prom.Upstream {
		return prom.Upstream{URL: h.URL.String(), Healthy: h.Healthy(), Requests: h.Active()}
	})
}
