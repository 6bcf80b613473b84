package route

import (
	"path"
	"slices"
	"strings"
)

// A Match is one route that a request belongs to.
type Match struct {
	Route int
	// Certain says that the route matches under every reading of the path: with %2F as a slash or not, with dot
	// segments resolved or not, and so on. Letter case, escaped letters and a trailing slash still do not count.
	Certain bool
	// AsSent says that the match is certain and needs no decoding, case folding or slash trimming either.
	AsSent bool
	// Ambiguous says that readings give a wildcard values that differ in more than padding, so that Value may not be
	// what the upstream sees.
	Ambiguous bool

	entry   *entry
	reading string // the path that matched; empty if the route is only assumed
}

// Value returns what a wildcard matched, decoded and in lower case, or "" if the pattern has none of that name.
func (m Match) Value(wildcard string) string {
	if m.entry == nil || wildcard == "" {
		return ""
	}
	rest := m.reading
	for _, s := range m.entry.pattern.segments {
		var text string
		text, rest = nextSegment(rest)
		if s.wildcard == wildcard {
			return strings.ToLower(unescape(text))
		}
		if s.mixed != nil && slices.Contains(s.mixed.names, wildcard) {
			return s.mixed.value(wildcard, text)
		}
	}
	if m.entry.pattern.rest == wildcard {
		return strings.ToLower(unescape(strings.Trim(rest, "/")))
	}
	return ""
}

// disagrees reports whether another reading gives a wildcard a value that differs in more than padding.
func (m Match) disagrees(other Match) bool {
	for _, name := range append(m.entry.pattern.Wildcards(), other.entry.pattern.Wildcards()...) {
		if other.Value(name) != "" && m.stem(name) != other.stem(name) {
			return true
		}
	}
	return false
}

// stem returns the part of a wildcard's value that every server keeps.
func (m Match) stem(wildcard string) string {
	value := strings.ReplaceAll(strings.ToLower(unescape(m.Value(wildcard))), `\`, "/")
	value = cutAt(value, ";?#\x00")
	if wildcard != m.entry.pattern.rest {
		value = cutAt(value, "/")
	}
	return path.Clean("/" + trimSegments(value))
}

// Wildcards returns the names of the wildcards in the pattern that matched.
func (m Match) Wildcards() []string {
	if m.entry == nil {
		return nil
	}
	return m.entry.pattern.Wildcards()
}

// HasLiteral reports whether the pattern that matched spells out this segment.
func (m Match) HasLiteral(text string) bool {
	spells := func(s segment) bool { return s.wildcard == "" && s.mixed == nil && strings.EqualFold(s.escaped, text) }
	return m.entry != nil && slices.ContainsFunc(m.entry.pattern.segments, spells)
}
