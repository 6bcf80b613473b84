package route

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"
)

// A Table finds the routes of a request. It is immutable, and its cost does not grow with routes that do not match.
type Table struct {
	anyHost *node
	hosts   map[string]*node
	entries []entry
	longest int // the most bytes in which a request can spell a literal

	byPath func() *Table // each pattern as a route of its own, for any method and host
}

// An entry is one pattern of one route.
type entry struct {
	pattern *Pattern
	route   int
	rank    int // its place among all patterns
}

// A node is a place in a trie of path segments.
type node struct {
	literals map[string]*node
	wildcard *node
	mixed    map[string][]branch // by the literal that they start with
	starts   []int               // the lengths of those literals
	exact    []entry
	subtrees []entry
}

// A branch leads on from the segments that have its literals.
type branch struct {
	literals [][]byte
	next     *node
}

func (n *node) mixedChild(literals [][]byte) *node {
	start := string(literals[0])
	for _, b := range n.mixed[start] {
		if slices.EqualFunc(b.literals, literals, bytes.Equal) {
			return b.next
		}
	}
	if n.mixed == nil {
		n.mixed = map[string][]branch{}
	}
	if !slices.Contains(n.starts, len(start)) {
		n.starts = append(n.starts, len(start))
	}
	next := &node{}
	n.mixed[start] = append(n.mixed[start], branch{literals, next})
	return next
}

// NewTable builds the table in which route i has the patterns routes[i].
func NewTable(routes [][]*Pattern) *Table {
	t := &Table{anyHost: &node{}, hosts: map[string]*node{}}
	t.byPath = sync.OnceValue(func() *Table {
		var paths [][]*Pattern
		for _, p := range slices.Concat(routes...) {
			paths = append(paths, []*Pattern{p.pathOnly()})
		}
		return NewTable(paths)
	})
	for route, patterns := range routes {
		for _, p := range patterns {
			for _, form := range p.forms() {
				t.add(entry{pattern: form, route: route, rank: len(t.entries)})
			}
		}
	}
	return t
}

func (t *Table) add(e entry) {
	t.entries = append(t.entries, e)
	n := t.anyHost
	if e.pattern.host != "" {
		n = child(t.hosts, e.pattern.host)
	}
	for _, s := range e.pattern.segments {
		if s.mixed != nil {
			n = n.mixedChild(s.mixed.folded)
			continue
		}
		if s.wildcard != "" {
			n.wildcard = cmp.Or(n.wildcard, &node{})
			n = n.wildcard
			continue
		}
		if n.literals == nil {
			n.literals = map[string]*node{}
		}
		n = child(n.literals, s.folded)
		// The Kelvin sign folds to one byte, and is nine when escaped.
		t.longest = max(t.longest, len("%E2%84%AA")*len(s.folded))
	}
	if e.pattern.subtree {
		n.subtrees = append(n.subtrees, e)
	} else {
		n.exact = append(n.exact, e)
	}
}

func child(children map[string]*node, name string) *node {
	if children[name] == nil {
		children[name] = &node{}
	}
	return children[name]
}

// Match appends to dst one Match for each route that the request belongs to, in route order.
//
// A path with too many readings to try belongs, though not for certain, to every route of its method and host.
func (t *Table) Match(dst []Match, method, host, escapedPath string) []Match {
	if len(t.entries) == 0 {
		return dst
	}
	s := search{table: t, method: strings.ToUpper(method), path: escapedPath}
	if len(t.hosts) > 0 {
		s.host = bareHost(host)
	}
	if !strings.HasPrefix(s.path, "/") {
		s.path = "/" + s.path
	}
	s.asSent = s.method == method && s.path == escapedPath
	if isPlain(s.path) {
		return s.run(dst)
	}
	return s.runEveryReading(dst)
}

