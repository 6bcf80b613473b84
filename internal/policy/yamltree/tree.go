// Package yamltree reads YAML or JSON into a plain tree of text in which
// everything has a position, so that a fault can be reported at its place.
//
// [Parse] resolves aliases and merge keys. The YAML library bounds only nesting
// when it builds a tree, so the other limits are applied here.
package yamltree

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// MaxSize is the most bytes that a file may have, and that its aliases may stand for.
const MaxSize = 1 << 20

// These keep the work small for whoever walks the tree and compares its keys.
const (
	maxDepth     = 32
	maxNodes     = 100_000
	maxKeyLength = 128
)

// Kind is the shape of a node.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// String describes the kind in the words of an error message.
func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "keys with values"}[k]
}

// Node is one value. Aliases share nodes, so a tree must not be changed.
type Node struct {
	Kind Kind
	Pos  Pos
	// Text is a scalar as it was written: YAML's guesses, such as that 010 is eight, are left out.
	Text    string
	Quoted  bool   // Text is a string, even if it looks like a number
	Written string // what the file has, in a copy whose Text has had variables put in; otherwise ""
	Items   []*Node
	Entries []Entry // in file order, each key once

	size, height int // with aliases written out
}

// Entry is a key of a map, and its value.
type Entry struct {
	Key   string
	Pos   Pos // of the key
	Value *Node
}

// Parse reads the one document in text, which the caller has bounded at [MaxSize].
// An empty one is a Null node. Faults that leave the rest readable, such as a
// repeated key, come with the tree, so that the caller can add its own. After
// any other the tree is nil.
func Parse(name, text string) (*Node, Errors) {
	start := Pos{name, 1, 1}
	document, errs := Decode(name, text, maxDepth)
	if errs != nil {
		return nil, errs
	}
	if document == nil {
		return &Node{Pos: start}, nil
	}
	b := builder{file: name, anchored: map[*yaml.Node]*Node{}}
	root := b.node(document.Content[0], start, 0)
	if b.broken {
		return nil, b.errs
	}
	return root, b.errs
}

// builder turns the library's nodes into ours.
type builder struct {
	file     string
	anchored map[*yaml.Node]*Node // those that are complete
	nodes    int
	expanded int // bytes that aliases have stood for
	errs     Errors
	broken   bool
}

// fail records the first fault after which there is no tree.
func (b *builder) fail(at Pos, format string, args ...any) {
	if !b.broken {
		b.errs.Add(at, format, args...)
	}
	b.broken = true
}

// node converts source, which lies inside depth lists and maps. A value that was left out is placed at near.
func (b *builder) node(source *yaml.Node, near Pos, depth int) *Node {
	n := &Node{Pos: Pos{b.file, source.Line, source.Column}, Text: source.Value, size: 2 + len(source.Value)}
	b.nodes++
	switch {
	case b.nodes > maxNodes:
		b.fail(n.Pos, "more than the limit of 100,000 keys and values")
	case depth > maxDepth:
		b.fail(n.Pos, "nested deeper than the limit of %d levels", maxDepth)
	case source.Kind == yaml.AliasNode:
		return b.alias(source, n.Pos, depth)
	case source.Style&yaml.TaggedStyle != 0 || source.Tag == "!":
		b.fail(n.Pos, "tags such as %.40q are not supported; remove it, or put the text in quotes", source.Tag)
	case source.Kind == yaml.MappingNode:
		n.Kind = Map
		b.readEntries(n, source, depth+1)
	case source.Kind == yaml.SequenceNode:
		n.Kind = List
		for _, item := range source.Content {
			n.Items = append(n.Items, n.adopt(b.node(item, n.Pos, depth+1)))
		}
	case isEmpty(source):
		n.Pos = near
	case source.Tag != nullTag:
		n.Kind = Scalar
		n.Quoted = source.Style != 0
	}
	if source.Anchor != "" {
		b.anchored[source] = n
	}
	return n
}

func (n *Node) adopt(child *Node) *Node {
	n.size += child.size
	n.height = max(n.height, child.height+1)
	return child
}

func (b *builder) alias(source *yaml.Node, at Pos, depth int) *Node {
	switch target := b.anchored[source.Alias]; {
	case target == nil:
		b.fail(at, "the alias %.40q is inside the value that it stands for", "*"+source.Value)
	case b.expanded+target.size > MaxSize:
		b.fail(at, "aliases expand to more than the limit of 1 MiB")
	case depth+target.height > maxDepth:
		b.fail(at, "aliases nest deeper than the limit of %d levels", maxDepth)
	default:
		b.expanded += target.size
		return target
	}
	return &Node{Pos: at}
}

func (b *builder) readEntries(n *Node, source *yaml.Node, depth int) {
	var written []Entry
	merges := map[int]bool{}
	seen := map[string]Pos{}
	for pair := range slices.Chunk(source.Content, 2) {
		if source.Style&yaml.FlowStyle != 0 {
			b.splitAtColon(pair[0], pair[1])
		}
		key := n.adopt(b.node(pair[0], n.Pos, depth))
		entry := Entry{key.Text, key.Pos, n.adopt(b.node(pair[1], key.Pos, depth))}
		first, repeated := seen[entry.Key]
		switch {
		case entry.Key == "<<" && !key.Quoted:
			merges[len(written)] = true
			written = append(written, entry)
		case key.Kind == List || key.Kind == Map:
			b.errs.Add(key.Pos, "a key must be a single value, not %v", key.Kind)
		case len(entry.Key) > maxKeyLength:
			b.fail(key.Pos, "this key is longer than the limit of %d bytes", maxKeyLength)
		case repeated:
			b.errs.Add(key.Pos, "the key %.40q is already on line %d; keep one of them", entry.Key, first.Line)
		default:
			seen[entry.Key] = entry.Pos
			written = append(written, entry)
		}
	}
	// Merges come second, since a key that is written wins wherever it stands.
	for i, entry := range written {
		if merges[i] {
			b.merge(n, entry, seen)
		} else {
			n.Entries = append(n.Entries, entry)
		}
	}
}

// splitAtColon reads {rate:100/min} as it is meant. To YAML that is one long key with no value.
func (b *builder) splitAtColon(key, value *yaml.Node) {
	name, rest, found := strings.Cut(key.Value, ":")
	if !found || key.Style != 0 || !isEmpty(value) {
		return
	}
	*value = yaml.Node{Kind: yaml.ScalarNode, Value: rest, Line: key.Line}
	value.Column = key.Column + utf8.RuneCountInString(name) + 1
	if rest == "" || rest == "~" || rest == "null" {
		value.Tag = nullTag
	}
	key.Value = name
	if strings.IndexAny(rest, `"'&*!`) == 0 {
		b.fail(Pos{b.file, value.Line, value.Column}, "put a space after the colon")
	}
}

// merge adds to n the entries under a << key that it has not seen.
func (b *builder) merge(n *Node, merge Entry, seen map[string]Pos) {
	sources := []*Node{merge.Value}
	if merge.Value.Kind == List {
		sources = merge.Value.Items
	}
	for _, source := range sources {
		if source.Kind != Map {
			b.fail(merge.Pos, "<< takes an alias of keys with values, or a list of such aliases")
		}
		for _, entry := range source.Entries {
			if _, ok := seen[entry.Key]; !ok {
				seen[entry.Key] = entry.Pos
				n.Entries = append(n.Entries, entry)
			}
		}
	}
}
