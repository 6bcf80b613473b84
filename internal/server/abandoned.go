package server

import (
	"net/http"

	"github.com/weir/weir/internal/server/connlimit"
	"github.com/weir/weir/internal/web/problem"
)

// skipAbandonedChecks decides no check whose client has stopped waiting, as all do while Weir is paused or overloaded.
// Nobody would get the receipt, so its slots would be held, and a login would count as failed.
func skipAbandonedChecks(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/check" && hasLeft(r) {
			problem.Unavailable("The request was not decided, since the connection was closed.").Write(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// hasLeft reports whether r's client has closed the connection, which r's context may not show yet.
func hasLeft(r *http.Request) bool {
	conn := connlimit.ConnFrom(r.Context())
	return conn != nil && conn.HungUp()
}
