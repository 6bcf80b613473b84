package tune

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/internal/tool/accesslog"
	"github.com/weir/weir/internal/tool/lint"
	"github.com/weir/weir/internal/tool/replay"
)

var start = time.Date(2026, 5, 17, 12, 0, 0, 0, time.UTC)

type traffic []accesslog.Entry

// send adds n requests like e, evenly spread over a span.
func (tr *traffic) send(e accesslog.Entry, n int, span time.Duration) {
	for i := range n {
		e.Time, e.Method = start.Add(span*time.Duration(i)/time.Duration(n)), "GET"
		*tr = append(*tr, e)
	}
}

// crowd adds callers of a plan, who each send so many requests in a minute.
func (tr *traffic) crowd(plan, path string, callers, perMinute int) {
	for i := range callers {
		tr.send(accesslog.Entry{Tenant: fmt.Sprint(plan, path, i), Plan: plan, Path: path}, perMinute, time.Minute)
	}
}

// propose also checks what holds for every proposal.
func propose(t *testing.T, tr traffic, options Options) (*Proposal, *policy.Policy) {
	t.Helper()
	slices.SortStableFunc(tr, func(a, b accesslog.Entry) int { return a.Time.Compare(b.Time) })
	proposal, err := Propose(func(_ string, each func(*accesslog.Entry) error) error {
		for i := range tr {
			if err := each(&tr[i]); err != nil {
				return err
			}
		}
		return nil
	}, options)
	if err != nil {
		t.Fatal(err)
	}
	p, err := policy.Parse(options.Path, []byte(proposal.Policy))
	if err != nil {
		t.Fatalf("%v\n%s", err, proposal.Policy)
	}
	if findings := lint.Check(p, start); len(findings) > 0 {
		t.Errorf("%+v\n%s", findings, proposal.Policy)
	}
	for i, limit := range p.Limits {
		for _, row := range proposal.Limits[i].Plans {
			r := limit.TierFor(row.Plan).Rule
			if !limit.Shadow || r.Amount != row.PerMinute || r.Size != row.Burst ||
				r.Amount < row.P99 || r.Size*12 < r.Amount || r.Size*6 > r.Amount {
				t.Errorf("%s has %s for %+v", limit.Name, policy.DescribeRule(r), row)
			}
		}
	}
	return proposal, p
}

func wantRate(t *testing.T, p *policy.Policy, name, plan string, perMinute int64) {
	t.Helper()
	limit, err := p.Limit(name)
	if err != nil {
		t.Fatal(err)
	}
	if got := limit.TierFor(plan).Rule.Amount; got != perMinute {
		t.Errorf("%s gives %s %d/min, want %d", name, plan, got, perMinute)
	}
}

