package fleet

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/state/redisstate"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/internal/web/request"
)

const quotaPolicy = `plans: [free, pro]
limits:
  monthly: {quota: 10/month, plans: {pro: {quota: 100/month}}}
`

// rigs is a fleet on one clock.
type rigs struct {
	t       *testing.T
	url     string
	second  atomic.Int64
	running []*member
}

type member struct {
	*rig
	fleet  *rigs
	joined int
}

func (f *rigs) now() time.Time {
	return time.Date(2100, 1, 10, 0, 0, int(f.second.Load()), 0, time.UTC)
}

func (f *rigs) openStore() *redis.Store {
	store, err := redis.Open(f.t.Context(), f.url,
		redis.Config{Timeout: testenv.Patience, Prefix: "weir:", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = store.Close() })
	return store
}

func (f *rigs) start(name, policy string) *member {
	c := enforce.Config{Clock: f.now}
	if f.url != "" {
		c.Shared = f.openStore()
		c.State = redisstate.Beside(c.Shared)
	}
	m := &member{newRigWith(f.t, policy, c), f, int(f.second.Load())}
	m.monitor.self = Self{name, "v1"}
	m.report()
	f.running = append(f.running, m)
	return m
}

// pass moves the clock on, and then has each running instance report.
func (f *rigs) pass(seconds int64) {
	f.second.Add(seconds)
	for _, m := range f.running {
		m.report()
	}
}

func (m *member) uptime() int { return int(m.fleet.second.Load()) - m.joined }

func (m *member) report() { m.monitor.report(m.t.Context(), m.at(m.uptime())) }

func (m *member) view() *View { return m.monitor.viewAt(m.t.Context(), m.at(m.uptime()), MaxSeconds) }

func (m *member) send(n int, tenant, plan string) {
	m.sendAt(m.uptime(), n, "/", &request.Caller{Tenant: tenant, Plan: plan})
}

func names(v *View) string {
	var list []string
	for _, in := range v.Instances {
		if in.Silent {
			in.Name += "(silent)"
		}
		list = append(list, in.Name)
	}
	return strings.Join(list, " ")
}

func standings(v *View) string {
	var list []string
	for _, s := range v.Closest {
		list = append(list, fmt.Sprintf("%s %s %d/%d", strings.TrimPrefix(s.Subject, "tenant="), s.Name, s.Used, s.Limit))
	}
	return strings.Join(list, ", ")
}

func TestEveryInstanceShowsTheFleet(t *testing.T) {
	for name, start := range map[string]func(*testing.T) string{
		"the documented ACL": func(t *testing.T) string {
			server := redistest.Start(t)
			manual, err := os.ReadFile("../../../docs/operate/redis.md")
			if err != nil {
				t.Fatal(err)
			}
			for line := range strings.Lines(string(manual)) {
				if strings.HasPrefix(line, "ACL SETUSER") {
					equal(t, line, server.Do(strings.Fields(line)...).Error(), nil)
				}
			}
			return "redis://weir:password@" + server.Addr()
		},
		"Sentinel": func(t *testing.T) string { return redistest.StartSentinel(t, redistest.Options{}).URL() },
		"Cluster":  func(t *testing.T) string { return redistest.StartCluster(t, redistest.Options{}).URL() },
		"twemproxy": func(t *testing.T) string {
			servers := []*redistest.Server{redistest.Start(t), redistest.Start(t), redistest.Start(t)}
			return "redis://" + redistest.StartTwemproxy(t, servers, "hash: md5")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &rigs{t: t, url: start(t)}
			a := f.start("a", quotaPolicy)
			f.pass(7)
			b := f.start("b", quotaPolicy)
			c := f.start("c", quotaPolicy)
			a.send(12, "noisy", "free")
			b.send(3, "noisy", "free")
			f.pass(1)
			b.send(20, "acme", "pro")
			a.send(30, "acme", "pro")
			f.pass(lag + 1)
			for _, m := range []*member{a, b, c} {
				v := m.view()
				equal(t, "scope", v.Scope, ScopeFleet)
				equal(t, "instances", names(v), "a b c")
				equal(t, "b's traffic", v.Instances[1].LastMinute, counts{Allowed: 20, Refused: 3})
				equal(t, "the latest seconds", v.Traffic.Timeline[MaxSeconds-3:], []counts{{}, {10, 5, 0}, {50, 0, 0}})
				equal(t, "refused", v.Traffic.Refused, ranking{[]callerRow{{"tenant=noisy", false, "free", "monthly", 5}}, 0})
				equal(t, "closest", standings(v), "noisy monthly 10/10, acme monthly 50/100")
			}
		})
	}
}

