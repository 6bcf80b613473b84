// Package dashboard is the page on the admin listener, and the state of the instance that serves it.
// For the fleet, usage, overrides, tenants and refusals the page calls the admin API, so its handler serves that too.
package dashboard

import (
	"embed"
	"net/http"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/admin"
	"github.com/weir/weir/internal/observe/fleet"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/web/problem"
)

//go:embed page
var files embed.FS

// With Trusted Types, the browser itself refuses to turn any text into markup.
const contentPolicy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'"

// Dashboard is safe for concurrent use.
type Dashboard struct {
	Instance string // the id under which the fleet lists it

	enforcer *enforce.Enforcer
	record   *record.Record // nil if there is none
	mux      *http.ServeMux
	started  time.Time
}

// New returns the dashboard of e, and reports its decisions to the fleet as those of self.
// The page holds no figures and is open to all, so that it can ask for the token.
func New(e *enforce.Enforcer, rec *record.Record, guard problem.Guard, self fleet.Self) *Dashboard {
	d := &Dashboard{enforcer: e, record: rec, mux: http.NewServeMux(), started: time.Now()}
	d.mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "page/index.html")
	})
	d.mux.HandleFunc("GET /dashboard/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "page/"+r.PathValue("file"))
	})
	api := admin.New(e, rec, guard)
	api.Fleet.Start(self)
	d.Instance = api.Fleet.ID()
	d.mux.Handle("/v1/", api)
	d.mux.Handle("GET /dashboard/state", guard.Direct(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		problem.WriteJSON(w, d.state(time.Now()))
	})))
	return d
}

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	d.mux.ServeHTTP(w, r)
}
