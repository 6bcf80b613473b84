package tune

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/tool/accesslog"
	"github.com/weir/weir/internal/web/route"
)

const (
	maxRoutes  = 8
	maxPlans   = 20
	maxCounted = 10_000 // names that are counted at once
	routeShare = 50     // a route has at least one request in so many
)

var plainPrefix = regexp.MustCompile(`^(?:/[a-z0-9][a-z0-9._-]*)*/[a-z][a-z0-9_-]*$`)

// frequencies counts names in bounded memory, by the algorithm of Misra and Gries: when it is full, a new
// name takes one from every count, so that rare names drop out and common ones stay.
type frequencies map[string]*int64

func (f frequencies) add(name string) {
	if count := f[name]; count != nil {
		*count++
		return
	}
	if len(f) < maxCounted {
		f[strings.Clone(name)] = new(int64(1))
		return
	}
	maps.DeleteFunc(f, func(_ string, count *int64) bool {
		*count--
		return *count == 0
	})
}

// commonest returns at most n of the names that keep accepts.
func (f frequencies) commonest(n int, keep func(name string, count int64) bool) []string {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(f)), func(name string) bool { return !keep(name, *f[name]) })
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(*f[b], *f[a]), cmp.Compare(a, b)) })
	return names[:min(n, len(names))]
}

// discover returns a policy with only the routes and plans that a log shows.
func discover(pass Pass) (*policy.Policy, error) {
	prefixes := frequencies{}
	plans := frequencies{}
	var total int64
	err := pass("finding routes", func(e *accesslog.Entry) error {
		total++
		prefixes.add(strings.ToLower(prefixOf(e.Path)))
		if e.Plan != "" {
			plans.add(strings.ToLower(e.Plan))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	isRoute := func(prefix string, count int64) bool {
		// A route with every request would only repeat the general limit.
		return count*routeShare >= total && count < total && len(prefix) < 50 && plainPrefix.MatchString(prefix)
	}
	isPlan := func(name string, _ int64) bool { return name != policy.Anonymous && policy.IsLabel(name) }

	found := new(policy.Policy)
	taken := map[string]bool{}
	for _, prefix := range prefixes.commonest(maxRoutes, isRoute) {
		name := prefix[strings.LastIndexByte(prefix, '/')+1:]
		if taken[name] {
			name = strings.ReplaceAll(prefix[1:], "/", "_")
		}
		pattern, _ := route.Parse(prefix + "/") // a plain prefix is always a pattern
		found.Routes = append(found.Routes, &policy.Route{Name: freeName(name, taken), Patterns: []*route.Pattern{pattern}})
	}
	// Lint takes plans to be listed from the lowest to the highest, and the lower ones have more traffic as a rule.
	for _, name := range plans.commonest(maxPlans, isPlan) {
		found.Plans = append(found.Plans, &policy.Plan{Name: name, Weight: 1})
	}
	return found, nil
}

// prefixOf cuts a path after its first segment that says more than /api or /v2 do.
func prefixOf(path string) string {
	path, _, _ = strings.Cut(path, "?")
	if !strings.HasPrefix(path, "/") {
		return ""
	}
	for end := 0; ; {
		segment, _, more := strings.Cut(path[end+1:], "/")
		end += 1 + len(segment)
		if !more || !isPreamble(segment) {
			return path[:end]
		}
	}
}

// isPreamble is true of a segment such as api, rest, v2 or 1.0.
func isPreamble(segment string) bool {
	version := strings.TrimLeft(segment, "vV")
	return strings.EqualFold(segment, "api") || strings.EqualFold(segment, "rest") ||
		version != "" && '0' <= version[0] && version[0] <= '9' && (version != segment || strings.Contains(segment, "."))
}