func TestTotalsOutliveInstances(t *testing.T) {
	f := &rigs{t: t, url: redistest.Start(t).URL()}
	a := f.start("a", quotaPolicy)
	killed := f.start("killed", quotaPolicy)
	stopped := f.start("stopped", quotaPolicy)
	killed.send(4, "x", "free")
	f.pass(1)
	stopped.send(5, "y", "free") // in a second that is not over
	stopped.monitor.leave(stopped.at(1))
	f.running = f.running[:1]
	for _, step := range []struct {
		seconds int64
		want    string
	}{{4, "a killed"}, {2, "a killed(silent)"}, {53, "a killed(silent)"}, {1, "a"}} {
		f.pass(step.seconds)
		v := a.view()
		equal(t, "instances", names(v), step.want)
		equal(t, "total", v.Traffic.Total, counts{Allowed: 9})
	}
	v := f.start("new", quotaPolicy).view()
	equal(t, "a newcomer's total", v.Traffic.Total, counts{Allowed: 9})
	equal(t, "a newcomer's closest", standings(v), "y monthly 5/10, x monthly 4/10")
}

func TestAReportThatIsRepeatedCountsOnce(t *testing.T) {
	f := &rigs{t: t, url: redistest.Start(t).URL()}
	a := f.start("a", quotaPolicy)
	a.send(4, "x", "free")
	f.pass(1)
	a.monitor.reporter.next = 0 // as after a reply that was lost
	f.pass(lag + 1)
	equal(t, "total", a.view().Traffic.Total, counts{Allowed: 4})
}

func TestTotalsAgreeAfterRedisLosesItsData(t *testing.T) {
	server := redistest.Start(t)
	f := &rigs{t: t, url: server.URL()}
	busy := f.start("busy", quotaPolicy)
	idle := f.start("idle", quotaPolicy)
	stopped := f.start("stopped", quotaPolicy)
	stopped.send(7, "z", "pro") // in a second of its own
	f.pass(1)
	stopped.send(5, "z", "pro") // and in a shared one
	for range 2 * secondsPerScript {
		busy.send(1, "x", "pro")
		idle.send(2, "y", "pro")
		f.pass(1)
	}
	stopped.monitor.leave(stopped.at(stopped.uptime()))
	f.running = f.running[:2]
	f.pass(lag)
	equal(t, "before", busy.view().Traffic.Total, counts{Allowed: 42})

	busy.send(4, "x", "pro") // not yet reported, and must not shut out the earlier seconds
	busy.must(server.Do("FLUSHALL").Error())
	f.pass(1)
	f.pass(lag)
	f.start("new", quotaPolicy)
	for _, m := range f.running {
		equal(t, "the total at "+m.monitor.self.Name, m.view().Traffic.Total, counts{Allowed: 34})
	}
}

func TestASecondThatIsWrittenAfreshIsReadAgain(t *testing.T) {
	server := redistest.Start(t)
	f := &rigs{t: t, url: server.URL()}
	a := f.start("a", quotaPolicy)
	killed := f.start("killed", quotaPolicy)
	a.send(1, "x", "pro")
	killed.send(2, "x", "pro")
	f.running = nil
	f.pass(lag + 1)
	killed.report()
	equal(t, "before", a.view().Traffic.Total, counts{Allowed: 2})
	a.must(server.Do("FLUSHALL").Error())
	f.pass(1)
	a.report() // the second's first revision, once more
	equal(t, "after", a.view().Traffic.Total, counts{Allowed: 1})
}

func TestWhatMayBeSecretIsNotStored(t *testing.T) {
	f := &rigs{t: t, url: redistest.Start(t).URL()}
	a := f.start("a", quotaPolicy+"  keys: {per: [tenant, key], quota: 10/month, when: {plan: pro}}")
	a.sendAt(0, 11, "/", &request.Caller{Tenant: "acme", Key: strings.Repeat("s3cret", 5), Plan: "pro"})
	a.send(11, strings.Repeat("s3cret", 50), "free")
	f.pass(lag + 1)
	v := a.view()
	if shown := encode(v); len(v.Traffic.Refused.Callers) != 2 || strings.Contains(shown, "s3cret") {
		t.Errorf("the fleet has %+v and %+v", v.Traffic.Refused, v.Closest)
	}
}

