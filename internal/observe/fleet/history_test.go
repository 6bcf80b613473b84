package fleet

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/request"
)

func TestFrequentStaysWithinItsBounds(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		draw := rand.NewZipf(random, 1.05+random.Float64(), 1, 10<<(seed%12))
		merged := figures{}
		exact := map[limited]int64{}
		var total int64
		for range 3 {
			var f frequent
			for range random.IntN(3000) {
				c := limited{subject: enforce.Subject{IP: strconv.FormatUint(draw.Uint64(), 10)}}
				exact[c]++
				total++
				if f.add(c); len(f.counts) > maxCallers {
					t.Fatalf("seed %d: it keeps %d callers", seed, len(f.counts))
				}
			}
			merged.addCallers(refused, &f)
		}
		slack := merged.ranking(refused).Slack
		if slack > total/(maxCallers+1) || len(exact) <= maxCallers && slack > 0 {
			t.Errorf("seed %d: a slack of %d in %d, from %d callers", seed, slack, total, len(exact))
		}
		for c, n := range exact {
			got := merged[figure{Kind: ofCaller, Outcome: refused, Subject: c.name()}]
			if got > n || got < n-slack {
				t.Errorf("seed %d: %v came %d times, and has %d with a slack of %d", seed, c.subject, n, got, slack)
			}
		}
	}
}

func (r *rig) trafficAt(second, seconds int) traffic {
	return r.monitor.viewAt(r.t.Context(), r.at(second), seconds).Traffic
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestTraffic(t *testing.T) {
	r := newRig(t, testPolicy)
	r.sendAt(1, 8, "/", &request.Caller{Tenant: "a,b", Plan: "free"})
	r.sendAt(1, 9, "/healthz", nil)
	r.sendAt(3, 5, "/", &request.Caller{Tenant: "acme", Plan: "pro"})
	r.sendAt(3, 4, "/", &request.Caller{Tenant: "odd", Plan: "undeclared"})
	r.sendAt(4, 1, "/", nil) // this second is not over

	equal(t, "traffic", r.trafficAt(4, 5), traffic{
		Total:    counts{11, 6, 5},
		Timeline: []counts{{}, {}, {3, 5, 1}, {}, {8, 1, 4}},
		Plans:    []planRow{{"(other)", counts{3, 1, 1}}, {"free", counts{3, 5, 1}}, {"pro", counts{5, 0, 3}}},
		Shadows:  []shadowRow{{"strict", false, counts{11, 0, 5}}},
		Refused: ranking{Callers: []callerRow{
			{"tenant=a%2Cb", false, "free", "api", 5}, {"tenant=odd", false, "(other)", "api", 1},
		}},
		Warned: ranking{Callers: []callerRow{
			{"tenant=acme", false, "pro", "strict", 3},
			{"tenant=a%2Cb", false, "free", "strict", 1},
			{"tenant=odd", false, "(other)", "strict", 1},
		}},
	})
	equal(t, "as the first second is about to leave", r.trafficAt(301, 300).Total, counts{12, 6, 5})
	equal(t, "once it has left", r.trafficAt(302, 300).Total, counts{9, 1, 4})
	equal(t, "a lap later", r.trafficAt(606, 300).Total, counts{})
	r.sendAt(603, 1, "/", nil) // in the place of the first
	equal(t, "in a place that is used again", r.trafficAt(606, 300).Total, counts{Allowed: 1})
}

func TestWhoIsNamed(t *testing.T) {
	alice := &request.Caller{Tenant: "acme", User: "alice", Key: "k1"}
	for _, c := range []struct {
		limits string
		who    *request.Caller
		want   string
	}{
		{"a: {rate: 1/h}", alice, "tenant=acme a"},
		{"a: {rate: 1/h, per: global}", alice, "tenant=acme a"},
		{"a: {rate: 1/h, per: ip}", alice, "ip=192.0.2.1 a"},
		{"a: {rate: 1/h, per: key}", alice, "key=k1 a"},
		{"a: {rate: 1/h, per: [tenant, user]}", alice, "tenant=acme,user=alice a"},
		{"a: {rate: 1/h, per: [tenant, user]}", nil, "ip=192.0.2.1 a"},
		{"a: {rate: 1/h, per: header.X-Secret}", alice, "tenant=acme,header.X-Secret=#9S-9MrKzuG_4jvbEkGKChQ a"},
		{"a: {rate: 1/h, per: [tenant, ip, method]}", alice, "tenant=acme,ip=192.0.2.1,method=GET a"},
		{"a: {rate: 1/min}, b: {rate: 1/day, secondary: true}, c: {rate: 1/h}", alice, "tenant=acme b"},
		{"a: {rate: 1/h}", &request.Caller{User: strings.Repeat("€", 300)}, "user=" + strings.Repeat("€", 42) + "… a"},
	} {
		r := newRig(t, "limits: {"+c.limits+"}")
		r.sendAt(0, 2, "/", c.who)
		rows := r.trafficAt(1, 1).Refused.Callers
		clipped := strings.Contains(c.want, "…")
		if len(rows) != 1 || rows[0].Subject+" "+rows[0].Limit != c.want || rows[0].Clipped != clipped {
			t.Errorf("under %s: %+v, want %s", c.limits, rows, c.want)
		}
	}
}

func TestCapacityAndAnnouncedNumbers(t *testing.T) {
	r := newRig(t, `
limits:
  api: {rate: 100/day, next: {rate: 1/day, announced: 2020-01-01, steps: [{from: 2999-01-01, share: 100%}]}}
capacity: {max_in_flight: 2, max_wait: 1ms}
`)
	r.sendAt(0, 3, "/", &request.Caller{Tenant: "acme", Plan: "anonymous"}) // none of them finishes
	got := r.trafficAt(1, 1)
	equal(t, "refused", got.Refused.Callers, []callerRow{{"tenant=acme", false, "anonymous", "capacity", 1}})
	equal(t, "shadows", got.Shadows, []shadowRow{{"api", true, counts{2, 0, 1}}})
}

func TestNoisyCallerStandsOutOfAFlood(t *testing.T) {
	r := newRig(t, "limits: {api: {rate: 0/h}}")
	var senders sync.WaitGroup
	for sender := range 4 {
		senders.Go(func() {
			for i := range 100 {
				r.sendAt(i/50, 1, "/", &request.Caller{Tenant: "noisy"})
				for j := range 9 {
					r.sendAt(i/50, 1, "/", &request.Caller{Tenant: fmt.Sprint(sender, i, j)})
				}
			}
		})
	}
	senders.Go(func() { r.trafficAt(2, 60) })
	senders.Wait()
	got := r.trafficAt(2, 60)
	top, slack := got.Refused.Callers[0], got.Refused.Slack
	if got.Total.Refused != 4000 || len(got.Refused.Callers) > shownCallers ||
		top.Subject != "tenant=noisy" || top.Count > 400 || top.Count+slack < 400 || slack == 0 {
		t.Errorf("of %+v: %+v", got.Total, got.Refused)
	}
}

func TestObservingDoesNotAllocate(t *testing.T) {
	r := newRig(t, testPolicy)
	for range 4 { // allowed twice, refused in shadow, refused
		a := r.admit("/", &request.Caller{Tenant: "acme", Plan: "free"})
		if n := testing.AllocsPerRun(100, func() { r.monitor.history.add(0, a, nil) }); n > 0 {
			t.Errorf("%v allocations, where allowed is %v", n, a.Allowed)
		}
	}
}
