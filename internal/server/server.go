// Package server runs Weir's listeners: the limited reverse proxy or the decision service,
// Envoy's rate limit service, and the admin endpoints. It joins the fronts and observers to
// an enforcer, bounds slow callers and the number of connections, and stops without cutting requests.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/front/check"
	"github.com/weir/weir/internal/front/docspage"
	"github.com/weir/weir/internal/front/envoy"
	"github.com/weir/weir/internal/front/envoyfiles"
	"github.com/weir/weir/internal/front/middleware"
	"github.com/weir/weir/internal/front/proxy"
	"github.com/weir/weir/internal/front/proxy/upstream"
	"github.com/weir/weir/internal/observe/fleet"
	"github.com/weir/weir/internal/observe/otlp"
	"github.com/weir/weir/internal/observe/requestlog"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/server/connlimit"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/xslices"
)

// There is no bound on a whole request or response, since that would cut streams.
const (
	headerTimeout  = 10 * time.Second
	stallTimeout   = time.Minute
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// releaseTimeout is how long requests that a stop has cut get to give back their slots.
	releaseTimeout = time.Second
)

// Server is a policy before an upstream, or one that gives out its decisions. Set its fields, then call Run once.
type Server struct {
	Enforcer        *enforce.Enforcer
	Record          *record.Record      // of the Enforcer, or nil
	EnvoyFiles      *envoyfiles.Service // in place of Enforcer
	GRPC            net.Listener        // for Envoy, or nil
	Store           count.Store         // the shared store, or nil if counts are in memory
	Upstream        upstream.Config     // with no URLs for the decision service
	UpstreamKey     *proxy.Key          // or nil
	TLS             TLS
	Guard           problem.Guard // of the admin API, the decision service and GRPC
	UpstreamTimeout time.Duration // for the start of a response
	MaxConnections  int           // on public, and on GRPC; 0 fits the limit on open files
	StopDelay       time.Duration
	StopTimeout     time.Duration
	Self            fleet.Self // in the dashboard's list of instances
	Log             *slog.Logger
	LogQueues       map[string]*floodlog.Queue // by their names in the metrics
	AccessLog       *floodlog.Queue            // or nil
	Telemetry       otlp.Exporter

	listeners listeners
	instance  string          // its id on the dashboard
	pools     *upstream.Pools // nil unless it is a proxy
	envoy     *envoy.Server   // nil without GRPC
	stopping  atomic.Bool
	// running counts handlers, since http.Server.Shutdown does not wait for those of upgraded connections.
	running atomic.Int64
}

// IsProxy reports whether the server forwards requests.
func (s *Server) IsProxy() bool { return len(s.Upstream.URLs) > 0 }

// Run serves until ctx ends or a listener fails. It then fails the readiness checks, serves for StopDelay more, closes
// public, and gives running requests StopTimeout to finish. The admin listener answers to the end. The enforcer stays
// open.
func (s *Server) Run(ctx context.Context, public, admin net.Listener) error {
	s.listeners = s.capListeners(public, admin)
	s.traceDecisions()
	if s.AccessLog != nil {
		requestlog.Observe(s.Enforcer, s.AccessLog)
	}
	handler, role, closeHandler := s.publicHandler()
	defer closeHandler()
	connectionErrors := floodlog.New(s.Log, "connection failed")
	defer connectionErrors.Flush()

	requests, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	handler = s.holdConnections(s.listeners.public, s.count(handler))
	if s.IsProxy() {
		handler = proxy.AnswerInGRPC(handler)
		go s.pools.Watch(requests, s.Enforcer.Policy)
	}
	front := s.withFastPath(newHTTPServer(requests, handler, connectionErrors))
	adminHandler := s.holdConnections(s.listeners.admin, s.adminHandler())
	back := newHTTPServer(context.WithoutCancel(ctx), adminHandler, connectionErrors)

	failed := make(chan error, 3)
	go func() { failed <- front.Serve(s.TLS.secure("public", s.listeners.public)) }()
	go func() { failed <- back.Serve(s.TLS.secure("admin", s.listeners.admin)) }()
	grpcAddress := s.serveGRPC(failed)
	s.Log.Info("serving", "listen", public.Addr().String(), "admin", admin.Addr().String(),
		grpcAddress, s.TLS.logAttr(), role, "store", s.readiness().Store, "max_connections", s.listeners.public.Limit(),
		s.describeSelf())

	var err error
	select {
	case <-ctx.Done():
		s.delayStop()
	case cause := <-failed:
		err = fmt.Errorf("a listener failed: %w", cause)
	}
	var stopping sync.WaitGroup
	stopping.Go(s.stopGRPC)
	s.stop(front, func() {
		cut()
		closeHandler()
	})
	stopping.Wait()
	stopAdmin(back)
	s.Log.Info("stopped")
	return err
}

