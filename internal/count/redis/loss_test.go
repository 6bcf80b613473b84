package redis

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

// trio is three instances that all know that 75 of a quota of 100 are spent.
type trio struct {
	t      *testing.T
	stores []*Store
	quota  count.Op
	served int
}

func newTrio(t *testing.T, url string) *trio {
	f := &trio{t: t, quota: count.Op{Rule: algo.Balance(100, 0), Key: "acme", Cost: 1}}
	f.quota.Space = count.NewSpace("quota", f.quota.Rule, "")
	for range 3 {
		s, err := Open(t.Context(), url, Config{Timeout: testenv.Patience, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = s.Close() })
		f.stores = append(f.stores, s)
	}
	f.await("they count each other", func(s *Store) bool { return s.instances() == 3 })
	f.send(0, 75)
	f.await("all know the count", func(s *Store) bool {
		known, _ := s.known.find(s.keyOf(&f.quota), algo.Quota)
		return known.Used == 75
	})
	return f
}

func (f *trio) await(what string, holds func(*Store) bool) {
	f.t.Helper()
	testenv.Eventually(f.t, what, func() bool {
		return !slices.ContainsFunc(f.stores, func(s *Store) bool { return !holds(s) })
	})
}

func (f *trio) apply(instance int, verb count.Verb) count.Result {
	f.t.Helper()
	out := make([]count.Result, 1)
	call := count.Call{Verb: verb, Now: count.OwnClock, Ops: []count.Op{f.quota}}
	if err := f.stores[instance].Apply(f.t.Context(), call, out); err != nil {
		f.t.Fatal(err)
	}
	return out[0]
}

func (f *trio) send(instance, requests int) {
	f.t.Helper()
	for range requests {
		if f.apply(instance, count.Take).Verdict == algo.Allowed {
			f.served++
		}
	}
}

// beatFirst has the first instance send a heartbeat to the quota's server, ahead of its time.
func (f *trio) beatFirst() {
	s := f.stores[0]
	server := s.home
	if s.conn.IsCluster() {
		server, _ = s.serverOf(slotOf(&f.quota))
	}
	s.tend(server, false)
}

// wantWithinBound checks what was served, and that all of it is counted.
func (f *trio) wantWithinBound() {
	f.t.Helper()
	f.await("the fleet has caught up", func(s *Store) bool {
		health := s.Health()
		return health.Available && !health.CatchingUp && health.Owed == 0
	})
	if used := f.apply(0, count.Peek).Used; f.served > 100+len(f.stores) || used != int64(f.served) {
		f.t.Errorf("%d were served of 100, and %d counted", f.served, used)
	}
}

func TestLossThatOneInstanceFindsFirstOverspendsNoQuota(t *testing.T) {
	t.Parallel()
	// Each returns a URL, and a function that loses the data and returns the servers that are then in use.
	losses := map[string]func(*testing.T) (string, func() []*redistest.Server){
		"flush": func(t *testing.T) (string, func() []*redistest.Server) {
			srv := redistest.Start(t)
			return srv.URL(), func() []*redistest.Server {
				srv.Do("FLUSHALL")
				return []*redistest.Server{srv}
			}
		},
		"flush of a Cluster": func(t *testing.T) (string, func() []*redistest.Server) {
			cluster := redistest.StartCluster(t, redistest.Options{})
			return cluster.URL(), func() []*redistest.Server {
				for _, node := range cluster.Nodes() {
					node.Do("FLUSHALL")
				}
				return cluster.Nodes()
			}
		},
		"restart": func(t *testing.T) (string, func() []*redistest.Server) {
			srv := redistest.Start(t)
			return srv.URL(), func() []*redistest.Server {
				srv.Restart()
				return []*redistest.Server{srv}
			}
		},
		"failover": func(t *testing.T) (string, func() []*redistest.Server) {
			primary := redistest.Start(t)
			empty := redistest.Start(t)
			address := redistest.NewProxy(t, primary.Addr())
			return address.URL(), func() []*redistest.Server {
				address.PointAt(empty.Addr())
				primary.Kill()
				return []*redistest.Server{empty}
			}
		},
	}
	for name, start := range losses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, lose := start(t)
			f := newTrio(t, url)
			servers := lose()
			f.beatFirst()
			f.send(0, 20)
			// From now on, no call of the others shows the loss.
			testenv.Eventually(t, "the count is put back", func() bool {
				return slices.ContainsFunc(servers, func(srv *redistest.Server) bool {
					found, _ := srv.Do("EXISTS", f.stores[0].keyOf(&f.quota)).AsBool()
					return found
				})
			})
			f.send(1, 20)
			f.send(2, 20)
			f.wantWithinBound()
		})
	}
}

func TestInstanceWhoseCallShowsALossKeepsToItsShare(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t)
	f := newTrio(t, srv.URL())
	returns := f.stores[1].home.returns.Load() // a heartbeat may find the loss first, and the outage be over
	srv.Do("FLUSHALL")
	if got := f.apply(1, count.Peek); !got.Degraded && f.stores[1].home.returns.Load() == returns {
		t.Errorf("got %+v from Redis, though another instance may be spending its share", got)
	}
	for instance := range f.stores {
		f.send(instance, 20)
	}
	f.wantWithinBound()
}
