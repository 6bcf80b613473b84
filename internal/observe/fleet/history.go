package fleet

import (
	"sync"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/problem"
)

// MaxSeconds is how far back the history goes.
const MaxSeconds = 300

// history is a ring of seconds. Readers take only those that are over, so they keep no request waiting.
type history [MaxSeconds + 1]struct {
	mu     sync.Mutex
	second int64
	tally
}

// tally is what was decided in a second.
type tally struct {
	counts
	plans           map[string]counts
	shadows         map[shadowLimit]counts // of allowed requests
	refused, warned frequent
	nearest         [classes]shortlist // until the watchlist takes them
}

type counts struct {
	Allowed     int64 `json:"allowed"`
	Refused     int64 `json:"refused"`
	WouldRefuse int64 `json:"would_refuse"` // among the allowed, by a limit in shadow
}

func (c counts) plus(other counts) counts {
	return counts{c.Allowed + other.Allowed, c.Refused + other.Refused, c.WouldRefuse + other.WouldRefuse}
}

// shadowLimit is a limit in shadow mode or, with next, one's announced numbers.
type shadowLimit struct {
	name string
	next bool
}

func newTally() tally { return tally{plans: map[string]counts{}, shadows: map[shadowLimit]counts{}} }

// add takes the error of a request that could not be decided, or else nil.
func (h *history) add(second int64, a *enforce.Admission, err *problem.Error) {
	if err == nil && a.Allowed && (a.Exempt || a.Preflight) {
		return
	}
	plan := a.PlanLabel()
	slot := &h[second%int64(len(h))]
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.second != second || slot.plans == nil {
		slot.second = second
		slot.tally = newTally()
	}
	outcome := counts{Refused: 1}
	switch {
	case err != nil:
		slot.refused.add(newCaller(a, err.Code, nil))
	case a.Allowed:
		outcome = slot.addShadows(a)
		slot.nominate(a)
	default:
		slot.refused.add(refusedCaller(a))
		slot.nominate(a)
	}
	slot.counts = slot.plus(outcome)
	slot.plans[plan] = slot.plans[plan].plus(outcome)
}

// addShadows counts what the limits in shadow made of an allowed request, and returns the outcome of the whole.
func (t *tally) addShadows(a *enforce.Admission) counts {
	outcome := counts{Allowed: 1}
	for i := range a.Limits {
		applied := &a.Limits[i]
		if !applied.Op.Shadow {
			continue
		}
		limit := shadowLimit{applied.Limit.Name, applied.Trial}
		own := counts{Allowed: 1}
		if applied.WouldRefuse() {
			own.WouldRefuse = 1
			outcome.WouldRefuse = 1
			t.warned.add(callerUnder(a, applied))
		}
		t.shadows[limit] = t.shadows[limit].plus(own)
	}
	return outcome
}

// visit calls read with the tally of a second, unless nothing was decided in it.
func (h *history) visit(second int64, read func(*tally)) {
	if second < 0 {
		return
	}
	slot := &h[second%int64(len(h))]
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.second == second && slot.plans != nil {
		read(&slot.tally)
	}
}

// figuresAt returns nil for a second with no traffic.
func (h *history) figuresAt(second int64) (f figures) {
	h.visit(second, func(t *tally) { f = t.figures() })
	return f
}

// countsBefore sums the n seconds before now.
func (h *history) countsBefore(now, n int64) (total counts) {
	for second := now - n; second < now; second++ {
		h.visit(second, func(t *tally) { total = total.plus(t.counts) })
	}
	return total
}
