package enforce

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/count/algo"
)

// A call that names no maximum may make as much as its model can. A rate soon makes up for a guess that was too low,
// but a budget never does. So a budget reserves the model's longest answer. That would leave much of a small budget
// unusable, so there one call at a time may go ahead with all that is left, and is given the maximum that
// this covers. A front that cannot change the call refuses it, and says which maximum would fit.

// smallBudget is how many of the longest calls a budget must hold not to be small.
const smallBudget = 4

// guessShare is the part of a limit that a guess at a call's output may take: a tenth.
const guessShare = 10

// guess is what a call with no maximum costs under one limit. It is zero for any other call.
type guess struct {
	likely  int64 // charged if the usage is never seen
	least   int64 // what a budget must have left
	longest int64 // with the model's longest answer
	rest    int64 // all that a budget has left, if the call was refused and may have that
}

// reserveGuess sets the reserve of a call that names no maximum.
func (ev *evaluation) reserveGuess(applied *Applied) {
	limit := applied.Limit
	if limit.Cost.LLM == "" || ev.LLM == nil || !ev.LLM.Guessed {
		return
	}
	if _, given := costFor(ev.Request.Costs, limit.Name, limit.Unit); given {
		return
	}
	op := &applied.Op
	most := op.Rule.MaxCost()
	prompt := ev.mostCost(limit, 0)
	op.Cost = min(op.Cost, prompt+min(max(1, most/guessShare), max(0, most-prompt)))
	if op.Shadow || applied.inFlight == nil || !isBudget(op.Rule) {
		return
	}
	call := ev.LLM
	longest := ev.mostCost(limit, call.Answers()*ev.longestAnswer())
	least := min(longest, ev.mostCost(limit, call.Answers()*llm.ShortestAnswer))
	if longest <= most/smallBudget || call.CanCap() && !ev.Request.PassesThrough() {
		least = longest
	}
	applied.guess = guess{likely: op.Cost, least: least, longest: longest}
	op.Cost = max(least, min(longest, most))
}

func isBudget(r *algo.Rule) bool {
	return r.Kind == algo.Quota || r.Window > time.Hour.Microseconds()
}

// reserveRest lowers each reserve that was refused to what its budget has left, and reports whether there was one.
func (a *Admission) reserveRest() (lowered bool) {
	for i := range a.Limits {
		if applied := &a.Limits[i]; applied.guess.rest > 0 {
			applied.Op.Cost = applied.guess.rest
			lowered = true
		}
	}
	return lowered
}

// capAnswer gives an allowed call a maximum, if a budget has reserved less than its longest answer.
func (a *Admission) capAnswer() {
	call := a.LLM
	for i := range a.Limits {
		applied := &a.Limits[i]
		if applied.Op.Cost >= applied.guess.longest {
			continue
		}
		fits := a.fittingAnswer(applied.Limit, applied.Op.Cost)
		if a.prices.LongestAnswer(call.Model) == 0 { // a provider refuses a maximum above the model's own
			fits = min(fits, llm.DefaultOutput)
		}
		call.Cap = min(fits, cmp.Or(call.Cap, fits))
	}
}

// unseenCost is the final cost of a request whose usage was not seen.
func (a *Admission) unseenCost(applied *Applied) int64 {
	if applied.guess.likely == 0 || a.LLM.Background {
		return applied.Op.Cost
	}
	return min(applied.Op.Cost, applied.guess.likely)
}

// showLikely gives the caller numbers as if the likely cost had been reserved. Told that nothing is left, a client that
// paces itself would wait for the period to end.
func (a *Applied) showLikely() {
	if extra := a.Op.Cost - a.guess.likely; a.guess.likely > 0 && extra > 0 && a.Result.Charge.Made {
		a.Result.Remaining += extra
		a.Result.Used -= extra
	}
}
