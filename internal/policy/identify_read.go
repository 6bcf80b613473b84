package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
)

var identifyKeys = keys[Identify]{
	{"trusted_proxies", func(r *reader, to *Identify, e entry) {
		to.Client.TrustedProxies = list(r, splitNetworks(e), parseNetwork)
	}},
	{"client_ip_header", func(r *reader, to *Identify, e entry) { to.Client.Header = scalar(r, e, parseHeader) }},
	{"ipv6_prefix", func(r *reader, to *Identify, e entry) { to.Client.IPv6Prefix = scalar(r, e, parsePrefixLength) }},
	{"sources", func(r *reader, to *Identify, e entry) { to.Sources = mappings(r, e, "a source", readSource) }},
	{"required", func(r *reader, to *Identify, e entry) { to.Required = scalar(r, e, parseBool) }},
}

var sourceKeys = keys[IdentitySource]{
	{"api_key", func(r *reader, to *IdentitySource, e entry) {
		to.APIKey = &APIKey{Header: "X-Api-Key"}
		apiKeyKeys.read(r, to.APIKey, e)
	}},
	{"jwt", func(r *reader, to *IdentitySource, e entry) { to.JWT = readJWT(r, e) }},
	{"lookup", func(r *reader, to *IdentitySource, e entry) {
		to.Lookup = &Lookup{Header: "Authorization", Timeout: 200 * time.Millisecond, Cache: time.Minute}
		to.Lookup.Outage.StaleFor = defaultStaleFor
		f := lookupKeys.read(r, to.Lookup, e)
		f.require(r, e, "url")
		if !f.has("cache_denied") {
			to.Lookup.CacheDenied = min(to.Lookup.Cache, time.Minute)
		}
	}},
	{"headers", func(r *reader, to *IdentitySource, e entry) {
		to.Headers = &Headers{readBindings(r, e, "{tenant: X-Tenant}", parseHeader)}
	}},
}

var apiKeyKeys = keys[APIKey]{
	{"header", func(r *reader, to *APIKey, e entry) { to.Header = scalar(r, e, parseHeader) }},
	{"file", func(r *reader, to *APIKey, e entry) { to.File = scalar(r, e, r.parsePath) }},
}

var jwtKeys = keys[JWT]{
	{"header", func(r *reader, to *JWT, e entry) { to.Header = scalar(r, e, parseHeader) }},
	{"jwks", func(r *reader, to *JWT, e entry) { to.JWKS = scalar(r, e, r.parseURLOrPath) }},
	{"issuer", func(r *reader, to *JWT, e entry) { to.Issuers = filledList(r, e, parseFilled) }},
	{"tenants", func(r *reader, to *JWT, e entry) { to.Tenants = filledList(r, e, parseTenant) }},
	{"audience", func(r *reader, to *JWT, e entry) { to.Audiences = filledList(r, e, parseFilled) }},
	{"algorithms", func(r *reader, to *JWT, e entry) { to.Algorithms = filledList(r, e, parseJWTAlgorithm) }},
	{"claims", func(r *reader, to *JWT, e entry) { to.Claims = readBindings(r, e, "{user: sub}", parseFilled) }},
	{"stale_for", func(r *reader, to *JWT, e entry) { to.Outage.StaleFor = scalar(r, e, parseRetention) }},
	{"on_failure", func(r *reader, to *JWT, e entry) {
		to.Outage.Anonymous = scalar(r, e, identityFailureModes.parse) == Anonymous
	}},
}

var lookupKeys = keys[Lookup]{
	{"header", func(r *reader, to *Lookup, e entry) { to.Header = scalar(r, e, parseHeader) }},
	{"url", func(r *reader, to *Lookup, e entry) { to.URL = scalar(r, e, parseURL) }},
	{"timeout", func(r *reader, to *Lookup, e entry) { to.Timeout = scalar(r, e, durationUpTo(time.Minute, "1min")) }},
	{"cache", func(r *reader, to *Lookup, e entry) { to.Cache = scalar(r, e, durationUpTo(week, "7 days")) }},
	{"cache_denied", func(r *reader, to *Lookup, e entry) { to.CacheDenied = scalar(r, e, parseRetention) }},
	{"headers", readLookupHeaders},
	{"stale_for", func(r *reader, to *Lookup, e entry) { to.Outage.StaleFor = scalar(r, e, parseRetention) }},
	{"on_failure", func(r *reader, to *Lookup, e entry) {
		to.Outage.Anonymous = scalar(r, e, identityFailureModes.parse) == Anonymous
	}},
}

