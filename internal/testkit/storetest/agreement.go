package storetest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
)

const (
	modelSeeds = 210
	// balanceSeeds come after those, and their games have a balance first.
	balanceSeeds = 30
	// With moves of at most longestPause, a game ends well before the year 2200.
	movesPerGame = 80
	longestPause = int64(400 * day / µs)
)

// testModel plays one game at a time, because a store may sweep every key by the time of any call.
func testModel(t *testing.T, s count.Store) {
	for seed := range uint64(modelSeeds + balanceSeeds) {
		if err := agree(s, seed); err != nil {
			t.Fatal(err)
		}
	}
}

// game is one random timeline, played through a store and the model.
type game struct {
	dice
	client client
	model  model
	now    int64
	limits []limit
	guards map[string]limit // penalties, by the name of the limit that they guard
	open   []held           // charges that are not settled yet
	due    []int64          // the times that the last answers named
	log    []string
}

type held struct {
	limit  limit
	stored count.Charge
	model  *charge
}

var countingKinds = []algo.Kind{
	algo.SlidingWindow, algo.TokenBucket, algo.SlidingLog, algo.FixedWindow, algo.LeakyBucket, algo.Quota,
	algo.Concurrency, algo.AnchoredWindow,
}

// agree returns the first difference between s and the model, with the moves that led to it.
func agree(s count.Store, seed uint64) error {
	g := &game{dice: newDice(seed), client: newClient(s), model: model{}, guards: map[string]limit{}}
	g.now = g.start()
	kind := countingKinds[seed%uint64(len(countingKinds))]
	for i := range 1 + g.IntN(3) {
		name := strconv.Itoa(i)
		g.limits = append(g.limits, g.limit(kind, name))
		if g.oneIn(6) {
			g.guards[name] = g.limit(algo.Penalty, "penalty"+name)
		}
		kind = pick(g.dice, countingKinds...)
	}
	if seed >= modelSeeds {
		g.limits[0] = g.renumber(quota(1, algo.Never, "UTC", 0).named("0"))
	}
	for range movesPerGame {
		if err := g.move(); err != nil {
			return fmt.Errorf("seed %d:\n%s\n%w", seed, strings.Join(g.log, "\n"), err)
		}
	}
	return nil
}

func (g *game) move() error {
	g.wait()
	if l := &g.limits[g.IntN(len(g.limits))]; g.oneIn(10) || l.Amount == 0 {
		if *l = g.renumber(*l); g.oneIn(8) {
			l.Amount = 0
		}
	}
	switch n := g.IntN(40); {
	case n < 9 && len(g.open) > 0:
		return g.settle()
	case n < 14 && slices.ContainsFunc(g.open, isSlot):
		return g.renew()
	case n == 14 || n == 15:
		return g.reset()
	case n >= 35:
		return g.decide(count.Peek)
	default:
		return g.decide(count.Take)
	}
}

// wait often stops right beside a time that the store named, where rounding shows.
func (g *game) wait() {
	var pause int64
	switch n := g.IntN(10); {
	case n < 2 && len(g.due) > 0:
		pause = pick(g.dice, g.due...) - g.now + pick[int64](g.dice, -1, 0, 0, 1)
	case n < 5:
		pause = g.pause(pick(g.dice, g.limits...))
	}
	g.now += min(max(pause, 0), longestPause)
}

func (g *game) request() []limit {
	var limits []limit
	for _, i := range g.Perm(len(g.limits))[:1+g.IntN(len(g.limits))] {
		l := g.limits[i].by(pick(g.dice, "a", "a", "a", "b"))
		if l.cost, l.shadow = g.cost(l), g.oneIn(8); g.oneIn(10) {
			l.cost = pick(g.dice, 0, l.Amount+1, l.Burst+1)
		}
		limits = append(limits, l)
		if guard, ok := g.guards[l.name]; ok {
			guard.key, guard.shadow = l.key, l.shadow
			limits = append(limits, guard)
		}
	}
	return limits
}

var verbNames = [...]string{"take", "peek", "settle", "renew", "reset"}

func (g *game) apply(verb count.Verb, limits []limit, charge count.Charge) ([]count.Result, error) {
	ops := g.client.ops(limits)
	ops[0].Charge = charge
	g.log = append(g.log, fmt.Sprintf("%d %s %v", g.now, verbNames[verb], limits))
	return g.client.apply(verb, g.now, ops...)
}

func (l limit) String() string {
	return fmt.Sprintf("{%s/%s %v cost=%d lease=%v shadow=%t}", l.name, l.key, l.Spec, l.cost, l.lease, l.shadow)
}

func (g *game) decide(verb count.Verb) error {
	limits := g.request()
	got, err := g.apply(verb, limits, count.Charge{})
	if err != nil {
		return err
	}
	want, charges := g.model.decide(verb, g.now, limits)
	g.due = nil
	for i, l := range limits {
		if verb == count.Take { // a store may leave out what is parked
			got[i].Used = want[i].Used
		}
		if visible(got[i]) != visible(want[i]) {
			return fmt.Errorf("op %d:\nstore %+v\nmodel %+v", i+1, got[i], want[i])
		}
		g.due = append(g.due, g.now+want[i].Reset)
		if charges[i] != nil && l.Kind != algo.Penalty && g.oneIn(2) {
			g.open = append(g.open, held{l, got[i].Charge, charges[i]})
		}
	}
	return nil
}

// visible leaves out what stores are free to choose: marks, and where near Forever a time saturates.
func visible(r count.Result) count.Result {
	const never = algo.Forever - int64(algo.MaxWindow/µs)
	r.Charge.Mark, r.RetryAfter, r.Reset = 0, min(r.RetryAfter, never), min(r.Reset, never)
	return r
}

func (g *game) settle() error {
	i := pick(g.dice, g.IntN(len(g.open)), len(g.open)-1)
	h := g.open[i]
	g.open = slices.Delete(g.open, i, i+1)
	charged := h.limit.cost
	final := min(pick(g.dice, 0, g.Int64N(charged+1), charged+g.cost(h.limit), g.amount()), algo.MaxAmount)
	g.model.account(h.limit).settle(g.now, h.limit.Spec, h.model, final)
	_, err := g.apply(count.Settle, []limit{h.limit.costing(final)}, h.stored)
	return err
}

func isSlot(h held) bool { return h.limit.Kind == algo.Concurrency }

func (g *game) renew() error {
	h := pick(g.dice, slices.DeleteFunc(slices.Clone(g.open), func(h held) bool { return !isSlot(h) })...)
	got, err := g.apply(count.Renew, []limit{h.limit}, h.stored)
	if err != nil {
		return err
	}
	if want := h.model.renew(g.now, h.limit.lease); got[0].Verdict != want {
		return fmt.Errorf("store %v\nmodel %v", got[0].Verdict, want)
	}
	g.due = append(g.due, h.model.until)
	return nil
}

func (g *game) reset() error {
	limits := g.request()
	for _, l := range limits {
		delete(g.model, [2]string{l.name, l.key})
		for _, h := range g.open {
			if h.limit.name == l.name && h.limit.key == l.key {
				h.model.forgotten = true
			}
		}
	}
	_, err := g.apply(count.Reset, limits, count.Charge{})
	g.now++
	return err
}
