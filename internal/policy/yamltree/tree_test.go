package yamltree

import (
	"fmt"
	"strings"
	"testing"
)

func show(n *Node) string {
	var parts []string
	for _, item := range n.Items {
		parts = append(parts, show(item))
	}
	for _, e := range n.Entries {
		parts = append(parts, e.Key+"="+show(e.Value))
	}
	switch inner := strings.Join(parts, " "); {
	case n.Kind == Null:
		return "nil"
	case n.Kind == List:
		return "[" + inner + "]"
	case n.Kind == Map:
		return "{" + inner + "}"
	case n.Quoted:
		return fmt.Sprintf("%q", n.Text)
	default:
		return n.Text
	}
}

func TestTree(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "nil",
		"---\n---\na: 1":                        "{a=1}",
		"[010, 1.50, no, true, '1', ~, 0x1F]":   `[010 1.50 no true "1" nil 0x1F]`,
		"a:\nb: |\n  x\n  \ty\nc:\n- 1\n-\n":    `{a=nil b="x\n\ty\n" c=[1 nil]}`,
		"1: a\nnull: b\n'<<': c":                "{1=a null=b <<=c}",
		"# a\n%YAML 1.2\n---\na: 1\n...\n---\n": "{a=1}",
		"{a: 100/min, b: http://h:80/?q, c: [12:30, ::1]}":             "{a=100/min b=http://h:80/?q c=[12:30 ::1]}",
		`{"a":"\ud83d\ude00\/","<<":[1.50,null,true,"1"]}`:             `{a="😀/" <<=[1.50 nil true "1"]}`,
		"{a:1/s,b:http://h:80, c:null, 'd:e', f:g: h}":                 "{a=1/s b=http://h:80 c=nil d:e=nil f:g=h}",
		"[&a 1, *a, &a 2, *a]":                                         "[1 1 2 2]",
		"- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {<<: [*a, *b], x: 3}": "[{x=1 y=1} {y=2 z=2} {y=1 z=2 x=3}]",
	} {
		root, errs := Parse("f", text)
		if errs != nil {
			t.Errorf("%q: %v", text, errs)
		} else if got := show(root); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func lines(n int, line func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(line(i) + "\n")
	}
	return text.String()
}

func TestRefusals(t *testing.T) {
	repeat := strings.Repeat
	chain := func(n int, item string) string {
		return "a0: &a0 x\n" + lines(n, func(i int) string {
			return fmt.Sprintf("a%d: &a%[1]d [%s]", i+1, strings.ReplaceAll(item, "*", fmt.Sprint("*a", i)))
		})
	}
	for _, c := range []struct{ text, want string }{
		{"a:\n\tb: 1", "2:1: this line is indented with a tab"},
		{"a:\n  \tb: 1", "2:3: this line is indented with a tab"},
		{"a:\n  b: 1\n\tc: 2", "3:1: this line is indented with a tab"},
		{"a: 1\n---\nb: 2", "2:1: a second document"},
		{"a: 1\na: 2", `2:1: the key "a" is already on line 1`},
		{"a: [1\nb: 2", "2:2: this is not valid YAML: did not find expected ',' or ']' " +
			"while parsing a flow sequence that starts on line 1"},
		{"a: [GET /a/{id}]", `1:12: this is not valid YAML: did not find expected ',' or ']'; between brackets`},
		{`{a:"b"}`, "1:4: put a space after the colon"},
		{"{a:[b]}", "put a space after each key's colon"},
		{"a: 1\nb: é\x1b", "2:5: this is not valid YAML: control characters"},
		{"{\"é\": 1,\n \"b\": [\"é\"], \"b\": 2}", `2:14: the key "b" is already on line 2`},
		{"```yaml\na: 1\n```", "remove Markdown's"},
		{"a:\u00a01\nb: 2", "replace the no-break spaces"},
		{"a: 'x\nb: 1", "while scanning a quoted scalar that starts on line 1"},
		{"a: !!binary eA==", "1:4: tags such as"},
		{"a: ! b", "1:4: tags such as"},
		{"[a]: b", "1:1: a key must be a single value"},
		{"a: *b", "1:4: this is not valid YAML: unknown anchor 'b'"},
		{"a: &a [*a]", `1:8: the alias "*a" is inside the value`},
		{"a: &a {<<: *a}", `1:12: the alias "*a" is inside the value`},
		{"<<: 1", "1:1: << takes an alias"},
		{chain(20, "*, *, *, *, *, *, *, *"), "aliases expand to more than the limit of 1 MiB"},
		{chain(40, "*"), "aliases nest deeper than the limit of 32"},
		{repeat("[", MaxSize), "1:33: nested deeper than the limit of 32 levels"},
		{repeat("[", 5000) + repeat("]", 5000), "1:34: nested deeper than the limit of 32 levels"},
		{repeat("- ", 20) + repeat("[", 20) + repeat("]", 20), "limit of 32 levels"},
		{repeat("{a: ", 10_000), "limit of 32 levels"},
		{repeat("- ", 10_000), "limit of 32 levels"},
		{lines(40, func(i int) string { return repeat(" ", i) + "a:" }), "limit of 32 levels"},
		{"[" + repeat("a,", maxNodes) + "]", "limit of 100,000 keys and values"},
		{repeat("k", maxKeyLength+1) + ": 1", "limit of 128 bytes"},
	} {
		if _, errs := Parse("f", c.text); len(errs) != 1 || !strings.Contains(errs.Error(), c.want) {
			t.Errorf("%.40q\n got %.300v\nwant %s", c.text, errs, c.want)
		}
	}
}

func TestNestingAtTheLimit(t *testing.T) {
	for _, text := range []string{
		strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth),
		strings.Repeat("{a: ", maxDepth) + "1" + strings.Repeat("}", maxDepth),
		lines(maxDepth, func(i int) string { return strings.Repeat(" ", i) + "a:" }),
	} {
		if _, errs := Parse("f", text); errs != nil {
			t.Errorf("%.40q: %v", text, errs)
		}
	}
}

func TestManyErrorsAreCounted(t *testing.T) {
	_, errs := Parse("f", strings.Repeat("a: 1\n", maxShown+8))
	if got := errs.Err().Error(); strings.Count(got, "\n") != maxShown || !strings.HasSuffix(got, "and 7 more") {
		t.Errorf("got %s", got)
	}
}