const defaultStaleFor = time.Hour

var identityFailureModes = choices[string]{"refuse", Anonymous}

// parseRetention reads how long something is kept, which may be not at all.
func parseRetention(text string) (time.Duration, error) {
	length, err := ParseDuration(text)
	if err == nil && length > week {
		err = fmt.Errorf("%s is not from 0 to 7 days", quote(text))
	}
	return length, err
}

// jwtAlgorithms has no HS256 and the like: whoever can check such a token can also make one.
var jwtAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

func readIdentify(r *reader, identify *Identify, e entry) {
	f := identifyKeys.read(r, identify, e)
	for _, source := range identify.Sources {
		if source.Headers != nil && len(identify.Client.TrustedProxies) == 0 && !f.faulty["trusted_proxies"] {
			r.errs.Add(source.Source.Pos(), "headers are believed only from trusted_proxies, and there are none; "+
				"list your proxies, as in trusted_proxies: [10.0.0.0/8]")
		}
		if identify.Required && source.Outage().Anonymous {
			r.errs.Add(source.Source.Pos(), "on_failure: anonymous lets in callers whom required keeps out; remove one")
		}
	}
}

func readSource(r *reader, e entry) IdentitySource {
	source := IdentitySource{Source: Source{e}}
	f := sourceKeys.read(r, &source, e)
	if len(f.entries) > 1 || len(e.Value.Entries) == 0 && !f.unread {
		r.errs.Add(e.Pos, "a source is exactly one of %s; start each with a dash",
			english.WordSeries(sourceKeys.names(), "and"))
	}
	return source
}

func readBindings(r *reader, e entry, example string, parse func(string) (string, error)) []Binding {
	entries, ok := mapping(r, e, "attributes such as "+example)
	if ok && len(entries) == 0 {
		r.errs.Add(e.Pos, "%s is empty; write attributes such as %s", e.Key, example)
	}
	bindings := make([]Binding, len(entries))
	for i, child := range entries {
		attr, err := ParseAttr(child.Key)
		if err != nil || !slices.Contains(identityKinds, attr.Kind) {
			r.errs.Add(child.Pos, "a source cannot give %s; %s", quote(child.Key),
				suggest(strings.ToLower(child.Key), []string{"key", "user", "tenant", "plan", "attr.NAME"}))
		}
		bindings[i] = Binding{attr, scalar(r, child, parse)}
	}
	return bindings
}

func parsePrefixLength(text string) (int, error) {
	bits, err := strconv.Atoi(strings.TrimPrefix(text, "/"))
	if err != nil || bits < 1 || bits > 128 {
		return 0, fmt.Errorf("%s is not a prefix length; write 1 to 128", quote(text))
	}
	return bits, nil
}

func parseJWTAlgorithm(text string) (string, error) {
	i := slices.IndexFunc(jwtAlgorithms, func(name string) bool { return strings.EqualFold(name, text) })
	if i < 0 {
		return "", fmt.Errorf("%s is not an algorithm with a public key; write %s",
			quote(text), english.WordSeries(jwtAlgorithms, "or"))
	}
	return jwtAlgorithms[i], nil
}

func (r *reader) parsePath(text string) (string, error) {
	path := text
	if text != "" && !filepath.IsAbs(text) {
		path = filepath.Join(r.folder, text)
	}
	if !r.expanded && strings.Contains(text, "${") {
		if _, err := os.Stat(path); err != nil { // no file has this very name, so it is read again with variables
			return "", err
		}
	}
	return parseFilled(path)
}

func (r *reader) parseURLOrPath(text string) (string, error) {
	if strings.Contains(text, "://") {
		return parseURL(text)
	}
	return r.parsePath(text)
}
