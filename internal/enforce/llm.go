package enforce

import (
	"cmp"
	"fmt"
	"sort"

	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/money"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
	"github.com/weir/weir/internal/web/wire"
)

// usageCost is what a usage costs under a limit with cost: llm. It gives both the reserve and the settlement.
func (j *Judgement) usageCost(limit *policy.Limit, used llm.Usage) int64 {
	if limit.Currency.IsMoney() {
		return j.moneyCost(limit, used)
	}
	switch limit.Cost.LLM {
	case policy.InputTokens:
		return used.Input()
	case policy.OutputTokens:
		return used.Output()
	default:
		return used.Total()
	}
}

// mostCost is the most that the call can cost under a limit, with so many tokens of output.
func (j *Judgement) mostCost(limit *policy.Limit, output int64) int64 {
	call := j.LLM
	used := call.PromptAlone()
	used.Answer = output
	plain := j.usageCost(limit, used)
	switch {
	case !limit.Currency.IsMoney():
		return plain
	case call.CachesLong:
		used.CacheWrite1h = used.Prompt
	case call.Caches, call.API.IsOpenAI() && j.prices.Find(call.Model).ChargesWrites(): // OpenAI writes unasked
		used.CacheWrite = used.Prompt
	default:
		return plain
	}
	used.Prompt = 0
	return max(plain, j.usageCost(limit, used))
}

// fittingAnswer returns the largest maximum for each answer with which the call costs no more than amount, or 0.
func (j *Judgement) fittingAnswer(limit *policy.Limit, amount int64) int64 {
	tooLong := func(n int) bool { return j.mostCost(limit, j.LLM.Answers()*int64(n+1)) > amount }
	return int64(sort.Search(int(j.longestAnswer()), tooLong))
}

func (j *Judgement) longestAnswer() int64 {
	return cmp.Or(j.prices.LongestAnswer(j.LLM.Model), llm.LongestAnswer)
}

// adviseMaximum returns a sentence for a call with no maximum, which a budget with so much room has refused.
func (a *Admission) adviseMaximum(applied *Applied, room int64) string {
	if applied.guess.least == 0 || !a.LLM.CanCap() {
		return ""
	}
	fits := a.fittingAnswer(applied.Limit, room)
	if fits < llm.ShortestAnswer {
		return ""
	}
	return fmt.Sprintf(" A call that names a maximum for its output, such as max_tokens, fits if that is %d or less.",
		fits)
}

// reserve is what a model call is charged before its answer is known.
func (ev *evaluation) reserve(limit *policy.Limit) (int64, *problem.Error) {
	call, err := ev.readCall(limit.Name)
	if err != nil {
		return 0, err
	}
	return ev.mostCost(limit, call.MaxOutput), ev.checkPrice(limit, call)
}

// readCall sets LLM the first time that it is called. Asker names who needs it.
func (ev *evaluation) readCall(asker string) (*llm.Call, *problem.Error) {
	if ev.LLM != nil || ev.callErr != nil {
		return ev.LLM, ev.callErr
	}
	req := ev.Request
	if !req.Can.Do(request.ReadBody) {
		return nil, needsProxy(asker, "body")
	}
	head := llm.Request{Method: req.Method, Path: req.Path, Query: req.Query, Header: req.Header}
	call, err := llm.Read(head, ev.readBody)
	if err != errUnread {
		ev.LLM = call
		ev.callErr = err
	}
	return call, err
}

// explainTooLarge says what to change in a call whose reserve is more than a limit ever allows.
func (a *Admission) explainTooLarge(r *wire.Refusal) {
	if a.LLM == nil || r.Code != algo.TooCostly.String() || a.Tightest().Limit.Cost.LLM == "" {
		return
	}
	r.Detail = fmt.Sprintf("The request is larger than the limit %q ever allows: its prompt has about %d tokens",
		a.Tightest().Limit.Name, a.LLM.Prompt)
	if !a.LLM.Guessed && a.LLM.MaxOutput > 0 {
		r.Detail += fmt.Sprintf(", and it asks for up to %d more", a.LLM.MaxOutput)
	}
	r.Detail += "."
	applied := a.Tightest()
	if applied.Limit.Currency.IsMoney() {
		r.Detail += " That could cost " + money.USD.Format(applied.Op.Cost) + "."
	}
	r.Detail += a.adviseMaximum(applied, applied.room)
}
