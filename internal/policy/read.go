package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/weir/weir/internal/yamltree"
)

type entry = yamltree.Entry

// reader collects faults, so that reading goes on after one and all are reported at once.
type reader struct{ errs yamltree.Errors }

// Source says where a part of the policy is written.
type Source struct{ entry entry }

// Pos returns the place of the value under the keys of path. Where the file leaves
// that out, or path is empty, it is the place of the last key that is there.
func (s Source) Pos(path ...string) yamltree.Pos {
	e := s.entry
	if e.Value == nil || len(path) == 0 {
		return e.Pos
	}
	for _, name := range path {
		i := slices.IndexFunc(e.Value.Entries, func(e entry) bool { return strings.EqualFold(e.Key, name) })
		if i < 0 {
			return e.Pos
		}
		e = e.Value.Entries[i]
	}
	return e.Value.Pos
}

// keys is everything that a mapping accepts, and how each value is read into a T. Values are
// read in this order, not the file's, so that one can depend on those above it.
type keys[T any] []struct {
	name string
	read func(r *reader, into *T, e entry)
}

func (k keys[T]) names() []string {
	names := make([]string, len(k))
	for i, key := range k {
		names[i] = key.name
	}
	return names
}

// found is what a mapping turned out to hold.
type found struct {
	entries map[string]entry // by the name in keys
	faulty  map[string]bool  // keys whose values are wrong, or that seem to be misspelled
	unread  bool             // it was no mapping
}

func (f found) has(name string) bool { return f.entries[name].Value != nil }

// lacks reports whether name is missing with no reported fault to explain that.
func (f found) lacks(name string) bool { return !f.unread && !f.has(name) && !f.faulty[name] }

// read reads the mapping under e. Keys match in any letter case.
func (k keys[T]) read(r *reader, into *T, e entry) found {
	names := k.names()
	f := found{entries: map[string]entry{}, faulty: map[string]bool{}}
	entries, ok := mapping(r, e, "keys such as "+join(names, "or"))
	f.unread = !ok
	for _, child := range entries {
		if child.Key = strings.ToLower(child.Key); slices.Contains(names, child.Key) {
			f.entries[child.Key] = child
			continue
		}
		if child.Value.Kind == yamltree.Null && digitGroup.MatchString(child.Key) {
			r.errs.Add(child.Pos, `inside { } a comma ends the value; put the number in quotes, as in "1,000/h"`)
			continue
		}
		r.errs.Add(child.Pos, "unknown key %s; %s", quote(child.Key), suggest(child.Key, names))
		if meant, near := nearest(child.Key, names); near {
			f.faulty[meant] = true
		}
	}
	for _, key := range k {
		if f.has(key.name) {
			before := len(r.errs)
			key.read(r, into, f.entries[key.name])
			f.faulty[key.name] = len(r.errs) > before
		}
	}
	return f
}

var digitGroup = regexp.MustCompile(`^\d{3}\b`)

// mapping returns the entries under e, whose keys differ in more than letter case.
// An empty value has none. Wanted describes them to someone who wrote something else.
func mapping(r *reader, e entry, wanted string) (entries []entry, ok bool) {
	if kind := e.Value.Kind; kind != yamltree.Map && kind != yamltree.Null {
		r.errs.Add(e.Value.Pos, "%s must hold %s, not %v", e.Key, wanted, kind)
		return nil, false
	}
	seen := map[string]entry{}
	for _, child := range e.Value.Entries {
		folded := strings.ToLower(child.Key)
		if first, repeated := seen[folded]; repeated {
			r.errs.Add(child.Pos, "%s differs from %s on line %d only in letter case; rename or remove one",
				quote(child.Key), quote(first.Key), first.Pos.Line)
			continue
		}
		seen[folded] = child
		entries = append(entries, child)
	}
	return entries, true
}

// scalar parses the single value under e. After a fault it returns the zero T.
func scalar[T any](r *reader, e entry, parse func(string) (T, error)) T {
	var zero T
	switch e.Value.Kind {
	case yamltree.Scalar:
		value, err := parse(strings.TrimSpace(e.Value.Text))
		if err == nil {
			return value
		}
		r.errs.Add(e.Value.Pos, "%s: %v", e.Key, err)
	case yamltree.Null:
		r.errs.Add(e.Value.Pos, "%s has no value; give it one or remove it", e.Key)
	default:
		r.errs.Add(e.Value.Pos, "%s must be a single value, not %v", e.Key, e.Value.Kind)
	}
	return zero
}

// list parses each value under e. A single value is a list of one.
func list[T any](r *reader, e entry, parse func(string) (T, error)) []T {
	items := e.Value.Items
	switch e.Value.Kind {
	case yamltree.Scalar:
		items = []*yamltree.Node{e.Value}
	case yamltree.Null, yamltree.Map:
		r.errs.Add(e.Value.Pos, "%s must be a list, not %v; an empty list is []", e.Key, e.Value.Kind)
	}
	values := make([]T, len(items))
	for i, item := range items {
		values[i] = scalar(r, entry{Key: e.Key, Pos: e.Pos, Value: item}, parse)
	}
	return values
}

func parseText(text string) (string, error) { return text, nil }

// choices is the values that a key can have, written as their String in any letter case.
type choices[T fmt.Stringer] []T

func (c choices[T]) names() []string {
	names := make([]string, len(c))
	for i, choice := range c {
		names[i] = choice.String()
	}
	return names
}

func (c choices[T]) parse(text string) (T, error) {
	if i := slices.Index(c.names(), strings.ToLower(text)); i >= 0 {
		return c[i], nil
	}
	var zero T
	return zero, fmt.Errorf("unknown value %s; %s", quote(text), suggest(strings.ToLower(text), c.names()))
}

// suggest says what to write in place of a word that is not among names.
func suggest(word string, names []string) string {
	best, near := nearest(word, names)
	switch {
	case near:
		return fmt.Sprintf("did you mean %q?", best)
	case len(names) == 1:
		return fmt.Sprintf("the only one here is %q", best)
	default:
		return fmt.Sprintf("the nearest is %q, of %s", best, join(names, "and"))
	}
}

// nearest returns the name that is most like word, and whether word looks like a slip for it.
func nearest(word string, names []string) (best string, near bool) {
	word = word[:min(len(word), maxQuoted)]
	least := 0
	for _, name := range names {
		if distance := levenshtein.ComputeDistance(word, name); best == "" || distance < least {
			best, least = name, distance
		}
	}
	return best, least <= max(2, len(best)/3) && least < len(best)
}

func join(words []string, conjunction string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}

const maxQuoted = 70

// quote makes a user's text safe and short enough for a message.
func quote(text string) string {
	if len(text) > maxQuoted {
		text = strings.ToValidUTF8(text[:maxQuoted], "") + "..."
	}
	return strconv.Quote(text)
}
