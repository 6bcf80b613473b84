// Package check is the decision service: the front for programs and gateways that ask about a request.
//
// /v1/check decides a request that a program describes in JSON, and returns a receipt, with which
// /v1/settle later releases its slots and corrects its costs. /v1/auth decides one that a gateway
// describes in headers. It sees neither the body nor the end.
package check

import (
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/front/openapi"
	"github.com/weir/weir/internal/web/problem"
)

// Service is the decision service. It is safe for concurrent use.
type Service struct {
	problem.API
	// HasLeft reports whether a call's client has gone though its context is live. Set it, if at all, before any call.
	HasLeft func(*http.Request) bool

	enforcer  *enforce.Enforcer
	receipts  *receipts
	unsettled *floodlog.Logger
	unread    sync.Map // the names of the limits that warnOfUnreadCosts has logged
}

// New returns the service. Now and at each reload, it logs the limits that forward auth cannot enforce.
func New(enforcer *enforce.Enforcer, guard problem.Guard, logger *slog.Logger) *Service {
	s := &Service{
		HasLeft:   func(*http.Request) bool { return false },
		enforcer:  enforcer,
		receipts:  newReceipts(enforcer),
		unsettled: floodlog.New(logger, "a receipt was not settled"),
	}
	guard = guard.For(problem.ScopeCheck)
	s.API = problem.API{
		Paths: map[string]http.Handler{
			"/v1/check":      guard.Direct(problem.Methods{http.MethodPost: s.check}),
			"/v1/settle":     guard.Direct(problem.Methods{http.MethodPost: s.settle}),
			"/v1/auth":       guard.Relayed(problem.Endpoint(s.auth)),
			"/v1/auth/nginx": guard.Relayed(forNginx(problem.Endpoint(s.auth))),
		},
		OpenAPI: openapi.Document,
		NotFound: "This is Weir's decision service, which /v1/openapi.yaml describes. " +
			"To proxy an API, start Weir with --upstream.",
	}
	enforcer.WatchBlindSpots(func(names []string) {
		if len(names) == 0 {
			logger.Info("forward auth can now enforce every limit")
			return
		}
		logger.Warn("forward auth sees neither the body nor the response, and answers 500 where these limits apply; "+
			"/v1/check and the proxy enforce them", "limits", strings.Join(names, ","))
	})
	return s
}

// Close makes a last attempt at the settlements that wait for Redis, and logs what is still to be logged.
func (s *Service) Close() {
	s.receipts.backlog.close()
	s.unsettled.Flush()
}
