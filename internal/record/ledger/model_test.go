package ledger

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/request"
)

// books is the model: what the upstream would write down, with no sums, batches or marks.
type books struct {
	byMonth, byHour, byRoute, byKey map[string]int64
}

func (b *books) add(c request.Caller, route string, at time.Time, amount int64) {
	b.byMonth[c.Tenant+" "+at.Format("2006-01")] += amount
	b.byHour[c.Tenant+" "+at.Format("2006-01-02T15")] += amount
	b.byRoute[c.Tenant+" "+route] += amount
	b.byKey[c.Tenant+" "+c.Key] += amount
}

func (b *books) check(i *instance) {
	i.Helper()
	wanted := map[By]map[string]int64{ByPeriod: b.byMonth, ByHour: b.byHour, ByRoute: b.byRoute, ByKey: b.byKey}
	for by, want := range wanted {
		got := map[string]int64{}
		for _, row := range i.report(by) {
			part := row.From.Format(map[By]string{ByPeriod: "2006-01", ByHour: "2006-01-02T15"}[by])
			got[row.Tenant+" "+*cmp.Or(row.Route, row.Key, &part)] += row.Used
		}
		isZero := func(_ string, used int64) bool { return used == 0 }
		maps.DeleteFunc(got, isZero)
		maps.DeleteFunc(want, isZero)
		if !maps.Equal(got, want) {
			i.Fatalf("by %s, the report has\n%v\nand the model\n%v", by, got, want)
		}
	}
}

// wantStoresCount compares the record's running period with the store.
func (i *instance) wantStoresCount(tenant string) {
	i.Helper()
	var recorded int64
	i.must(i.Counts(i.Context(), i.now(), func(p Period) error {
		if p.Tenant == tenant {
			recorded += p.Count()
		}
		return nil
	}))
	if counted := i.counted(tenant); recorded != counted {
		i.Fatalf("at %v the record counts %d for %s, and the store %d", i.now(), recorded, tenant, counted)
	}
}

// world is a fleet under a seeded load, with its model.
type world struct {
	*rig
	random   *rand.Rand
	fleet    []*instance
	books    books
	callers  []request.Caller
	inFlight []func()
	charges  int
}

func (w *world) anyInstance() *instance { return w.fleet[w.random.IntN(len(w.fleet))] }

func (w *world) request() {
	c := w.callers[w.random.IntN(len(w.callers))]
	c.Key = []string{"k1", "k2"}[w.random.IntN(2)]
	route := []string{"render", "list"}[w.random.IntN(2)]
	estimate := w.random.Int64N(20)
	lease := time.Duration(w.random.IntN(2)) * time.Hour
	a := w.anyInstance().admit(c, "/"+route, estimate, lease)
	if !a.Allowed {
		return
	}
	began := w.now()
	w.inFlight = append(w.inFlight, func() {
		final := estimate
		outcome := enforce.Outcome{Status: 200}
		switch w.random.IntN(4) {
		case 0:
			final = w.random.Int64N(40)
			outcome.Costs = map[string]int64{"points": final}
		case 1:
			outcome.Status = 500
			if strings.Contains(w.policy, "count_status") {
				final = 0
			}
		case 2:
			if lease == 0 {
				a.Refund(w.Context())
				final = 0
			}
		}
		if lease > 0 {
			w.must(w.anyInstance().enforcer.Settle(w.Context(), a.Charges(), outcome))
		} else {
			a.Finish(w.Context(), outcome)
			a.Finish(w.Context(), outcome)
		}
		if final > estimate && w.now().Month() != began.Month() {
			w.books.add(c, route, w.now(), final-estimate)
			final = estimate
		}
		w.books.add(c, route, began, final)
	})
}

func (w *world) endRequests(leave int) {
	for len(w.inFlight) > leave {
		k := w.random.IntN(len(w.inFlight))
		w.inFlight[k]()
		w.inFlight = slices.Delete(w.inFlight, k, k+1)
	}
}

func (w *world) outsideCharge() {
	c := w.callers[w.random.IntN(len(w.callers))]
	amount := 1 + w.random.Int64N(9)
	w.charges++
	for try := range 2 {
		repeated, err := w.anyInstance().charge(strconv.Itoa(w.charges), c.Tenant, c.Plan, amount, w.now())
		if err != nil || repeated != (try > 0) {
			w.Fatalf("try %d of a charge: repeated is %v, %v", try, repeated, err)
		}
	}
	w.books.add(c, "", w.now(), amount)
}

