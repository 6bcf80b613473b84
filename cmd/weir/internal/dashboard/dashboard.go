// Package dashboard is a skeleton.
package dashboard

import (
	"net/http"

	"github.com/weir/weir/cmd/weir/internal/access"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/redisstore"
)

type Dashboard struct{}

func New(*enforce.Enforcer, *redisstore.Store, access.Guard) *Dashboard { return &Dashboard{} }
func (*Dashboard) Observe(*enforce.Admission)                           {}
func (*Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request)     { http.NotFound(w, r) }