// describeSelf has what the dashboard lists this instance by. A group with no name adds its members to the line.
func (s *Server) describeSelf() slog.Attr {
	if s.Enforcer == nil {
		return slog.String("version", s.Self.Version)
	}
	return slog.Group("", "version", s.Self.Version, "id", s.instance, "policy", s.Enforcer.Policy().Digest)
}

// publicHandler returns what callers meet, how the log describes it, and what ends it.
func (s *Server) publicHandler() (http.Handler, slog.Attr, func()) {
	if s.EnvoyFiles != nil {
		return s.traceCalls(s.envoyFilesHandler()), slog.String("mode", "envoy-config"), func() {}
	}
	if s.IsProxy() {
		s.pools = upstream.New(s.Upstream, s.Log)
		forward := proxy.New(proxy.Config{
			Pools: s.pools, Timeout: s.UpstreamTimeout, MaxConnections: s.listeners.public.Limit(), Key: s.UpstreamKey,
		}, s.Log)
		limited := middleware.Screened(s.Enforcer, forward.Screen, allowQuietCalls(forward))
		handler := docspage.Endpoint(s.Enforcer.Policy, limited)
		names := xslices.Map(s.Upstream.URLs, (*url.URL).String)
		return handler, slog.String("upstream", strings.Join(names, " ")), forward.Close
	}
	if slices.ContainsFunc(s.Enforcer.Policy().Routes, func(r *policy.Route) bool { return r.Upstreams != nil }) {
		s.Log.Warn("routes have upstreams, but without --upstream Weir serves decisions and forwards nothing")
	}
	if s.Enforcer.Policy().Capacity != nil {
		s.Log.Warn("the decision service does not apply capacity, since no request passes through it; " +
			"the proxy (--upstream) and package gate do")
	}
	if s.Enforcer.Policy().Endpoints != (policy.Endpoints{}) {
		s.Log.Warn("the decision service does not serve endpoints, so those paths go to your API; " +
			"the proxy (--upstream) does")
	}
	service := check.New(s.Enforcer, s.Guard, s.Log)
	service.HasLeft = hasLeft
	return s.traceCalls(skipAbandonedChecks(service)), slog.String("mode", "decisions"), service.Close
}

func newHTTPServer(requests context.Context, handler http.Handler, errs *floodlog.Logger) *http.Server {
	server := &http.Server{
		Handler:           limitBodyStalls(handler, stallTimeout),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext:       connlimit.WithConn,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          errs.AsErrorLog(),
	}
	allowHTTP2(server)
	return server
}

func (s *Server) count(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.running.Add(1)
		defer s.running.Add(-1)
		next.ServeHTTP(w, r)
	})
}

// delayStop fails the readiness checks, and gives load balancers time to notice.
func (s *Server) delayStop() {
	s.stopping.Store(true)
	if s.envoy != nil {
		s.envoy.FailHealthChecks()
	}
	if s.StopDelay > 0 {
		s.Log.Info("no longer ready; serving until the stop delay is over", "delay", s.StopDelay.String())
		time.Sleep(s.StopDelay)
	}
}

func (s *Server) stop(front httpServer, cut func()) {
	s.stopping.Store(true)
	s.Log.Info("stopping", "running", s.running.Load(), "timeout", s.StopTimeout.String())
	deadline := time.Now().Add(s.StopTimeout)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	_ = front.Shutdown(ctx) // what it leaves is counted and closed below
	if left := s.waitForHandlers(deadline); left > 0 {
		s.Log.Warn("cutting requests that outlasted the stop timeout", "running", left)
	}
	_ = front.Close() // Shutdown has closed the listener, which is all that can fail
	cut()
	s.waitForHandlers(time.Now().Add(releaseTimeout))
}

// stopAdmin lets a change that is under way be written and answered.
func stopAdmin(back *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	_ = back.Shutdown(ctx) // what it leaves is closed next
	_ = back.Close()
}

// waitForHandlers returns how many are still running when none is or the deadline has come.
func (s *Server) waitForHandlers(deadline time.Time) int64 {
	for s.running.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
	return s.running.Load()
}
