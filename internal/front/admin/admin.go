// Package admin is the API through which operators override limits, and read and reset counts.
// The commands override, usage and reset call it, and so does the dashboard.
package admin

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/openapi"
	"github.com/weir/weir/internal/observe/fleet"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/web/problem"
)

// VersionHeader is on every answer, so that a client can tell this API from one that Weir is a proxy for.
const VersionHeader = "Weir-Admin-Version"

type api struct {
	enforcer *enforce.Enforcer
	record   *record.Record // nil beside a store with no database
	logger   *slog.Logger
	fleet    *fleet.Monitor
}

// UnknownPath is the detail of the answer to a path that the API lacks. The earlier release says the same.
const UnknownPath = "This is Weir's admin API, which /v1/openapi.yaml describes."

// Handler serves every path under /v1/ on the admin listener.
type Handler struct {
	service *problem.API
	Fleet   *fleet.Monitor // behind /v1/fleet; the other instances hear from it once it is started
}

// New returns the admin API of e, and starts to observe its decisions.
func New(e *enforce.Enforcer, r *record.Record, guard problem.Guard) Handler {
	a := &api{e, r, e.Logger(), fleet.Observe(e, r.Ready)}
	return Handler{a.newService(guard), a.fleet}
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(VersionHeader, "1")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	h.service.ServeHTTP(w, r)
}

func (a *api) newService(guard problem.Guard) *problem.API {
	service := &problem.API{
		OpenAPI:  openapi.Document,
		NotFound: UnknownPath,
	}
	service.Paths = map[string]http.Handler{
		"/v1/overrides": guard.Direct(problem.Methods{
			http.MethodGet: endpoint(a.listOverrides, "limit", "subject"),
			http.MethodPost: endpoint(a.setOverride, "limit", "subject", "rate", "burst", "max_wait", "quota",
				"concurrency", "overage", "unlimited", "reason", "by", "starts", "expires", "lasts", "force"),
			http.MethodDelete: endpoint(a.removeOverride, "id", "limit", "subject", "reason", "by"),
		}),
		"/v1/audit":  guard.Direct(problem.Methods{http.MethodGet: endpoint(a.audit, "limit", "subject", "count")}),
		"/v1/usage":  guard.Direct(problem.Methods{http.MethodGet: endpoint(a.usage, "subject", "plan", "limit")}),
		"/v1/forget": guard.Direct(problem.Methods{http.MethodPost: endpoint(a.forget, "subject", "reason", "by")}),
		"/v1/boosts": guard.Direct(problem.Methods{
			http.MethodGet:  endpoint(a.listBoosts, "subject", "plan", "limit"),
			http.MethodPost: endpoint(a.startBoost, "subject", "plan", "limit", "reason", "by", "force"),
		}),
		"/v1/refusals": guard.Direct(a.recorded(problem.Methods{
			http.MethodGet: endpoint(a.findRefusals, "subject", "request_id", "from", "to", "count", "cursor"),
		})),
		"/v1/credits": guard.Direct(a.credits()),
		"/v1/usage/report": guard.Direct(a.recorded(problem.Methods{
			http.MethodGet: endpoint(a.report, "subject", "limit", "from", "to", "by", "count", "cursor"),
		})),
		"/v1/charges": guard.Direct(a.recorded(problem.Methods{
			http.MethodPost: endpoint(a.charge, "id", "limit", "subject", "amount", "at", "plan", "by", "force"),
		})),
		"/v1/fleet":   guard.Direct(problem.Methods{http.MethodGet: endpoint(a.showFleet, "seconds")}),
		"/v1/regions": guard.Direct(problem.Methods{http.MethodGet: endpoint(a.listRegions)}),
		"/v1/regions/drain": guard.Direct(problem.Methods{
			http.MethodPost: endpoint(a.drainRegion, "region", "reason", "by"),
		}),
		"/v1/regions/restore": guard.Direct(problem.Methods{
			http.MethodPost: endpoint(a.restoreRegion, "region", "reason", "by"),
		}),
		"/v1/reset": guard.Direct(problem.Methods{
			http.MethodPost: endpoint(a.reset, "subject", "plan", "limit", "reason", "by", "force"),
		}),
		"/v1/webhooks": guard.Direct(a.recorded(problem.Methods{
			http.MethodGet: endpoint(a.listDeliveries, "id", "type", "subject", "state", "count", "cursor"),
		})),
		"/v1/webhooks/resend": guard.Direct(a.recorded(problem.Methods{
			http.MethodPost: endpoint(a.resendEvent, "id", "url", "reason", "by"),
		})),
		"/v1/unblock": guard.Direct(problem.Methods{
			http.MethodPost: endpoint(a.unblock, "subject", "plan", "limit", "reason", "by"),
		}),
	}
	for path, methods := range a.tenantPaths() {
		service.Paths[path] = guard.Direct(a.recorded(methods))
	}
	return service
}

// endpoint gives an operation the named fields and the path's {tenant} or {id}.
// It sends what that returns as JSON, or no content for nil.
func endpoint[T any](operate func(context.Context, input) (*T, *problem.Error), names ...string) problem.Endpoint {
	return func(w http.ResponseWriter, r *http.Request) *problem.Error {
		in, err := readInput(w, r, names)
		if err != nil {
			return err
		}
		for _, wildcard := range []string{"tenant", "id"} {
			if value := r.PathValue(wildcard); value != "" {
				in[wildcard] = value
			}
		}
		in.sign(r)
		answer, err := operate(r.Context(), in)
		switch {
		case err != nil:
			return err
		case answer == nil:
			w.WriteHeader(http.StatusNoContent)
		default:
			problem.WriteJSON(w, answer)
		}
		return nil
	}
}
