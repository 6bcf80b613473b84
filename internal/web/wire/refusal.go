package wire

import (
	"net/http"
	"strconv"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/money"
)

// Refusal is why a request is turned away, apart from how that is encoded.
type Refusal struct {
	Status     int
	Code       string
	Detail     string   // a sentence or two for people; it holds the limit's name unescaped
	RetryAfter int64    // whole seconds, or 0 if waiting cannot help
	Resource   string   // the limit that refused for longest, as headers name it
	Violated   []string // every limit that refused, as headers name them
	RequestID  string   // "" where there is no policy
	Facts      *Facts   // of Resource; nil unless the policy's wording needs them
}

// causes has each verdict's status, and the words before and after the limit's name.
var causes = [...]struct {
	status        int
	before, after string
}{
	algo.RateExceeded:        {http.StatusTooManyRequests, `The rate limit "`, `" is used up.`},
	algo.QuotaExceeded:       {http.StatusTooManyRequests, `The quota "`, `" is used up.`},
	algo.ConcurrencyExceeded: {http.StatusTooManyRequests, `The limit "`, `" allows no more requests at once.`},
	algo.Overloaded:          {http.StatusServiceUnavailable, `The service is too busy to admit more under "`, `".`},
	algo.Unavailable:         {http.StatusServiceUnavailable, `The limit "`, `" cannot be checked at the moment.`},
	algo.TooCostly:           {http.StatusBadRequest, `The request costs more than the limit "`, `" ever allows.`},
	algo.Blocked:             {http.StatusForbidden, `The limit "`, `" allows no requests.`},
	algo.CreditsExhausted:    {http.StatusPaymentRequired, `The balance of "`, `" is too low for this request.`},
}

// Refuse returns the refusal that standings amount to, and does not keep them.
// At least one of them must have refused.
func Refuse(standings []Standing) Refusal {
	s := tightest(standings)
	verdict := s.Result.Verdict
	cause := &causes[verdict]
	r := Refusal{Status: cause.status, Code: verdict.String(), Resource: s.Limit.label}
	advice := ""
	if !verdict.Final() {
		r.RetryAfter = max(1, Seconds(s.Result.RetryAfter))
		advice = " Try again in " + strconv.FormatInt(r.RetryAfter, 10) + " s."
	}
	r.Detail = cause.before + s.Limit.name + cause.after + s.moneyLeft() + advice
	for i := range standings {
		if standings[i].refused() {
			r.Violated = append(r.Violated, standings[i].Limit.label)
		}
	}
	return r
}

// SetHeaders sets what every refusal has, whatever its body and the header families.
func (r *Refusal) SetHeaders(h http.Header) {
	v := []string{"no-store", r.Resource, strconv.FormatInt(r.RetryAfter, 10), r.RequestID}
	if r.RequestID != "" {
		h[RequestIDHeader] = v[3:4:4]
	}
	h["Cache-Control"] = v[0:1:1]
	h[keys[xResource]] = v[1:2:2]
	if r.RetryAfter > 0 {
		h["Retry-After"] = v[2:3:3]
	} else {
		delete(h, "Retry-After")
	}
}

// Write answers a request of the given method with the refusal and this body.
// Set the quota headers first.
func (r *Refusal) Write(w http.ResponseWriter, method, contentType string, body []byte) {
	h := w.Header()
	r.SetHeaders(h)
	v := []string{contentType, "nosniff", strconv.Itoa(len(body))}
	h["Content-Type"] = v[0:1:1]
	h["X-Content-Type-Options"] = v[1:2:2]
	h["Content-Length"] = v[2:3:3]
	w.WriteHeader(r.Status)
	if method != http.MethodHead {
		_, _ = w.Write(body) // it fails only if the caller has gone
	}
}

// moneyLeft returns a sentence for a limit in money, which may refuse a dear request long before it is empty.
func (s *Standing) moneyLeft() string {
	if !s.hasNumbers() || !s.Limit.rule.Money || s.Result.Verdict == algo.Blocked {
		return ""
	}
	left := " It has " + money.USD.Format(s.Result.Remaining) + " left"
	if s.Limit.rule.IsBalance() {
		return left + "."
	}
	return left + " of " + s.Limit.size + "."
}
