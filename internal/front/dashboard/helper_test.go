package dashboard

import (
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/observe/fleet"
	"github.com/weir/weir/internal/web/problem"
)

const testPolicy = "limits: {api: {rate: 3/day}}"

// rig is a dashboard beside the admin API, as the admin listener has them.
type rig struct {
	t        *testing.T
	policy   string
	enforcer *enforce.Enforcer
	board    *Dashboard
	server   *httptest.Server
}

func newRig(t *testing.T, policy, token string) *rig {
	r := &rig{t: t, policy: filepath.Join(t.TempDir(), "weir.yaml")}
	r.must(os.WriteFile(r.policy, []byte(policy), 0o600))
	guard, err := problem.NewGuard(token)
	r.must(err)
	r.enforcer, err = enforce.Load(r.policy, enforce.Config{Logger: slog.New(slog.DiscardHandler)})
	r.must(err)
	t.Cleanup(func() { _ = r.enforcer.Close() })
	r.board = New(r.enforcer, nil, guard, fleet.Self{})
	r.server = httptest.NewServer(r.board)
	t.Cleanup(r.server.Close)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
