package hint

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// body is the parts of a JSON body that speak of limits. Numbers are raw, so that a malformed one is not read as 0.
type body struct {
	Message    string                     `json:"message"`
	RetryAfter json.RawMessage            `json:"retry_after"`
	Data       map[string]json.RawMessage `json:"data"`
	Errors     []graphQLError             `json:"errors"`
	Extensions struct {
		Cost struct {
			Requested json.RawMessage `json:"requestedQueryCost"`
			Actual    json.RawMessage `json:"actualQueryCost"`
			Bucket    struct {
				Size      json.RawMessage `json:"maximumAvailable"`
				Available json.RawMessage `json:"currentlyAvailable"`
				Rate      json.RawMessage `json:"restoreRate"`
			} `json:"throttleStatus"`
		} `json:"cost"`
	} `json:"extensions"`
}

type graphQLError struct {
	Message    string `json:"message"`
	Type       string `json:"type"`
	Extensions struct {
		Code       string          `json:"code"`
		RetryAfter json.RawMessage `json:"retry_after"`
	} `json:"extensions"`
}

// throttleCodes leaves out MAX_COST_EXCEEDED and its like, where waiting does not help.
var throttleCodes = []string{
	"throttled", "rate_limit", "rate_limited", "ratelimited", "too_many_requests",
	"rate_limit_exceeded", "quota_exceeded", "concurrency_limit_exceeded",
}

func readBody(text []byte) *body {
	var b body
	if len(text) > 0 {
		_ = json.Unmarshal(text, &b) // members of the wrong type are skipped, and text that is not JSON says nothing
	}
	return &b
}

// throttled is false if any data came, since part of the request was then carried out.
func (b *body) throttled() bool {
	for _, value := range b.Data {
		if string(value) != "null" {
			return false
		}
	}
	return slices.ContainsFunc(b.Errors, func(e graphQLError) bool {
		return slices.Contains(throttleCodes, strings.ToLower(e.Extensions.Code)) ||
			slices.Contains(throttleCodes, strings.ToLower(e.Type)) || namesRateLimit(e.Message)
	})
}

// namesRateLimit knows GitHub's messages, which for a secondary limit may be the only sign.
func namesRateLimit(message string) bool {
	message = strings.ToLower(message)
	return strings.Contains(message, "secondary rate limit") || strings.Contains(message, "rate limit exceeded")
}

func (b *body) wait() time.Duration {
	wait := duration(string(b.RetryAfter), time.Second)
	for _, e := range b.Errors {
		wait = max(wait, duration(string(e.Extensions.RetryAfter), time.Second))
	}
	cost := &b.Extensions.Cost
	requested, available, rate := number(cost.Requested), number(cost.Bucket.Available), number(cost.Bucket.Rate)
	if wait == Unknown && available >= 0 && requested > available && rate > 0 {
		return scale((requested-available)/rate, time.Second)
	}
	return wait
}

// limits reads Shopify's bucket of points. Its rate may be a fraction, so the window is the time that it takes to fill.
func (b *body) limits() []Limit {
	cost := &b.Extensions.Cost
	size, available, rate := number(cost.Bucket.Size), number(cost.Bucket.Available), number(cost.Bucket.Rate)
	if whole(size) == Unknown || whole(available) == Unknown {
		return nil
	}
	l := newLimit("")
	l.Unit, l.Burst, l.Remaining, l.Cost = "points", whole(size), whole(available), whole(number(cost.Actual))
	if rate > 0 && scale(size/rate, time.Second) > 0 {
		l.Quota, l.Window = l.Burst, scale(size/rate, time.Second)
		l.Reset = scale(max(size-available, 0)/rate, time.Second)
	}
	return []Limit{l}
}

func number(raw json.RawMessage) float64 { return decimal(string(raw)) }
