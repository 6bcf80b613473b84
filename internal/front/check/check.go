package check

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/answer"
	"github.com/weir/weir/internal/money"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
	"github.com/weir/weir/internal/web/wire"
)

// decisionHeader is on every answer about the described request, and on no answer to a call that is wrong in itself.
// A status cannot tell the two apart, since a policy can give a refusal any.
const decisionHeader = "X-Weir-Decision"

// The values of decisionHeader.
const (
	allowed    = "allowed"
	refused    = "refused"
	bodyNeeded = "body-needed"
)

type checkAnswer struct {
	Allowed       bool       `json:"allowed"`
	Limits        []standing `json:"limits"`
	Receipt       string     `json:"receipt"`
	Caller        identity   `json:"caller"`
	DelayMS       int64      `json:"delay_ms,omitempty"`
	Settle        bool       `json:"settle,omitempty"`
	SettleHeaders []string   `json:"settle_headers,omitempty"`
}

type identity struct {
	Tenant     string            `json:"tenant,omitempty"`
	User       string            `json:"user,omitempty"`
	Key        string            `json:"key,omitempty"`
	Plan       string            `json:"plan,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
}

// standing has no numbers for a secondary limit, and for one that could not be counted.
type standing struct {
	Name      string         `json:"name"`
	Currency  money.Currency `json:"currency,omitempty"`
	Limit     json.Number    `json:"limit,omitempty"` // money is in dollars
	Remaining json.Number    `json:"remaining,omitempty"`
	Reset     json.Number    `json:"reset,omitempty"` // seconds from now
}

func (s *Service) check(w http.ResponseWriter, r *http.Request) *problem.Error {
	in, err := readInput(w, r, maxCheckBytes, "method", "path", "host", "ip", "headers",
		"body", "body_base64", "has_body", "attributes", "cost", "hold", "caller_waits")
	if err != nil {
		if err.Status == http.StatusServiceUnavailable {
			// A client that is cut off while it writes sees a broken connection, and never the answer.
			_, _ = io.CopyN(io.Discard, r.Body, maxCheckBytes)
		}
		if bodyCanCause(err) {
			w.Header().Set(decisionHeader, refused)
		}
		return err
	}
	req := in.request(s.enforcer.Policy())
	if in.err != nil {
		return in.err
	}
	w.Header().Set(decisionHeader, refused)
	if in.refusal != nil {
		return in.refusal
	}
	a := new(enforce.Admission)
	switch err := s.enforcer.Admit(r.Context(), req, a); {
	case err == enforce.ErrBodyNeeded:
		w.Header().Set(decisionHeader, bodyNeeded)
		return err
	case err != nil:
		answer.WriteError(fixedStatus{w, err.Status}, &a.Judgement, a.WithID(err))
	case !a.Allowed:
		answer.WriteRefusal(w, r.Method, a)
	case r.Context().Err() != nil || s.HasLeft(r): // nobody is left to settle a receipt
		_ = s.enforcer.Settle(context.WithoutCancel(r.Context()), a.Charges(), enforce.Outcome{}) // or else the hold ends
		return problem.Unavailable("The connection was closed before the answer.")
	default:
		w.Header().Set(decisionHeader, allowed)
		answer.SetHeaders(w.Header(), a)
		problem.WriteJSON(w, s.allow(r.Context(), a))
	}
	return nil
}

// bodyCanCause reports whether an end user's body can keep a call from being read in this way: by its size, the
// memory that it takes, or its nesting. That must not make Weir seem to be down, or wrongly called.
func bodyCanCause(err *problem.Error) bool {
	return err.Status == http.StatusRequestEntityTooLarge || err.Status == http.StatusServiceUnavailable ||
		strings.Contains(err.Detail, "exceeded max depth")
}

// fixedStatus keeps an error's own status. The proxy asks for a persisted query's text with 200, which
// a program that looks only at the status would take for an admission.
type fixedStatus struct {
	http.ResponseWriter
	status int
}

func (f fixedStatus) WriteHeader(int) { f.ResponseWriter.WriteHeader(f.status) }

func (s *Service) allow(ctx context.Context, a *enforce.Admission) *checkAnswer {
	var delay time.Duration
	if !a.Request.Can.Do(request.Wait) {
		delay = a.Delay
	}
	charges := a.Charges()
	return &checkAnswer{
		Allowed:       true,
		Limits:        standings(a.Limits),
		Receipt:       s.receipts.issue(ctx, charges, delay+a.Request.Lease),
		Caller:        identityOf(a.Caller, a.Plan),
		DelayMS:       (delay + time.Millisecond - 1).Milliseconds(),
		Settle:        dependOn(charges, enforce.Outcome{}),
		SettleHeaders: a.CostHeaders(),
	}
}

func identityOf(caller *request.Caller, plan string) identity {
	if caller == nil {
		return identity{Plan: plan}
	}
	id := identity{Tenant: caller.Tenant, User: caller.User, Key: caller.Key, Plan: plan}
	if len(caller.Attrs) > 0 {
		id.Attributes = make(map[string]string, len(caller.Attrs))
	}
	for _, attr := range caller.Attrs {
		if attr.Value != "" {
			id.Attributes[attr.Name] = attr.Value
		}
	}
	return id
}

func standings(limits []enforce.Applied) []standing {
	shown := make([]standing, 0, len(limits))
	for i := range limits {
		applied := &limits[i]
		if !applied.Enforced() {
			continue
		}
		s := standing{Name: applied.Limit.Name, Currency: applied.Limit.Currency}
		if applied.ShowsNumbers() {
			result := applied.Told()
			s.Limit = json.Number(s.Currency.Number(result.Size))
			s.Remaining = json.Number(s.Currency.Number(result.Remaining))
			s.Reset = json.Number(strconv.FormatInt(wire.Seconds(result.Reset), 10))
		}
		shown = append(shown, s)
	}
	return shown
}
