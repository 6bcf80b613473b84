package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/policy/yamltree"
)

type entry = yamltree.Entry

// reader collects faults, so that reading goes on after one and all are reported at once.
// It also holds what one section of the file declares and a later one refers to.
type reader struct {
	errs       yamltree.Errors
	folder     string
	expanded   bool // variables have been put in
	hasDocsURL bool
	plans      declared[*Plan]
	routes     declared[*Route]
	wildcards  map[string]bool // of all routes
	badPattern bool            // so wildcards may be missing

	placeholders  traits // of all that templates have
	namesEndpoint bool

	unsetByExample map[string]yamltree.Error // as the expander has it
}

// keys is everything that a mapping accepts, and how each value is read into a T. Values are
// read in this order, not the file's, so that one can depend on those above it.
type keys[T any] []key[T]

type key[T any] struct {
	name string
	read func(r *reader, into *T, e entry) // nil if the caller reads the value afterwards
}

func (k keys[T]) names() []string { return convert(k, func(key key[T]) string { return key.name }) }

// convert returns what f makes of each item.
func convert[From, To any](items []From, f func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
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
	entries, ok := mapping(r, e, "keys such as "+english.WordSeries(names, "or"))
	f.unread = !ok
	for _, child := range entries {
		child.Key = strings.ToLower(child.Key)
		if slices.Contains(names, child.Key) {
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
		if f.has(key.name) && key.read != nil {
			before := len(r.errs)
			key.read(r, into, f.entries[key.name])
			f.faulty[key.name] = len(r.errs) > before
		}
	}
	return f
}

// digitGroup matches what is left of 1,000/h once YAML has ended the value at the comma.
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
		if e.Value.Written == "" && bareReference.MatchString(e.Value.Text) {
			err = errors.New("a variable is written ${NAME}, with its braces")
		}
		r.errs.Add(e.Value.Pos, "%s: %v", e.Key, err)
	case yamltree.Null:
		r.errs.Add(e.Value.Pos, "%s has no value; give it one or remove it", e.Key)
	default:
		r.errs.Add(e.Value.Pos, "%s must be a single value, not %v", e.Key, e.Value.Kind)
	}
	return zero
}

// list parses each value under e, and leaves out those with faults. A single value is a list of one.
func list[T any](r *reader, e entry, parse func(string) (T, error)) []T {
	items := e.Value.Items
	switch e.Value.Kind {
	case yamltree.Scalar:
		items = []*yamltree.Node{e.Value}
	case yamltree.Null, yamltree.Map:
		r.errs.Add(e.Value.Pos, "%s must be a list, not %v", e.Key, e.Value.Kind)
	}
	var values []T
	for _, item := range items {
		before := len(r.errs)
		value := scalar(r, entry{Key: e.Key, Pos: e.Pos, Value: item}, parse)
		if len(r.errs) == before {
			values = append(values, value)
		}
	}
	return values
}

// filledList is list where an empty one could be taken to mean either all or none.
func filledList[T any](r *reader, e entry, parse func(string) (T, error)) []T {
	if e.Value.Kind == yamltree.List && len(e.Value.Items) == 0 {
		r.errs.Add(e.Value.Pos, "%s is empty; give it a value or remove it", e.Key)
	}
	return list(r, e, parse)
}

// mappings reads each item of the list under e. A single mapping is a list of one. Title names an item in messages.
func mappings[T any](r *reader, e entry, title string, read func(*reader, entry) T) []T {
	items := e.Value.Items
	if kind := e.Value.Kind; kind == yamltree.Map || kind == yamltree.Scalar {
		items = []*yamltree.Node{e.Value}
	}
	return convert(items, func(item *yamltree.Node) T { return read(r, entry{Key: title, Pos: item.Pos, Value: item}) })
}

// require reports each of names that the mapping under e lacks.
func (f found) require(r *reader, e entry, names ...string) {
	for _, name := range names {
		if f.lacks(name) {
			r.errs.Add(e.Pos, "%s needs the key %s", e.Key, name)
		}
	}
}

// choices is the values that a key can have, each written as it prints, in any letter case.
type choices[T any] []T

func (c choices[T]) names() []string {
	return convert(c, func(choice T) string { return fmt.Sprint(choice) })
}

func (c choices[T]) parse(text string) (T, error) {
	if i := slices.Index(c.names(), strings.ToLower(text)); i >= 0 {
		return c[i], nil
	}
	var zero T
	return zero, fmt.Errorf("unknown value %s; %s", quote(text), suggest(strings.ToLower(text), c.names()))
}
