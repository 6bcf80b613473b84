package refusals

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/wire"
)

// explain tells the refusal in sentences, for somebody who has a customer to answer.
func (r *Refusal) explain() []string {
	lines := []string{r.describeRequest()}
	switch {
	case r.Shed != "":
		lines = append(lines, fmt.Sprintf("The caller was within its limits, but the API was at its capacity (%s).", r.Shed))
	case len(r.Limits) == 0 && r.Detail != "":
		lines = append(lines, "The caller was told: "+r.Detail)
	case len(r.Limits) == 0:
		lines = append(lines, "Weir could not judge the request. Its answer is not kept, as it may quote the body.")
	}
	var passed []string
	for i := range r.Limits {
		switch s := &r.Limits[i]; {
		case s.Code != algo.Allowed.String():
			lines = append(lines, s.explain()...)
		case !s.Uncounted && s.overage() > 0:
			passed = append(passed, fmt.Sprintf("%q had used %s, and allows overage", s.Name, s.Currency.Format(s.Used)))
		case !s.Uncounted:
			passed = append(passed, fmt.Sprintf("%q had %s of %s left",
				s.Name, s.Currency.Format(s.Remaining), s.Currency.Format(s.Limit)))
		}
	}
	if len(r.Limits) > 0 && r.RetryAfter > 0 {
		lines = append(lines, "The caller was told to try again in "+wire.Roughly(r.RetryAfter)+".")
	}
	if len(passed) > 0 {
		lines = append(lines, "Not the cause: "+strings.Join(passed, ", and ")+".")
	}
	return lines
}

func (r *Refusal) describeRequest() string {
	who := "An anonymous caller"
	if named := (enforce.Subject{Tenant: r.Tenant, User: r.User, Key: r.Key}).String(); named != "" {
		who = named
		if r.Plan != "" {
			who += ", on the plan " + r.Plan + ","
		}
	}
	text := who + " sent a " + r.Method
	if r.Route != "" {
		text += fmt.Sprintf(" to the route %q", r.Route)
	}
	if r.IP != "" {
		text += " from " + r.IP
	}
	return fmt.Sprintf("%s, and got %d %s.", text, r.Status, r.Code)
}

func (s *Standing) overage() int64 {
	if s.Included == 0 {
		return 0
	}
	return s.Limit - s.Included - s.TopUps
}

func (s *Standing) explain() []string {
	limit := fmt.Sprintf("The limit %q (%s)", s.Name, s.Terms)
	whose := enforce.MarkDigests(s.Key)
	if s.Key == "global" {
		whose = "all callers together"
	}
	amount := s.Currency.Format
	var line string
	switch {
	case s.Code == algo.Unavailable.String():
		line = limit + " could not be checked, since the store did not answer, and it is set to refuse then."
	case s.Code == algo.Blocked.String():
		line = fmt.Sprintf("%s allowed %s nothing at all.", limit, whose)
	case s.Code == algo.TooCostly.String():
		line = fmt.Sprintf("%s never has room for what this request cost, which was %s.", limit, amount(s.Cost))
	case s.Code == algo.CreditsExhausted.String():
		line = fmt.Sprintf("The credits %q did not cover it: %s had a balance of %s, and this request needed %s.",
			s.Name, whose, amount(s.Limit-s.Used), amount(s.Cost))
	case s.LockedOut:
		line = fmt.Sprintf("%s had locked %s out, for going over it.", limit, whose)
	default:
		line = fmt.Sprintf("%s had no room: %s had used %s of %s, and this request needed %s.",
			limit, whose, amount(s.Used), strings.TrimSpace(amount(s.Limit)+" "+s.Unit), amount(s.Cost))
	}
	lines := []string{line}
	if s.Included > 0 && s.TopUps > 0 || s.overage() > 0 {
		lines = append(lines, fmt.Sprintf("That is %s included, %s of top-ups and %s of overage.",
			amount(s.Included), amount(s.TopUps), amount(s.overage())))
	}
	if o := s.Override; o != nil {
		lines = append(lines, fmt.Sprintf("Those numbers came from an override for %s (%s), which %s set because: %s",
			o.Subject, o.Terms(), cmp.Or(o.By, "somebody"), o.Reason))
	}
	if s.Degraded && s.Code != algo.Unavailable.String() {
		lines = append(lines, "Redis did not answer, so this instance decided alone, from its share of the limit.")
	}
	return lines
}
