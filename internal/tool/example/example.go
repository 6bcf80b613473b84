// Package example runs the examples that a policy has, for weir check.
//
// [Run] gives each example an enforcer of its own, which counts in memory on a clock that the example sets.
package example

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/weir/weir/internal/account"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/request"
)

// Result is how one example went. It ends at the first request that goes otherwise than expected.
type Result struct {
	Name    string `json:"name"`
	Passed  bool   `json:"passed"`
	Place   string `json:"place"`             // of the example, or of the expectation that failed
	Request int64  `json:"request,omitempty"` // the one that failed, counted from 1 through all the steps
	Reason  string `json:"reason,omitempty"`
	NotRun  bool   `json:"-"` // for want of a variable
}

// Run runs the examples of the policy that base has, which must be [enforce.Checking].
func Run(ctx context.Context, base *enforce.Enforcer) ([]Result, error) {
	results := []Result{}
	for _, example := range base.Policy().Examples {
		result, err := runOne(ctx, base, example)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

// maxRunning bounds the memory that an example takes.
const maxRunning = 100_000

// run is one example under way.
type run struct {
	example  *policy.Example
	enforcer *enforce.Enforcer
	accounts account.Accounts
	now      time.Time
	sent     int64
	running  []ending // the first to end comes first
}

// ending is a request that is in progress.
type ending struct {
	at        time.Time
	admission *enforce.Admission
	outcome   enforce.Outcome
}

func runOne(ctx context.Context, base *enforce.Enforcer, example *policy.Example) (result Result, err error) {
	if unset := example.Unset; unset != nil {
		return Result{Name: example.Name, Place: unset.String(), Reason: unset.Message, NotRun: true}, nil
	}
	r := &run{example: example, now: example.Start}
	r.accounts.Grants.Set(nil, true)
	r.enforcer, err = base.Afresh(enforce.Config{Clock: func() time.Time { return r.now }, Accounts: &r.accounts})
	if err != nil {
		return result, err
	}
	defer r.enforcer.Close()
	for _, step := range example.Steps {
		key, reason, err := r.step(ctx, step)
		if err != nil {
			return result, err
		}
		if reason != "" {
			return Result{Name: example.Name, Place: step.Source.Key(key).String(), Request: r.sent, Reason: reason}, nil
		}
	}
	return Result{Name: example.Name, Passed: true, Place: example.Source.Pos().String()}, nil
}

// step returns the key whose expectation failed and the reason, or "" for both.
func (r *run) step(ctx context.Context, step *policy.ExampleStep) (key, reason string, err error) {
	r.pass(ctx, step.Wait)
	sample := step.Request
	sample.Complete()
	// It cannot wait, so a delay is only reported, and capacity has no say.
	model, err := sample.Build(request.ReadBody | request.SeeEnd)
	if err != nil {
		return "", "", err
	}
	model.Costs = step.Costs
	r.grant(ctx, withBody(model, step))
	for i := range step.Requests() {
		if err := ctx.Err(); err != nil {
			return "", "", err
		}
		if i > 0 {
			r.pass(ctx, step.Every)
		}
		d := r.send(ctx, withBody(model, step), step)
		switch {
		case len(r.running) > maxRunning:
			return "lasts", "more than the limit of 100,000 requests are in progress at once", nil
		case i < step.Allowed && !d.allowed():
			return "allowed", fmt.Sprintf("%s should be allowed, and %s", r.latest(step, i), d.describe()), nil
		case i == step.Allowed && !d.refusedBy(step.RefusedBy):
			return "refused_by", fmt.Sprintf("%s should be refused by %s, and %s; %s",
				r.latest(step, i), step.RefusedBy, d.describe(), d.whyNot(step.RefusedBy)), nil
		}
	}
	return "", "", nil
}

// latest names the request that was just sent, which has this index in its step.
func (r *run) latest(step *policy.ExampleStep, index int64) string {
	if step == r.example.Steps[0] {
		return fmt.Sprintf("request %d", r.sent)
	}
	return fmt.Sprintf("request %d (number %d of step %d)", r.sent, index+1, slices.Index(r.example.Steps, step)+1)
}

// withBody returns a copy of a request, with a body that has not been read.
func withBody(model *request.Request, step *policy.ExampleStep) *request.Request {
	req := *model
	req.SetBody(bytes.NewReader(step.Request.Body), int64(len(step.Request.Body)))
	return &req
}

// grant gives the example's balance to the counts that a request meets. It has the same effect each time.
func (r *run) grant(ctx context.Context, req *request.Request) {
	if len(r.example.Balance) == 0 {
		return
	}
	judgement, _ := r.enforcer.Judge(ctx, req) // the request meets any error again when it is sent
	grants := map[account.Holder][]account.Grant{}
	for i := range judgement.Limits {
		applied := &judgement.Limits[i]
		if amount := r.example.Balance[applied.Limit.Name]; amount > 0 && !applied.Tier.Unlimited {
			grants[applied.Holder()] = []account.Grant{{ID: "example", Amount: amount, Created: r.example.Start}}
		}
	}
	r.accounts.Grants.Set(grants, false)
}

func (r *run) send(ctx context.Context, req *request.Request, step *policy.ExampleStep) decision {
	r.sent++
	a := new(enforce.Admission)
	own := &r.enforcer.Policy().Endpoints
	if own.IsUsage(req.Method, req.Path) || own.IsBoost(req.Method, req.Path) { // Weir answers it, and charges no limit
		a.Policy = r.enforcer.Policy()
		a.Allowed = true
		return decision{Admission: a}
	}
	err := r.enforcer.Admit(ctx, req, a)
	if err == nil && a.Allowed && a.NeedsEnd() {
		end := ending{r.now.Add(a.Delay + step.Lasts), a, enforce.Outcome{Status: step.Status, Costs: step.Costs}}
		i := sort.Search(len(r.running), func(i int) bool { return r.running[i].at.After(end.at) })
		r.running = slices.Insert(r.running, i, end)
		r.pass(ctx, 0)
	}
	return decision{a, err}
}

// pass moves the clock on, and ends the requests that are over by then, each at its own time.
func (r *run) pass(ctx context.Context, d time.Duration) {
	until := r.now.Add(d)
	for len(r.running) > 0 && !r.running[0].at.After(until) {
		over := r.running[0]
		r.running[0] = ending{}
		r.running = r.running[1:]
		r.now = over.at
		over.admission.Finish(ctx, over.outcome)
	}
	r.now = until
}
