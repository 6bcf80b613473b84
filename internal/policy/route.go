package policy

import (
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/policy/yamltree"
	"github.com/weir/weir/internal/web/route"
)

// Route is one entry of routes: a class of endpoints.
type Route struct {
	Name      string
	Index     int
	Patterns  []*route.Pattern
	Exempt    bool
	OnFailure *count.FailureMode // nil if not set
	Body      *Envelope          // nil if not set
	GraphQL   *GraphQL           // nil if not set
	Limits    []*Limit           // those whose routes name this one, in file order
	Source    Source

	Upstreams     []*url.URL // where the proxy sends it, or nil
	SharedAccount bool       // its callers may reach all that the provider keeps under the upstream key
	HealthPath    string     // of those, or ""
}

const exampleRoute = "login: {match: POST /login}"

var routeKeys = keys[Route]{
	{"match", readPatterns},
	{"exempt", func(r *reader, to *Route, e entry) { to.Exempt = scalar(r, e, parseBool) }},
	{"shared_account", func(r *reader, to *Route, e entry) { to.SharedAccount = scalar(r, e, parseBool) }},
	{"on_store_failure", func(r *reader, to *Route, e entry) { to.OnFailure = new(scalar(r, e, failureModes.parse)) }},
	{"response", func(r *reader, to *Route, e entry) { routeResponseKeys.read(r, to, e) }},
	{"graphql", readGraphQL},
	{"upstream", readUpstream},
	{"upstream_health", readUpstreamHealth},
}

var routeResponseKeys = keys[Route]{
	{"body", func(r *reader, to *Route, e entry) { to.Body = readEnvelope(r, e) }},
}

func readRoutes(r *reader, e entry) []*Route {
	entries, _ := mapping(r, e, "named routes such as "+exampleRoute)
	routes := make([]*Route, len(entries))
	for i, child := range entries {
		routes[i] = &Route{Name: child.Key, Index: i, Source: Source{child}}
		r.routes.add(child.Key, routes[i])
		checkName(r, child, "route")
		child.Key = "the route " + quote(child.Key)
		if kind := child.Value.Kind; kind == yamltree.Scalar || kind == yamltree.List {
			readPatterns(r, routes[i], child)
		} else {
			routeKeys.read(r, routes[i], child).require(r, child, "match")
		}
	}
	return routes
}

func readPatterns(r *reader, to *Route, e entry) {
	before := len(r.errs)
	to.Patterns = filledList(r, e, route.Parse)
	r.badPattern = r.badPattern || len(r.errs) > before
	for _, name := range wildcardsOf(to) {
		r.wildcards[name] = true
	}
}

func wildcardsOf(routes ...*Route) []string {
	var names []string
	for _, named := range routes {
		for _, pattern := range named.Patterns {
			names = append(names, pattern.Wildcards()...)
		}
	}
	return names
}

// limitedRoute finds a route that a limit is to cover.
func (r *reader) limitedRoute(name string) (*Route, error) {
	named, err := r.routes.find(name)
	if err == nil && named.Exempt {
		return nil, fmt.Errorf("the route %s is exempt, so no limit covers it; remove it here, or its exempt", quote(name))
	}
	return named, err
}

// checkWildcard makes sure that path.NAME can have a value on these routes, or on any if there are none.
func (r *reader) checkWildcard(name string, routes []*Route) error {
	names := wildcardsOf(routes...)
	if r.badPattern || slices.Contains(names, name) || routes == nil && r.wildcards[name] {
		return nil
	}
	if routes == nil && len(r.errs) < maxSuggestions {
		names = slices.Sorted(maps.Keys(r.wildcards))
	}
	advice := fmt.Sprintf("write it in a pattern, as in /users/{%.64s}", name)
	if len(names) > 0 && len(r.errs) < maxSuggestions {
		advice = suggest(name, slices.Compact(slices.Sorted(slices.Values(names))))
	}
	return fmt.Errorf("no route of this limit has the wildcard %s; %s", quote(name), advice)
}