// writeUnsure commits a batch, and then fails as a lost reply would.
func (w *world) writeUnsure() {
	i := w.anyInstance()
	w.must(i.backlog.collect(&i.sums))
	_ = i.backlog.writeAll(func(b *batch) error {
		if w.random.IntN(2) == 0 {
			w.must(i.write(w.Context(), b))
		}
		return io.ErrUnexpectedEOF
	})
}

func (w *world) check() {
	w.endRequests(0)
	for _, i := range w.fleet {
		i.flush()
	}
	w.books.check(w.fleet[0])
	for _, c := range w.callers {
		w.fleet[0].wantStoresCount(c.Tenant)
	}
}

func (w *world) step() {
	switch n := w.random.IntN(100); {
	case n < 65:
		w.request()
		w.endRequests(w.random.IntN(6))
	case n < 75:
		w.wait(time.Duration(w.random.Int64N(int64(40 * time.Minute))))
	case n < 78:
		w.wait(time.Duration(w.random.IntN(20*24)) * time.Hour)
	case n < 83:
		w.callers[w.random.IntN(len(w.callers))].Plan = []string{"free", "pro", "enterprise"}[w.random.IntN(3)]
	case n < 87:
		w.outsideCharge()
	case n < 92:
		w.writeUnsure()
	case n < 96:
		w.anyInstance().flush()
	case n < 98:
		w.endRequests(0)
		subject := enforce.Subject{Tenant: w.callers[w.random.IntN(len(w.callers))].Tenant}
		_, wrong := w.anyInstance().enforcer.Reset(w.Context(), enforce.Query{Subject: subject}, "", "")
		w.fine(wrong)
	default:
		w.check()
	}
}

func TestTheReportEqualsTheModel(t *testing.T) {
	for seed, policy := range []string{testPolicy, testPolicy + "    count_status: [200]\n"} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onBoth(t, policy, func(r *rig) {
				w := &world{
					rig: r, random: rand.New(rand.NewPCG(uint64(seed), 0)), fleet: []*instance{r.start("")},
					books: books{map[string]int64{}, map[string]int64{}, map[string]int64{}, map[string]int64{}},
					callers: []request.Caller{
						{Tenant: "a", Plan: "free"}, {Tenant: "b,%", Plan: "pro"}, {Tenant: "C", Plan: "enterprise"},
					},
				}
				if r.redis != "" {
					w.fleet = append(w.fleet, r.start(r.TempDir()), r.start(""))
				}
				for range 1000 {
					w.step()
				}
				w.check()
			})
		})
	}
}

func TestTheRecordFollowsTheStoreThroughChangesOfBillingDay(t *testing.T) {
	t.Run("a key file's", func(t *testing.T) { testBillingDays(t, false) })
	t.Run("the record's", func(t *testing.T) { testBillingDays(t, true) })
}

func testBillingDays(t *testing.T, inRecord bool) {
	onBoth(t, testPolicy, func(r *rig) {
		i := r.start("")
		random := rand.New(rand.NewPCG(7, 0))
		c := request.Caller{Tenant: "acme", Plan: "pro", InRecord: inRecord}
		var total int64
		hours := map[time.Time]int64{}
		for range 200 {
			r.wait(time.Duration(1+random.IntN(12*24)) * time.Hour)
			if random.IntN(3) == 0 {
				c = billedOn(c, 1+random.IntN(31))
			}
			cost := 1 + random.Int64N(9)
			i.use(c, cost)
			total += cost
			hours[r.now()] = cost
			if random.IntN(2) == 0 {
				i.flush()
				i.wantStoresCount("acme")
			}
		}
		i.flush()
		for _, row := range i.report(ByHour) {
			if row.Used != hours[row.From] {
				r.Errorf("the hour from %v has %d, want %d", row.From, row.Used, hours[row.From])
			}
		}
		var previous time.Time
		for _, row := range i.report(ByPeriod) {
			if row.From.Before(previous) || !row.From.Before(row.To) {
				r.Errorf("a period from %v to %v follows one that ends at %v", row.From, row.To, previous)
			}
			previous = row.To
			total -= row.Used
		}
		if total != 0 {
			r.Errorf("the periods lack %d", total)
		}
	})
}
