package enforce

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/weir/weir/internal/cost/graphql"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

// Answer is how a request was answered.
type Answer struct {
	Began  time.Time
	Status int            // 0 if there was none, as after a panic
	Err    *problem.Error // why Weir turned the request away, unless a limit did
	Ended  bool           // the request passed through this process, and has ended now
}

// OutcomeName is allowed, exempt, or the code of the refusal or of err.
func (a *Admission) OutcomeName(err *problem.Error) string {
	switch {
	case err != nil:
		return err.Code
	case !a.Allowed:
		return a.Refusal().Code
	case a.Exempt || a.Preflight:
		return "exempt"
	}
	return algo.Allowed.String()
}

// RefusedBy names the limits that refused the request as the policy does, which the caller may not have been told.
func (a *Admission) RefusedBy() (names []string) {
	if a.Allowed {
		return nil
	}
	for i := range a.Limits {
		if applied := &a.Limits[i]; applied.Enforced() && applied.Result.Verdict != algo.Allowed {
			names = append(names, applied.Limit.Name)
		}
	}
	if a.Shed != "" {
		names = append(names, policy.CapacityName)
	}
	return names
}

// StatusOf returns the status with which Weir answers after Admit has returned err.
func (a *Admission) StatusOf(err *problem.Error) int {
	switch {
	case err != nil:
		return err.Status
	case !a.Allowed:
		return a.Refusal().Status
	}
	return http.StatusOK
}

// WantsAnswers reports whether a front that requests pass through must call [Enforcer.TellAnswer].
func (e *Enforcer) WantsAnswers() bool { return e.answering.Load() }

// TellAnswer tells the observers how a request was answered. If it never came to a decision, a is zero.
func (e *Enforcer) TellAnswer(ctx context.Context, req *request.Request, a *Admission, answer Answer) {
	if a.Request == nil {
		a.clear(e)
		e.begin(e.current.Load(), req, &a.Judgement)
	}
	for _, o := range *e.observers.Load() {
		if o.Answered != nil {
			o.Answered(ctx, a, answer)
		}
	}
}

// TurnedAway reports whether the error that an observer is told of refused somebody. A caller who has left was told
// nothing, and an unknown hash only asks for the query's text.
func TurnedAway(ctx context.Context, err *problem.Error) bool {
	return !errors.Is(ctx.Err(), context.Canceled) && err.Code != graphql.CodeUnknownHash
}
