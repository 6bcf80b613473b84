package policy

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/internal/policy/yamltree"
)

// Variables is what a policy took from the environment.
type Variables struct {
	// Expanded is false for a file whose values stand as they are written. The template of weir tune reads it.
	Expanded bool
	// Unexpanded has the places in such a file that look like references.
	Unexpanded []yamltree.Pos
	// Unset has the secrets for which [LoadWithoutSecrets] put in a stand-in.
	Unset yamltree.Errors

	values  map[string]string       // by name; any of them may be a secret
	written map[yamltree.Pos]string // the file's values that took one, as they are written
	lines   map[int]string          // the first of those on each line
}

// expander copies a tree, with the references in its values replaced. Keys stay as they are.
type expander struct {
	Variables
	withoutSecrets bool
	size           int // of all the values put in
	errs           yamltree.Errors
	failed         map[int]bool // by line, on which any other fault is likely to follow from this one
	// unsetByExample is kept apart from errs, since serve must not need a variable that only an example has.
	unsetByExample map[string]yamltree.Error // the first, by the example's name in lower case
}

func newExpander(withoutSecrets bool) *expander {
	return &expander{
		Variables: Variables{
			Expanded: true, values: map[string]string{}, written: map[yamltree.Pos]string{}, lines: map[int]string{},
		},
		withoutSecrets: withoutSecrets, failed: map[int]bool{}, unsetByExample: map[string]yamltree.Error{},
	}
}

// expand returns a copy of n, which lies under the keys of path. They are in lower case.
func (x *expander) expand(n *yamltree.Node, path []string) *yamltree.Node {
	own := *n // an alias shares the node, under other keys
	own.Items = convert(n.Items, func(item *yamltree.Node) *yamltree.Node { return x.expand(item, path) })
	own.Entries = convert(n.Entries, func(e entry) entry {
		e.Value = x.expand(e.Value, append(slices.Clip(path), strings.ToLower(e.Key)))
		return e
	})
	if n.Kind != yamltree.Scalar || !strings.Contains(n.Text, "${") {
		return &own
	}
	own.Written = n.Text
	segments, err := cutReferences(n.Text, kindAt(path))
	if err != nil {
		x.fail(n, "%v", err)
		own.Text = "" // or its dollar sign would pass for money
		return &own
	}
	own.Text = x.fill(n, segments, path)
	return &own
}

// fill joins the segments of n and the values of their variables. An empty variable counts as unset.
func (x *expander) fill(n *yamltree.Node, segments []segment, path []string) string {
	var text strings.Builder
	var unset []string
	for _, s := range segments {
		text.WriteString(s.text)
		value := os.Getenv(s.name)
		switch {
		case s.name == "":
		case value == "" && s.hasDefault:
			text.WriteString(s.byDefault)
		case value == "":
			unset = append(unset, s.name)
		case !utf8.ValidString(value):
			x.fail(n, "the variable %s is not UTF-8 text", s.name)
		case x.size+len(value) > yamltree.MaxSize:
			x.fail(n, "with %s, variables expand to more than the limit of 1 MiB", s.name)
		default:
			x.size += len(value)
			x.values[s.name] = value
			x.written[n.Pos] = n.Text
			x.lines[n.Pos.Line] = cmp.Or(x.lines[n.Pos.Line], n.Text)
			text.WriteString(value)
		}
	}
	if unset != nil {
		return x.noteUnset(n, unset, path)
	}
	return text.String()
}

// noteUnset records that n lacks these variables, and returns the text to go on with.
func (x *expander) noteUnset(n *yamltree.Node, names, path []string) string {
	standIn := standInAt(path, n.Text)
	for _, name := range names {
		lack := "the variable " + name + " is not set"
		if _, exists := os.LookupEnv(name); exists {
			lack = "the variable " + name + " is empty"
		}
		switch {
		case len(path) > 1 && path[0] == "examples":
			x.unsetByExample[path[1]] = cmp.Or(x.unsetByExample[path[1]], yamltree.Error{Pos: n.Pos, Message: lack})
		case x.withoutSecrets && standIn != "":
			x.Unset.Add(n.Pos, "%s", lack)
		default:
			x.fail(n, "%s; set it, or give a default as in ${%s:-value}", lack, name)
		}
	}
	return standIn
}