func TestSizesByPlanAndRouteAndSetsOutliersApart(t *testing.T) {
	var tr traffic
	tr.crowd("free", "/api/v1/items/7", 20, 50)
	tr.crowd("free", "/api/v1/search?q=a", 10, 20)
	tr.crowd("Pro", "/api/v1/search", 5, 200)
	tr.send(accesslog.Entry{Tenant: "noisy", Plan: "free", Path: "/api/v1/items"}, 900, time.Minute)
	proposal, p := propose(t, tr, Options{})
	wantRate(t, p, "api", "free", 60)
	wantRate(t, p, "api", "pro", 240)
	wantRate(t, p, "search", "free", 25)
	wantRate(t, p, "items", "pro", 60)
	want := []Outlier{{"tenant=noisy", "free", "api", 900, 50}, {"tenant=noisy", "free", "items", 900, 50}}
	if !slices.Equal(proposal.Outliers, want) {
		t.Errorf("the outliers are %+v", proposal.Outliers)
	}
	// A full bucket of 10, and one more for each second that passes.
	if r := proposal.Replay; r.Refused != 900-10-59 || r.CallersRefused != 1 || r.MostAffected[0].Name != "tenant=noisy" {
		t.Errorf("refused %d of %+v", r.Refused, r.MostAffected)
	}
	if notes := strings.Join(proposal.Notes, " "); !strings.Contains(notes, "identify.sources") ||
		!strings.Contains(notes, "covers only") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestALongTailIsLeftToThePercentile(t *testing.T) {
	var tr traffic
	tr.crowd("", "/", 190, 2)
	for i := range 10 {
		tr.send(accesslog.Entry{User: fmt.Sprint(i), Path: "/"}, 30+10*i, time.Minute)
	}
	proposal, p := propose(t, tr, Options{})
	wantRate(t, p, "api", "", 120) // the third busiest of 200 sent 100
	if len(proposal.Outliers) > 0 || len(p.Routes) > 0 {
		t.Errorf("%+v\n%s", proposal.Outliers, proposal.Policy)
	}
}

func TestPageLoadsAreNotRefused(t *testing.T) {
	var tr traffic
	for i := range 20 {
		tr.send(accesslog.Entry{Addr: fmt.Sprint("192.0.2.", i), Path: "/"}, 15, time.Second)
	}
	if proposal, _ := propose(t, tr, Options{}); proposal.Replay.Refused > 0 || !proposal.Limits[0].Plans[0].Spiky {
		t.Errorf("%+v refuses %d", proposal.Limits, proposal.Replay.Refused)
	}
}

func TestChanceSpikesLeaveTheRateNearP99(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var tr traffic
	for i := range 20 * 600 {
		at := start.Add(time.Duration(random.Int64N(int64(10 * time.Minute))))
		tr = append(tr, accesslog.Entry{Time: at, User: fmt.Sprint(i % 20), Path: "/"})
	}
	proposal, _ := propose(t, tr, Options{})
	if row := proposal.Limits[0].Plans[0]; row.Callers != 20 || row.Spiky || 2*row.PerMinute > 3*row.P99 {
		t.Errorf("%+v", row)
	}
}

func TestTrialAgreesWithTheEngine(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var tr traffic
	tried := trial{candidates: newCandidates(13)}
	for at := start; len(tr) < 500; at = at.Add(time.Duration(random.IntN(2)*random.IntN(5000)) * time.Millisecond) {
		tr = append(tr, accesslog.Entry{Time: at, Addr: "192.0.2.1", Path: "/"})
		tried.add(at)
	}
	for i, size := range tried.candidates {
		p, err := policy.Parse("", fmt.Appendf(nil, "limits: {a: {rate: %d/min, burst: %d}}", size.PerMinute, size.Burst))
		if err != nil {
			t.Fatal(err)
		}
		engine, err := replay.New(p, replay.Options{})
		for j := 0; err == nil && j < len(tr); j++ {
			err = engine.Add(&tr[j])
		}
		if err != nil {
			t.Fatal(err)
		}
		if want := engine.Report().Refused; int64(tried.refused[i]) != want {
			t.Errorf("%+v refuses %d, and in the engine %d", size, tried.refused[i], want)
		}
	}
}

func TestNoPlanGetsLessThanALowerOne(t *testing.T) {
	var tr traffic
	tr.crowd("free", "/", 3, 100)
	tr.crowd("pro", "/", 30, 20)
	_, p := propose(t, tr, Options{})
	wantRate(t, p, "api", "pro", 120)
}

func TestAPolicyGivesRoutesPlansAndKeys(t *testing.T) {
	base, err := policy.Load(filepath.Join(testenv.Root(t), "examples", "saas", "weir.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	var tr traffic
	tr.crowd("pro", "/v1/books/search", 3, 100)
	tr.crowd("pro", "/healthz", 3, 300)
	_, p := propose(t, tr, Options{Base: base, Path: filepath.Join(t.TempDir(), "tuned.yaml")})
	wantRate(t, p, "api_tuned", "pro", 120)
	wantRate(t, p, "search_tuned", "enterprise", 120)
	if _, err := os.Stat(p.Identify.Sources[0].APIKey.File); err != nil || len(p.Limits) != 2 ||
		len(p.Routes) != len(base.Routes) || len(p.Identify.Sources) != len(base.Identify.Sources) {
		t.Errorf("%v, %+v", err, p)
	}
}

func TestAnyLogGivesACleanPolicy(t *testing.T) {
	plans := []string{
		"", "free", "enterprise", "gold", "anonymous", "null", "a: {b}", `"#\`, "<<", "é\u2028", "x\ny", " pad ",
	}
	paths := []string{
		"", "*", "/", "/login", "/api", "/capacity/1", "/v1/a", "/v2/a", "/{x}/", "/a.png", "/x/../y", "/%zz", "/null", "//",
	}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tr traffic
		for i := range 1 + random.IntN(12) {
			e := accesslog.Entry{User: fmt.Sprint(i), Plan: plans[random.IntN(len(plans))], Path: paths[random.IntN(len(paths))]}
			tr.send(e, 1+random.IntN(100), time.Duration(1+random.IntN(90))*time.Second)
		}
		propose(t, tr, Options{})
	}
}

func TestMeterAgreesWithCounting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var m meter
	var seen []int64
	most := 0
	for now := int64(1000); len(seen) < 500; now += int64(random.IntN(9) / 8 * random.IntN(9)) {
		m.add(now)
		seen = append(seen, now)
		first, _ := slices.BinarySearch(seen, now-steps+1)
		if most = max(most, len(seen)-first); int(m.minute) != most {
			t.Fatalf("after %v the busiest minute is %d, want %d", seen, m.minute, most)
		}
	}
}

func TestFrequenciesKeepsCommonNamesThroughAFlood(t *testing.T) {
	c := frequencies{}
	for i := range 3 * maxCounted {
		if c.add(fmt.Sprint(i)); i > maxCounted && i%20 == 0 {
			c.add("common")
		}
	}
	if got := c.commonest(1, func(string, int64) bool { return true }); len(c) > maxCounted || got[0] != "common" {
		t.Errorf("got %q of %d", got, len(c))
	}
}

func TestExemptNetworksAreKeptAndNotMeasured(t *testing.T) {
	path := filepath.Join(t.TempDir(), "weir.yaml")
	const text = "exempt_networks: 203.0.113.0/24\nlimits: {api: {rate: 9/s}}"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	base, err := policy.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	var tr traffic
	tr.send(accesslog.Entry{Addr: "192.0.2.1", Path: "/"}, 100, time.Minute)
	tr.send(accesslog.Entry{Addr: "203.0.113.1", Path: "/"}, 200, time.Minute)
	_, p := propose(t, tr, Options{Base: base, Path: filepath.Join(t.TempDir(), "tuned.yaml")})
	wantRate(t, p, "api_tuned", policy.Anonymous, 120)
	if len(p.Exempt) != 1 {
		t.Errorf("the exempt networks are %v", p.Exempt)
	}
}

func TestReferencesToVariablesAreKept(t *testing.T) {
	for name, value := range map[string]string{
		"TOKEN": "Hunter2x", "NET": "198.51.100.0/24", "WEIGHT": "77", "PREFIX": "/hunter", "ON": "true",
	} {
		t.Setenv(name, value)
	}
	base, err := policy.Parse("weir.yaml", []byte(`
identify: {sources: [{lookup: {url: "http://auth.example/${TOKEN}", headers: {X-Token: "${TOKEN}"}}}]}
exempt_networks: ["${NET}", 10.0.0.0/8]
plans: {pro: {weight: "${WEIGHT}"}}
routes: {a: "${PREFIX}/a", b: {match: ["${PREFIX}/b"], exempt: "${ON}"}}
endpoints: {usage: "${PREFIX}/usage"}
overrides: {how: "Quote $${ID}."}
limits: {api: {rate: 1/s}}`))
	if err != nil {
		t.Fatal(err)
	}
	var tr traffic
	tr.crowd("pro", "/", 20, 10)
	proposal, p := propose(t, tr, Options{Base: base})
	for _, value := range []string{"unter", "198.51", "weight: 77", "exempt: true"} {
		if strings.Contains(proposal.Policy, value) {
			t.Errorf("%q is in\n%s", value, proposal.Policy)
		}
	}
	if p.Identify.Sources[0].Lookup.Headers[0].Text != "Hunter2x" || p.Weight("pro") != 77 || len(p.Exempt) != 2 ||
		!p.Routes[1].Exempt || p.Endpoints.Usage != "/hunter/usage" || p.Contract.OverrideHow != "Quote ${ID}." {
		t.Errorf("the proposal means something else:\n%s", proposal.Policy)
	}
}
