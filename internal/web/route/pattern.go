// Package route matches requests to endpoint patterns written as for http.ServeMux. A pattern may also have
// text beside a wildcard, as in /orders/{id}.json, and end in an optional suffix, as in /login{.format}.
//
// It differs from ServeMux because it does not serve the request and cannot know how the server behind it will read
// the path. Patterns may overlap, and a request belongs to every route that any reading of its path matches.
//
// A reading is the path as some server or proxy might rewrite it: with dot segments resolved, slashes merged, and so
// on. [Parse] reads a pattern, [NewTable] indexes them, and [Table.Match] looks a request up.
package route

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A Pattern is a parsed [METHOD ][HOST]/PATH.
type Pattern struct {
	text     string
	method   string // upper case; empty for any
	host     string // as bareHost gives it; empty for any
	segments []segment
	subtree  bool   // anything may follow the segments
	rest     string // the name in a final {name...}
	slash    bool   // a slash follows the segments

	// suffixed is set if the text ends in {.name}. It is the pattern with that suffix, and this is the one without.
	suffixed *Pattern
}

// A segment is a wildcard, a literal, or mixed. One that is mixed has * for each wildcard in folded and written.
type segment struct {
	wildcard string
	mixed    *mixed
	folded   string // the literal as it is looked up
	written  string // the literal as the pattern spells it
	escaped  string // the literal as a client would send it
}

var (
	methodSyntax   = regexp.MustCompile("^[A-Za-z0-9!#$%&'+.^_`~-]+$")
	hostSyntax     = regexp.MustCompile(`^([\pL\pN_-][\pL\pN._-]*|\[[0-9A-Fa-f:.]+\])(:[0-9]+)?$`)
	wildcardSyntax = regexp.MustCompile(`^[\pL_][\pL\p{Nd}_]*$`)
	suffixSyntax   = regexp.MustCompile(`^(.*/.*[^/])\{\.([^{}/]*)\}$`)
)

// Parse reads a pattern. It refuses what would quietly never match: a query, an unclean path, and the
// wildcards of other routers.
func Parse(pattern string) (*Pattern, error) {
	text := strings.TrimSpace(pattern)
	p, err := parse(text)
	if err = cmp.Or(checkForeign(text), err); err != nil {
		return nil, fmt.Errorf("pattern %q: %w", pattern, err)
	}
	return p, nil
}

func parse(text string) (*Pattern, error) {
	p := &Pattern{text: text}
	parts := suffixSyntax.FindStringSubmatch(text)
	if parts == nil {
		return p, p.read(text)
	}
	if err := p.read(parts[1]); err != nil {
		return nil, err
	}
	p.suffixed = &Pattern{text: parts[1] + ".{" + parts[2] + "}"}
	return p, p.suffixed.read(p.suffixed.text)
}

// forms returns the patterns with no optional part that p stands for. Values come from the first that matches.
func (p *Pattern) forms() []*Pattern {
	if p.suffixed == nil {
		return []*Pattern{p}
	}
	return []*Pattern{p.suffixed, p}
}

// pathOnly returns p for any method and host.
func (p *Pattern) pathOnly() *Pattern {
	bare := *p
	bare.method, bare.host = "", ""
	if p.suffixed != nil {
		bare.suffixed = p.suffixed.pathOnly()
	}
	return &bare
}

