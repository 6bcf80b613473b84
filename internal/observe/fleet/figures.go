package fleet

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// figures is traffic as named numbers, which Redis can add up without knowing what they mean.
type figures map[figure]int64

// figure names a number. Its JSON is a field in Redis.
type figure struct {
	Kind    string `json:"of"`
	Outcome string `json:"outcome"`
	Subject string `json:"subject,omitempty"`
	Clipped bool   `json:"clipped,omitempty"`
	Plan    string `json:"plan,omitempty"`
	Limit   string `json:"limit,omitempty"`
	Next    bool   `json:"next,omitempty"`
}

// The kinds of figure.
const (
	ofPlan   = "plan"
	ofShadow = "shadow"
	ofCaller = "caller"
	ofSlack  = "slack" // how far too low a caller's figure may be
)

// The outcomes of a request.
const (
	allowed     = "allowed"
	refused     = "refused"
	wouldRefuse = "would_refuse"
)

// rankedOutcomes are those that are counted by caller.
var rankedOutcomes = [...]string{refused, wouldRefuse}

func (of figure) counts(n int64) counts {
	switch of.Outcome {
	case allowed:
		return counts{Allowed: n}
	case refused:
		return counts{Refused: n}
	case wouldRefuse:
		return counts{WouldRefuse: n}
	default:
		return counts{}
	}
}

func (t *tally) figures() figures {
	f := figures{}
	for plan, c := range t.plans {
		f.addCounts(figure{Kind: ofPlan, Plan: plan}, c)
	}
	for limit, c := range t.shadows {
		f.addCounts(figure{Kind: ofShadow, Limit: limit.name, Next: limit.next}, c)
	}
	f.addCallers(refused, &t.refused)
	f.addCallers(wouldRefuse, &t.warned)
	return f
}

func (f figures) add(of figure, outcome string, n int64) {
	if n > 0 {
		of.Outcome = outcome
		f[of] += n
	}
}

func (f figures) addCounts(of figure, c counts) {
	f.add(of, allowed, c.Allowed)
	f.add(of, refused, c.Refused)
	f.add(of, wouldRefuse, c.WouldRefuse)
}

func (f figures) addCallers(outcome string, callers *frequent) {
	for c, n := range callers.counts {
		f.add(figure{Kind: ofCaller, Subject: c.name(), Clipped: c.clipped, Plan: c.plan, Limit: c.limit}, outcome, n)
	}
	f.add(figure{Kind: ofSlack}, outcome, callers.slack)
}

// callers returns those with this outcome, the commonest first.
func (f figures) callers(outcome string) (callers []figure) {
	for of := range f {
		if of.Kind == ofCaller && of.Outcome == outcome {
			callers = append(callers, of)
		}
	}
	slices.SortFunc(callers, func(a, b figure) int {
		return cmp.Or(cmp.Compare(f[b], f[a]),
			cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Plan, b.Plan))
	})
	return callers
}

// concealed has a hash for each name that may be a secret, so that not even its start is stored.
func (f figures) concealed() figures {
	hidden := make(figures, len(f))
	for of, n := range f {
		if of.Clipped || hasLongKey(of.Subject) {
			of.Clipped = true
			attribute, _, _ := strings.Cut(of.Subject, "=")
			sum := sha256.Sum256([]byte(of.Subject))
			of.Subject = attribute + "=#" + hex.EncodeToString(sum[:6]) + "…"
		}
		hidden[of] += n
	}
	return hidden
}

// trimmed keeps the n commonest callers of each outcome. The most that one of the rest had is added to the slack.
func (f figures) trimmed(n int) figures {
	for _, outcome := range rankedOutcomes {
		if callers := f.callers(outcome); len(callers) > n {
			f.add(figure{Kind: ofSlack}, outcome, f[callers[n]])
			for _, of := range callers[n:] {
				delete(f, of)
			}
		}
	}
	return f
}
