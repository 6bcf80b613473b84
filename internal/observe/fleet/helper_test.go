package fleet

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

const testPolicy = `name: <i>Shop</i>
plans: {free: {weight: 1}, pro: {weight: 4}}
routes:
  health: {match: GET /healthz, exempt: true}
limits:
  api: {rate: 3/day, burst: 3, plans: {pro: {rate: 100/day, burst: 100}}}
  monthly: {quota: 1000/month}
  strict: {rate: 2/day, mode: shadow}
`

// rig is an instance whose monitor reports only when it is told to.
type rig struct {
	t        *testing.T
	policy   string
	enforcer *enforce.Enforcer
	monitor  *Monitor
	second   atomic.Int64 // of the history, in which requests are said to begin
	starting atomic.Bool  // the record has not been read
}

func newRig(t *testing.T, policy string) *rig { return newRigWith(t, policy, enforce.Config{}) }

func newRigWith(t *testing.T, policy string, c enforce.Config) *rig {
	r := &rig{t: t, policy: filepath.Join(t.TempDir(), "weir.yaml")}
	r.must(os.WriteFile(r.policy, []byte(policy), 0o600))
	c.Logger = slog.New(slog.DiscardHandler)
	var err error
	r.enforcer, err = enforce.Load(r.policy, c)
	r.must(err)
	t.Cleanup(func() { _ = r.enforcer.Close() })
	date := func(_ context.Context, a *enforce.Admission) {
		a.Began = r.at(int(r.second.Load()))
		a.Took = 0
	}
	r.enforcer.Observe(enforce.Observer{
		Decided: date, Failed: func(ctx context.Context, a *enforce.Admission, _ *problem.Error) { date(ctx, a) },
	})
	r.monitor = Observe(r.enforcer, func() bool { return !r.starting.Load() })
	return r
}

// at is the start of a second of the history.
func (r *rig) at(second int) time.Time {
	return r.monitor.started.Add(time.Duration(second) * time.Second)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) admit(path string, who *request.Caller) *enforce.Admission {
	sent := httptest.NewRequest(http.MethodGet, path, nil)
	sent.Header.Set("X-Secret", "hunter2")
	req, _ := request.FromHTTP(sent)
	req.Caller = who
	a := new(enforce.Admission)
	if err := r.enforcer.Admit(r.t.Context(), &req, a); err != nil {
		r.t.Fatal(err)
	}
	return a
}

// sendAt has n requests decided in a given second of the history.
func (r *rig) sendAt(second, n int, path string, who *request.Caller) {
	r.second.Store(int64(second))
	for range n {
		r.admit(path, who)
	}
}