// MatchPath returns a Match for each pattern that has this path, whatever its method and host.
// Their Route numbers the patterns, and not the routes.
func (t *Table) MatchPath(escapedPath string) []Match {
	return t.byPath().Match(nil, "", "", escapedPath)
}

// A search looks one reading of a request up.
type search struct {
	table              *Table
	method, host, path string
	asSent             bool
	start              int // where this reading's matches begin
}

func (s *search) run(dst []Match) []Match {
	s.start = len(dst)
	dst = s.walk(dst, s.table.anyHost, s.path)
	if root := s.table.hosts[s.host]; root != nil {
		dst = s.walk(dst, root, s.path)
	}
	slices.SortFunc(dst[s.start:], func(a, b Match) int { return a.entry.rank - b.entry.rank })
	merged := dst[:s.start]
	for _, m := range dst[s.start:] {
		merged = s.add(merged, m)
	}
	return merged
}

// add appends m, or merges it with the last match if that is of the same route. The earlier pattern gives the values.
func (s *search) add(dst []Match, m Match) []Match {
	if len(dst) == s.start || dst[len(dst)-1].Route != m.Route {
		return append(dst, m)
	}
	last := &dst[len(dst)-1]
	last.AsSent = last.AsSent || m.AsSent
	if m.entry.rank < last.entry.rank {
		last.entry = m.entry
	}
	return dst
}

// walk visits no node twice, so it never backtracks further than the trie is large.
func (s *search) walk(dst []Match, n *node, rest string) []Match {
	dst = s.collect(dst, n.subtrees)
	if len(rest) <= len("/") {
		return s.collect(dst, n.exact)
	}
	text, rest := nextSegment(rest)
	if n.literals != nil && len(text) <= s.table.longest {
		var buffer [128]byte
		if next := n.literals[string(appendFolded(buffer[:0], unescape(text)))]; next != nil {
			dst = s.walk(dst, next, rest)
		}
	}
	if n.wildcard != nil {
		dst = s.walk(dst, n.wildcard, rest)
	}
	if n.mixed != nil {
		dst = s.walkMixed(dst, n, text, rest)
	}
	return dst
}

func (s *search) walkMixed(dst []Match, n *node, text, rest string) []Match {
	var buffer [128]byte
	folded := appendFolded(buffer[:0], unescape(text))
	for _, length := range n.starts {
		if length >= len(folded) {
			continue
		}
		for _, b := range n.mixed[string(folded[:length])] {
			if split(folded, b.literals, nil) {
				dst = s.walk(dst, b.next, rest)
			}
		}
	}
	return dst
}

func (s *search) collect(dst []Match, entries []entry) []Match {
	for i := range entries {
		if e := &entries[i]; e.pattern.takes(s.method) {
			asSent := s.asSent && e.pattern.spells(s.path)
			dst = s.add(dst, Match{Route: e.route, Certain: true, AsSent: asSent, entry: e, reading: s.path})
		}
	}
	return dst
}

func (s *search) runEveryReading(dst []Match) []Match {
	paths, complete := readings(s.path)
	var found []Match
	for _, s.path = range paths {
		found = s.run(found)
		s.asSent = false
	}
	if !complete {
		for _, e := range s.table.entries {
			if e.pattern.takes(s.method) && (e.pattern.host == "" || e.pattern.host == s.host) {
				found = append(found, Match{Route: e.route})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Match) int { return a.Route - b.Route })
	for len(found) > 0 {
		// Values come from the shortest reading, so that padding such as ";x" does not make a new key.
		best := found[0]
		n := 1
		for ; n < len(found) && found[n].Route == best.Route; n++ {
			if m := found[n]; m.reading != "" && len(m.reading) < len(best.reading) {
				best = m
			}
		}
		best.Certain = complete && n == len(paths)
		best.AsSent = best.Certain && found[0].AsSent
		best.Ambiguous = !complete || slices.ContainsFunc(found[:n], best.disagrees)
		dst = append(dst, best)
		found = found[n:]
	}
	return dst
}