func TestWhileRedisIsAway(t *testing.T) {
	server := redistest.Start(t)
	f := &rigs{t: t, url: server.URL()}
	a := f.start("a", quotaPolicy)
	b := f.start("b", quotaPolicy)
	a.send(1, "x", "pro")
	b.send(2, "x", "pro")
	f.pass(lag + 1)
	equal(t, "before", a.view().Traffic.Total, counts{Allowed: 3})

	server.Kill()
	for range 12 {
		b.send(1, "x", "pro")
		f.pass(1)
	}
	v := a.view()
	equal(t, "away", []any{v.Scope, names(v), v.Traffic.Total, standings(v)},
		[]any{ScopeCutOff, "a", counts{Allowed: 1}, ""})

	server.Restart()
	testenv.Eventually(t, "both report", func() bool {
		f.pass(0)
		return !a.monitor.reporter.failing.Load() && !b.monitor.reporter.failing.Load()
	})
	f.pass(lag)
	v = a.view()
	equal(t, "back", []any{v.Scope, names(v), v.Traffic.Total}, []any{ScopeFleet, "a b", counts{Allowed: 15}})
}

func TestQuietTenantStaysListedWhenRedisLosesItsData(t *testing.T) {
	server := redistest.Start(t)
	f := &rigs{t: t, url: server.URL()}
	a := f.start("a", quotaPolicy)
	a.send(10, "x", "free")
	f.pass(2)
	a.must(server.Do("FLUSHALL").Error())
	testenv.Eventually(t, "the counts are put back", func() bool {
		health := a.enforcer.Health()
		return health.Losses > 0 && health.Available && !health.CatchingUp
	})
	f.pass(2)
	equal(t, "closest", standings(a.view()), "x monthly 10/10")
}

func TestInstancesTellTheirPolicyButNotItsText(t *testing.T) {
	server := redistest.Start(t)
	f := &rigs{t: t, url: server.URL()}
	a := f.start("a", quotaPolicy)
	b := f.start("b", "limits: {api: {rate: 1/s}}")
	b.must(os.WriteFile(b.policy, []byte("limits: {api: {rate: hunter2}}"), 0o600))
	if b.enforcer.Reload() == nil {
		t.Fatal("a bad policy was loaded")
	}
	f.pass(1)
	want := policyStatus{b.enforcer.Policy().Digest, toSecond(b.enforcer.Reloads().Loaded), true}
	equal(t, "b's policy", a.view().Instances[1].Policy, want)
	stored, err := server.Do("HGET", "weir:"+keySpace+"instances", b.monitor.id).ToString()
	if err != nil || strings.Contains(stored, "hunter2") {
		t.Errorf("Redis has %s: %v", stored, err)
	}

	f.openStore()
	testenv.Eventually(t, "a store with no monitor is counted", func() bool { return a.view().Unlisted == 1 })
}

func TestClosestFollowsWhatHappensBetweenRequests(t *testing.T) {
	const policy = `plans: [free, pro]
limits:
  monthly: {quota: 10/month, plans: {pro: {quota: attr.included/month}}}
  everyone: {quota: 30/month, per: global}
  trial: {quota: 1/month, mode: shadow}
  api: {rate: 100/day, burst: 100}
`
	for name, url := range map[string]string{"memory": "", "Redis": redistest.Start(t).URL()} {
		t.Run(name, func(t *testing.T) {
			f := &rigs{t: t, url: url}
			a := f.start("a", policy)
			b := a
			if url != "" {
				b = f.start("b", policy)
			}
			a.send(9, "x", "free")
			a.send(8, "y", "free")
			attrs := []request.Attr{{Name: "included", Value: "20"}}
			a.sendAt(0, 7, "/", &request.Caller{Tenant: "z", Plan: "pro", Attrs: attrs})
			f.pass(2)
			equal(t, "at first", standings(b.view()),
				"x monthly 9/10, y monthly 8/10, z monthly 7/20, x api 9/100, y api 8/100, z api 7/100")

			override := state.Override{Limit: "monthly", Subject: "tenant=x", Reason: "launch"}
			override.Quota = "1000/month"
			_, failure := b.enforcer.SetOverride(t.Context(), override)
			equal(t, "override", failure, nil)
			query := enforce.Query{Subject: enforce.Subject{Tenant: "y"}, Plan: "free"}
			_, failure = a.enforcer.Reset(t.Context(), query, "", "")
			equal(t, "reset", failure, nil)
			f.pass(2)
			equal(t, "then", standings(b.view()), "z monthly 7/20, x api 9/100, z api 7/100, x monthly 9/1000")
			f.pass(31 * 24 * 3600)
			equal(t, "in the next period", standings(b.view()), "")
		})
	}
}

