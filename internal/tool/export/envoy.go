package export

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/clientip"
	"github.com/weir/weir/internal/xslices"
)

// baseTimeout leaves room for the default --store-timeout, which Envoy's own 20 ms would not.
const baseTimeout = 250 * time.Millisecond

// EnvoyParts are what Envoy can write: a whole bootstrap file, or one piece for a configuration that exists.
var EnvoyParts = []string{"all", "filter", "actions", "replies", "cluster"}

// otherStatuses are those that a refusal can have besides 429.
var otherStatuses = []int{400, 401, 402, 403, 500, 503}

// Endpoint is a host name or address, and a port.
type Endpoint struct {
	Host string
	Port uint16
}

// EnvoyOptions say what Envoy writes.
type EnvoyOptions struct {
	Part      string
	Listen    netip.AddrPort
	Weir, API Endpoint
	Token     string
}

var environmentFormat = regexp.MustCompile(`^%ENVIRONMENT\(\w+\)%$`)

// HasSecret reports whether Token is the secret itself, and not the name of a variable of Envoy's that holds it.
func (o EnvoyOptions) HasSecret() bool {
	return o.Token != "" && !environmentFormat.MatchString(o.Token)
}

//go:embed envoy.yaml.tmpl
var envoyTemplate string

// Envoy returns the Envoy configuration that asks Weir about each request, and notes for whoever installs it.
func Envoy(p *policy.Policy, options EnvoyOptions) (text string, notes []string, err error) {
	if options.HasSecret() { // Envoy reads a header's value as a format
		options.Token = strings.ReplaceAll(options.Token, "%", "%%")
	}
	data := struct {
		EnvoyOptions
		Headers, Joined []string
		Own             []string
		Statuses        []int
		Timeout         string
	}{
		EnvoyOptions: options, Headers: headersRead(p), Joined: headersNamed(p), Statuses: statusesOf(p),
		Own:     xslices.Map(p.Response.OwnHeaderKeys, strings.ToLower),
		Timeout: fmt.Sprintf("%.3fs", (baseTimeout + longestWait(p)).Seconds()),
	}
	pieces := template.New("")
	render := func(name string, indent int) (string, error) {
		var out strings.Builder
		err := pieces.ExecuteTemplate(&out, name, data)
		return strings.ReplaceAll(strings.TrimSpace(out.String()), "\n", "\n"+strings.Repeat(" ", indent)), err
	}
	// A string in JSON is one in YAML too.
	quote := func(text string) (string, error) {
		quoted, err := json.Marshal(text)
		return string(quoted), err
	}
	template.Must(pieces.Funcs(template.FuncMap{"piece": render, "quote": quote}).Parse(envoyTemplate))
	text, err = render(options.Part, 0)
	return text + "\n", notesOn(p), err
}

// statusesOf adds the policy's own statuses to otherStatuses. Envoy is never told to refuse with 200.
func statusesOf(p *policy.Policy) []int {
	statuses := append(slices.Clone(otherStatuses), p.Response.Status)
	for _, limit := range p.Limits {
		statuses = append(statuses, limit.Response.Status)
	}
	slices.Sort(statuses)
	return slices.DeleteFunc(slices.Compact(statuses), func(status int) bool {
		return status < http.StatusBadRequest || status == http.StatusTooManyRequests
	})
}

// headersRead returns, in lower case, each header that can change a decision or its answer.
func headersRead(p *policy.Policy) []string {
	// These tell a CORS preflight from a request.
	names := []string{"origin", "access-control-request-method", "authorization", "cookie"}
	if slices.ContainsFunc(p.Routes, func(r *policy.Route) bool { return r.GraphQL != nil }) {
		names = append(names, "accept", "upgrade")
	}
	names = append(names, headersNamed(p)...)
	slices.Sort(names)
	return slices.Compact(names)
}

// headersNamed returns, in lower case, the headers that say who calls or pick a count. Each of their lines matters.
func headersNamed(p *policy.Policy) []string {
	names := slices.Concat(p.Identify.CredentialHeaders(), p.Identify.BelievedHeaders())
	if client := p.Identify.Client; len(client.TrustedProxies) > 0 {
		names = append(names, cmp.Or(client.Header, clientip.DefaultHeader))
	}
	for _, limit := range p.Limits {
		attrs := xslices.Map(limit.When, func(c policy.Condition) policy.Attr { return c.Attr })
		for _, tier := range limit.AllTiers() {
			attrs = append(attrs, tier.Per...)
		}
		for _, attr := range attrs {
			if attr.Kind == policy.AttrHeader {
				names = append(names, attr.Name)
			}
		}
	}
	names = xslices.Map(names, strings.ToLower)
	slices.Sort(names)
	return slices.Compact(names)
}

// longestWait is how long Weir may hold an answer for lookups, and then for a leaky bucket's turn.
func longestWait(p *policy.Policy) (wait time.Duration) {
	for _, limit := range p.Limits {
		for _, tier := range limit.AllTiers() {
			wait = max(wait, algo.Duration(tier.Rule.MaxWait))
		}
	}
	for _, source := range p.Identify.Sources {
		if source.Lookup != nil {
			wait += source.Lookup.QueueWait() + source.Lookup.Timeout
		}
	}
	return wait
}

func notesOn(p *policy.Policy) (notes []string) {
	if spots := enforce.BlindSpots(p); len(spots) > 0 {
		notes = append(notes, "Envoy shows Weir neither the body nor the response. Requests that meet these limits "+
			"are refused, so send their routes through Weir's proxy: "+strings.Join(spots, ", ")+".")
	}
	if names := p.Identify.BelievedHeaders(); len(names) > 0 {
		notes = append(notes, "If trusted_proxies has Envoy's address, a filter before this one must overwrite these "+
			"headers, or a client can say who it is: "+strings.Join(names, ", ")+".")
	}
	if p.Capacity != nil {
		notes = append(notes, "The policy's capacity is not applied to requests that Envoy asks about.")
	}
	return notes
}
