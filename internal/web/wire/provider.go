package wire

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// Provider is an LLM API whose SDKs read errors and quota headers only in its own shape. The zero value is none.
type Provider uint8

// The providers.
const (
	OpenAI Provider = iota + 1
	Anthropic
	Gemini
)

// longestSleep is the longest wait, in seconds, that an SDK is left to sleep through. Some sleep for as long
// as they are told, and others ignore a Retry-After of more than a minute and retry too soon.
const longestSleep = 60

// ProviderOf returns the provider whose SDK sent a request, or 0.
func ProviderOf(h http.Header) Provider {
	switch {
	case h["Anthropic-Version"] != nil:
		return Anthropic
	case strings.Contains(h.Get("X-Goog-Api-Client"), "genai"):
		return Gemini
	case strings.Contains(h.Get("User-Agent"), "OpenAI/"): // also AsyncOpenAI and AzureOpenAI
		return OpenAI
	}
	return 0
}

// Adapt returns r as the provider's SDKs need it.
func (p Provider) Adapt(r Refusal) Refusal {
	if p == 0 || r.RetryAfter <= longestSleep {
		return r
	}
	r.Detail = strings.Replace(r.Detail, fmt.Sprintf(" in %d s.", r.RetryAfter), " in "+Roughly(r.RetryAfter)+".", 1)
	// Google's SDKs go by the status alone. This is the one that Gemini gives when a project's credit is spent.
	if p == Gemini && r.Code == "quota_exceeded" && r.Status == http.StatusTooManyRequests {
		r.Status = http.StatusPaymentRequired
	}
	return r
}

// Roughly writes a wait in two units at most, rounded up.
func Roughly(seconds int64) string {
	minutes := (seconds + 59) / 60
	hours := (minutes + 59) / 60
	switch {
	case seconds <= 60:
		return fmt.Sprintf("%d s", seconds)
	case minutes < 60:
		return fmt.Sprintf("%d min", minutes)
	case hours < 48:
		return strings.TrimSuffix(fmt.Sprintf("%d h %d min", minutes/60, minutes%60), " 0 min")
	default:
		return strings.TrimSuffix(fmt.Sprintf("%d days %d h", hours/24, hours%24), " 0 h")
	}
}

// SetHeaders tells the provider's SDKs whether to retry a refusal, and gives them its id.
func (p Provider) SetHeaders(h http.Header, r *Refusal) {
	if p == 0 {
		return
	}
	upstreamFailed := r.Status == http.StatusBadGateway || r.Status == http.StatusGatewayTimeout
	h.Set("X-Should-Retry", strconv.FormatBool(upstreamFailed || r.RetryAfter > 0 && r.RetryAfter <= longestSleep))
	if p == Anthropic && r.RequestID != "" {
		h.Set("Request-Id", r.RequestID)
	}
}

// Write is [Refusal.Write] in the provider's shape.
func (p Provider) Write(w http.ResponseWriter, method string, r Refusal) {
	r = p.Adapt(r)
	p.SetHeaders(w.Header(), &r)
	r.Write(w, method, "application/json", p.Body(&r))
}

type object = map[string]any

// Body encodes r as the provider encodes its own errors.
func (p Provider) Body(r *Refusal) []byte {
	names, listed := errorNames[r.Status]
	switch {
	case !listed && r.Status >= http.StatusInternalServerError:
		names = errorNames[http.StatusInternalServerError]
	case !listed:
		names = errorNames[http.StatusBadRequest]
	}
	var document object
	switch p {
	case Anthropic:
		document = anthropicError(r, names.anthropic)
	case Gemini:
		document = geminiError(r, names.gemini)
	default:
		document = openAIError(r, names.openAI)
	}
	body, _ := json.Marshal(document) //nolint:errchkjson // strings and integers always encode
	return append(body, '\n')
}

// errorNames has what each provider calls an error of a status.
var errorNames = map[int]struct{ openAI, anthropic, gemini string }{
	http.StatusBadRequest:            {"invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"},
	http.StatusUnauthorized:          {"invalid_request_error", "authentication_error", "UNAUTHENTICATED"},
	http.StatusPaymentRequired:       {"insufficient_quota", "billing_error", "RESOURCE_EXHAUSTED"},
	http.StatusForbidden:             {"invalid_request_error", "permission_error", "PERMISSION_DENIED"},
	http.StatusRequestEntityTooLarge: {"invalid_request_error", "request_too_large", "INVALID_ARGUMENT"},
	http.StatusTooManyRequests:       {"rate_limit_error", "rate_limit_error", "RESOURCE_EXHAUSTED"},
	http.StatusInternalServerError:   {"server_error", "api_error", "INTERNAL"},
	http.StatusBadGateway:            {"server_error", "api_error", "UNAVAILABLE"},
	http.StatusServiceUnavailable:    {"server_error", "overloaded_error", "UNAVAILABLE"},
	http.StatusGatewayTimeout:        {"server_error", "timeout_error", "DEADLINE_EXCEEDED"},
}

func openAIError(r *Refusal, kind string) object {
	code := r.Code
	// Programs tell a spent budget, and a wrong key, by OpenAI's own codes.
	switch {
	case code == "credits_exhausted", code == "quota_exceeded" && r.RetryAfter > longestSleep:
		kind = "insufficient_quota"
		code = kind
	case code == "identity_required":
		code = "invalid_api_key"
	}
	return object{"error": object{"message": r.Detail, "type": kind, "param": nil, "code": code}}
}

func anthropicError(r *Refusal, kind string) object {
	fault := object{"type": kind, "message": r.Detail, "details": object{"error_code": r.Code}}
	document := object{"type": "error", "error": fault, "request_id": nil}
	if r.RequestID != "" {
		document["request_id"] = r.RequestID
	}
	return document
}

// geminiError is a google.rpc.Status. It holds the request's id, since Google's SDKs show no headers of an error.
func geminiError(r *Refusal, status string) object {
	const types = "type.googleapis.com/google.rpc."
	details := []object{{"@type": types + "ErrorInfo", "reason": strings.ToUpper(r.Code), "domain": "weir"}}
	if r.RetryAfter > 0 {
		details = append(details, object{"@type": types + "RetryInfo", "retryDelay": fmt.Sprintf("%ds", r.RetryAfter)})
	}
	if r.RequestID != "" {
		details = append(details, object{"@type": types + "RequestInfo", "requestId": r.RequestID})
	}
	// A struct, so that the message comes first: the SDKs show the whole document to people.
	return object{"error": struct {
		Code    int      `json:"code"`
		Message string   `json:"message"`
		Status  string   `json:"status"`
		Details []object `json:"details"`
	}{r.Status, r.Detail, status, details}}
}