func TestAnotherPolicyTakesNobodyOffTheList(t *testing.T) {
	const both = "limits:\n  daily: {quota: 100/day}\n"
	for name, other := range map[string]string{
		"no such limit": both,
		"in shadow":     both + "  monthly: {quota: 10/month, mode: shadow}",
	} {
		t.Run(name, func(t *testing.T) {
			f := &rigs{t: t, url: redistest.Start(t).URL()}
			a := f.start("a", both+"  monthly: {quota: 10/month}")
			b := f.start("b", other)
			a.send(9, "x", "")
			f.pass(2)
			equal(t, "at b", standings(b.view()), "x daily 9/100")
			f.pass(2)
			equal(t, "at a", standings(a.view()), "x monthly 9/10, x daily 9/100")
		})
	}
}

func TestALimitThatIsGoneCrowdsNobodyOut(t *testing.T) {
	server := redistest.Start(t)
	f := &rigs{t: t, url: server.URL()}
	old := f.start("old", "limits: {gone: {quota: 1/month}}")
	a := f.start("a", quotaPolicy)
	for i := range checked[lasting] {
		old.send(1, fmt.Sprint("full", i), "")
		f.pass(1)
	}
	a.send(1, "x", "free")
	f.pass(2)
	equal(t, "in the rollout", standings(a.view()), "x monthly 1/10")

	old.monitor.leave(old.at(old.uptime()))
	f.running = f.running[1:]
	f.pass(2)
	a.view()
	f.pass(2)
	stored, err := server.Do("GET", "weir:"+keySpace+"watchlist").ToString()
	a.must(err)
	equal(t, "watched after it", len(decodeWatchlist(stored)), 1)
}

func TestAFloodStaysBoundedAndHidesNobody(t *testing.T) {
	server := redistest.Start(t)
	f := &rigs{t: t, url: server.URL()}
	const policy = "plans: [free, pro]\nlimits: {monthly: {quota: 0/month, plans: {pro: {quota: 10/month}}}}"
	for i := range 12 {
		m := f.start(fmt.Sprint(i), policy)
		for j := range 30 {
			m.send(1, fmt.Sprint("refused", i, "-", j), "free")
			m.send(1, fmt.Sprint("light", i, "-", j), "pro")
		}
	}
	last := f.running[11]
	last.send(50, "noisy", "free")
	last.send(9, "heavy", "pro")
	f.pass(lag + 1)
	v := f.running[0].view()
	equal(t, "total", v.Traffic.Total, counts{Allowed: 369, Refused: 410})
	equal(t, "the most refused", v.Traffic.Refused.Callers[0], callerRow{"tenant=noisy", false, "free", "monthly", 50})
	equal(t, "the closest", []any{v.Closest[0].Subject, len(v.Closest)}, []any{"tenant=heavy", shown[lasting]})
	if v.Traffic.Refused.Slack == 0 {
		t.Error("callers were left out, and there is no slack")
	}
	fields, err := server.Do("HLEN", "weir:"+keySpace+secondName(f.now().Unix()-lag-1)).AsInt64()
	last.must(err)
	if fields < keptCallers || fields > keptCallers+12+5 {
		t.Errorf("the second has %d fields", fields)
	}
	stored, err := server.Do("GET", "weir:"+keySpace+"watchlist").ToString()
	last.must(err)
	equal(t, "watched", len(decodeWatchlist(stored)), watched[lasting])
}

func TestVersion1IsReadAndNonsenseIsPassedOver(t *testing.T) {
	server := redistest.Start(t)
	f := &rigs{t: t, url: server.URL()}
	a := f.start("a", quotaPolicy)
	a.send(3, "x", "free") // and never reports it
	text, err := os.ReadFile("testdata/redis-v1.json")
	a.must(err)
	var commands [][]string
	a.must(json.Unmarshal(text, &commands))
	commands = append(commands,
		[]string{"HSET", "weir:" + keySpace + "instances", "p", "", "q", "1 [", "r", fmt.Sprint(f.now().UnixMilli(), " 7")},
		[]string{"HSET", "weir:" + keySpace + "revisions", "1", "x", "2", "99999999999999999999 1"},
		[]string{
			"HSET", "weir:" + keySpace + secondName(f.now().Unix()-10), "{", "1",
			`{"of":"plan","outcome":"allowed"}`, "-5", `{"of":"plan","outcome":"refused"}`, "9223372036854775807",
		})
	for _, command := range commands {
		a.must(server.Do(command...).Error())
	}
	v := a.view()
	equal(t, "instances", names(v), "a b")
	equal(t, "b's store", v.Instances[1].Store, storeStatus{"available", 0.25, 2, "available"})
	equal(t, "total", v.Traffic.Total, counts{7, 2, 0})
	equal(t, "refused", v.Traffic.Refused, ranking{[]callerRow{{"tenant=x", false, "free", "monthly", 2}}, 1})
	equal(t, "closest", standings(v), "x monthly 3/10")
}
