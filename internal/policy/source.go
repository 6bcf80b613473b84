package policy

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/policy/yamltree"
)

// Source says where a part of the policy is written.
type Source struct{ entry entry }

// child returns the part under a key, in any letter case.
func (s Source) child(key string) (Source, bool) {
	if s.entry.Value != nil {
		for _, e := range s.entry.Value.Entries {
			if strings.EqualFold(e.Key, key) {
				return Source{e}, true
			}
		}
	}
	return s, false
}

func (s Source) has(key string) bool {
	_, found := s.child(key)
	return found
}

// Pos returns the place of the value under the keys of path. Where the file leaves
// that out, or path is empty, it is the place of the last key that is there.
func (s Source) Pos(path ...string) yamltree.Pos {
	if len(path) == 0 {
		return s.entry.Pos
	}
	child, found := s.child(path[0])
	switch {
	case !found:
		return s.entry.Pos
	case len(path) == 1:
		return child.entry.Value.Pos
	}
	return child.Pos(path[1:]...)
}

// Entries returns what the mapping under a key holds, if there is one.
func (s Source) Entries(key string) []yamltree.Entry {
	child, found := s.child(key)
	if !found {
		return nil
	}
	return child.entry.Value.Entries
}

// Written returns the value under the keys of path if it, or one of its items, is written with a variable.
// Otherwise it returns nil.
func (s Source) Written(path ...string) *yamltree.Node {
	for _, key := range path {
		var found bool
		s, found = s.child(key)
		if !found {
			return nil
		}
	}
	isWritten := func(n *yamltree.Node) bool { return n.Written != "" }
	if n := s.entry.Value; n != nil && (isWritten(n) || slices.ContainsFunc(n.Items, isWritten)) {
		return n
	}
	return nil
}

// Key returns the place of a key itself, or else that of s.
func (s Source) Key(name string) yamltree.Pos {
	child, _ := s.child(name)
	return child.Pos()
}

// First returns the place of the value of the first of keys that is written, or else that of s itself.
func (s Source) First(keys ...string) yamltree.Pos {
	if i := slices.IndexFunc(keys, s.has); i >= 0 {
		return s.Pos(keys[i])
	}
	return s.Pos()
}

// Pos returns the place of the tier's rate, quota or concurrency.
func (t *Tier) Pos() yamltree.Pos { return t.Source.First(measures...) }

// PerPos returns the place of the per that the tier has under a limit.
func (l *Limit) PerPos(t *Tier) yamltree.Pos {
	if t.Source.has("per") {
		return t.Source.Pos("per")
	}
	return l.Source.Pos("per")
}