func (x *expander) fail(n *yamltree.Node, format string, args ...any) {
	x.errs.Add(n.Pos, format, args...)
	x.failed[n.Pos.Line] = true
}

// splitNetworks returns e with an item for each network that a variable gave, since those differ in number from one
// place to another. They have commas or spaces between them.
func splitNetworks(e entry) entry {
	items := e.Value.Items
	if e.Value.Kind == yamltree.Scalar {
		items = []*yamltree.Node{e.Value}
	} else if e.Value.Kind != yamltree.List {
		return e
	}
	e.Value = &yamltree.Node{Kind: yamltree.List, Pos: e.Value.Pos}
	for _, item := range items {
		if item.Written == "" {
			e.Value.Items = append(e.Value.Items, item)
			continue
		}
		for word := range strings.FieldsSeq(strings.ReplaceAll(item.Text, ",", " ")) {
			network := *item
			network.Text = word
			e.Value.Items = append(e.Value.Items, &network)
		}
	}
	return e
}

var amountKeys = []string{"rate", "quota", "burst", "overage", "cost", "notify_at"}

// kindAt tells the kind of a value from the keys above it.
func kindAt(path []string) valueKind {
	isAmount := func(key string) bool { return slices.Contains(amountKeys, key) }
	switch {
	case len(path) < 2:
		return plainValue
	case path[0] == "response":
		return templateValue
	case path[0] == "prices" && path[1] == "models":
		return amountValue
	case path[0] == "examples" && len(path) > 3 && slices.Contains([]string{"cost", "balance"}, path[len(path)-2]):
		return amountValue
	case len(path) < 3 || path[0] != "limits" && path[0] != "routes":
		return plainValue
	case path[2] == "response":
		return templateValue
	case slices.ContainsFunc(path[2:], isAmount):
		return amountValue
	}
	return plainValue
}

// standInAt returns a valid value for a key that can hold a secret or lead to one, and "" for any other key.
// It follows from what is written, so that two policies which agree on that do not differ.
func standInAt(path []string, written string) string {
	if len(path) < 2 {
		return ""
	}
	name := fmt.Sprintf("unset-%08x", crc32.ChecksumIEEE([]byte(written)))
	key := path[len(path)-1]
	attr, _ := ParseAttr(key)
	switch parent := path[len(path)-2]; {
	case parent == "when" && slices.Contains([]AttrKind{AttrHeader, AttrQuery, AttrBody, AttrPath, AttrKey}, attr.Kind):
		return name
	case path[0] != "identify" && path[0] != "webhooks":
		return ""
	case parent == "headers" && slices.Contains(path, "lookup"):
		return name
	case key == "url" || key == "jwks":
		return "https://" + name + ".invalid"
	case key == "file" || key == "secret_file" || key == "issuer" || key == "audience":
		return name
	}
	return ""
}

// placesOfReferences returns where the values of a tree have what would be a reference to a variable.
func placesOfReferences(n *yamltree.Node, path []string) (places []yamltree.Pos) {
	for _, item := range n.Items {
		places = append(places, placesOfReferences(item, path)...)
	}
	for _, e := range n.Entries {
		places = append(places, placesOfReferences(e.Value, append(slices.Clip(path), strings.ToLower(e.Key)))...)
	}
	if strings.Contains(n.Text, "${") {
		if segments, _ := cutReferences(n.Text, kindAt(path)); len(segments) > 1 {
			places = append(places, n.Pos)
		}
	}
	return places
}

// fingerprint differs whenever a variable that the policy took does. It is "" if there is none.
func (v *Variables) fingerprint() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(v.values)) {
		fmt.Fprintf(&text, "\x00%s=%s", name, v.values[name])
	}
	return text.String()
}