func (p *Pattern) read(text string) error {
	prefix, path, ok := strings.Cut(text, "/")
	if !ok {
		return errors.New("it needs a path that starts with a slash, as in GET /search")
	}
	if strings.HasSuffix(prefix, ":") && strings.HasPrefix(path, "/") {
		return errors.New("leave out the scheme, as in GET example.com/search")
	}
	if i := strings.IndexAny(prefix, " \t"); i >= 0 {
		if !methodSyntax.MatchString(prefix[:i]) {
			return fmt.Errorf("%q is not a method; name one, or none for any", prefix[:i])
		}
		p.method = strings.ToUpper(prefix[:i])
		prefix = strings.TrimLeft(prefix[i:], " \t")
	}
	if prefix != "" && !hostSyntax.MatchString(prefix) {
		return fmt.Errorf("%q is not a host; a pattern is [METHOD ][HOST]/PATH", prefix)
	}
	p.host = bareHost(prefix)
	if strings.ContainsAny(path, "?#") {
		return errors.New("a pattern has no query or fragment; write %3F or %23 for the character itself")
	}
	if strings.ContainsAny(path, " \t") {
		return errors.New("the path has a space; put the method first, list patterns one by one, or write %20")
	}
	texts := strings.Split(path, "/")
	for i, text := range texts {
		if err := p.parseSegment(text, i == len(texts)-1); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pattern) parseSegment(text string, last bool) error {
	switch {
	case text == "" && last:
		p.subtree = true
		p.slash = true
	case text == "" || dotsIn(text) > 0:
		return errors.New(`the path has a doubled slash, "." or ".."`)
	case braces.FindString(text) == text && !strings.HasPrefix(text, "{."):
		return p.parseWildcard(text, last)
	case strings.Contains(text, "*"):
		return errors.New("* is not a wildcard; write {name} for one segment, or end with a slash for all below")
	case text[0] == ':':
		return fmt.Errorf("%s is not a wildcard; write {%s}", text, text[1:])
	case strings.Contains(text, "{"):
		return p.parseMixed(text)
	default:
		p.segments = append(p.segments, literalOf(text))
	}
	return nil
}

func literalOf(text string) segment {
	literal := unescape(text)
	escaped := (&url.URL{Path: literal}).EscapedPath()
	return segment{folded: string(appendFolded(nil, literal)), written: text, escaped: escaped}
}

func checkName(name string, taken []string) error {
	if !wildcardSyntax.MatchString(name) {
		return fmt.Errorf("in {%s}, a wildcard's name is letters, digits and underscores, and starts with no digit", name)
	}
	if slices.Contains(taken, name) {
		return fmt.Errorf("two wildcards are named %s", name)
	}
	return nil
}

func (p *Pattern) parseWildcard(text string, last bool) error {
	name, isRest := strings.CutSuffix(text[1:len(text)-1], "...")
	badName := checkName(name, p.Wildcards())
	switch {
	case (isRest || text == "{$}") && !last:
		return fmt.Errorf("%s must end the pattern", text)
	case text == "{$}":
		p.slash = true
	case badName != nil:
		return badName
	case isRest:
		p.subtree = true
		p.slash = true
		p.rest = name
	default:
		p.segments = append(p.segments, segment{wildcard: name})
	}
	return nil
}

// String returns the pattern as it was written.
func (p *Pattern) String() string { return p.text }

// Wildcards returns the names of the pattern's wildcards, from left to right.
func (p *Pattern) Wildcards() []string {
	if p.suffixed != nil {
		return p.suffixed.Wildcards()
	}
	var names []string
	for _, s := range p.segments {
		if s.mixed != nil {
			names = append(names, s.mixed.names...)
		} else if s.wildcard != "" {
			names = append(names, s.wildcard)
		}
	}
	if p.rest != "" {
		names = append(names, p.rest)
	}
	return names
}

// takes reports whether the pattern covers a method given in upper case.
func (p *Pattern) takes(method string) bool {
	return p.method == "" || p.method == method || p.method == "GET" && method == "HEAD"
}

// spells reports whether a path that is known to match does so letter for letter.
func (p *Pattern) spells(path string) bool {
	for _, s := range p.segments {
		var text string
		text, path = nextSegment(path)
		switch {
		case s.mixed != nil:
			if !s.mixed.spells(text) {
				return false
			}
		case s.wildcard == "" && text != s.written && text != s.escaped:
			return false
		}
	}
	return p.slash == (path != "")
}

// bareHost returns a host in lower case, without its port and final dot.
func bareHost(host string) string {
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		host = host[:i]
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}
