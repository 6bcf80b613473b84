package policy

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/weir/weir/internal/policy/yamltree"
	"github.com/weir/weir/internal/web/wire"
)

// Envelope is an API's own shape for the body of a refusal. It is kept as finished JSON
// with holes for the placeholders, so that a refusal only has to fill them.
type Envelope struct {
	holes []hole
	tail  []byte // the JSON after the last hole
}

type hole struct {
	before      []byte // JSON
	placeholder *placeholder
	bare        bool // a number, and not part of a string
}

var jsonNumber = regexp.MustCompile(`^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$`)

var noFacts wire.Facts

// Render returns the body: one line of JSON, with its newline.
func (e *Envelope) Render(r *wire.Refusal, docsURL string) []byte {
	from := filling{r, cmp.Or(r.Facts, &noFacts), docsURL}
	body := make([]byte, 0, 256)
	for _, h := range e.holes {
		body = append(body, h.before...)
		value := h.placeholder.value(from)
		switch {
		case h.bare:
			body = append(body, cmp.Or(value, "null")...)
		case h.placeholder.traits&isNumber != 0:
			body = append(body, value...)
		default:
			body = appendEscaped(body, value)
		}
	}
	return append(body, e.tail...)
}

// appendEscaped appends text as the inside of a JSON string.
func appendEscaped(to []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(to, quoted[1:len(quoted)-1]...)
}

func readEnvelope(r *reader, e entry) *Envelope {
	if kind := e.Value.Kind; kind != yamltree.Map && kind != yamltree.List {
		r.errs.Add(e.Value.Pos, `body must hold keys with values, such as {error: "{code}"}, not %v`, kind)
		return nil
	}
	envelope := &Envelope{}
	envelope.addValue(r, e.Value)
	envelope.add("\n")
	return envelope
}

func (e *Envelope) add(text string) { e.tail = append(e.tail, text...) }

func (e *Envelope) addHole(p *placeholder, bare bool) {
	e.holes = append(e.holes, hole{e.tail, p, bare})
	e.tail = nil
}

func (e *Envelope) addValue(r *reader, n *yamltree.Node) {
	switch folded := strings.ToLower(n.Text); {
	case n.Kind == yamltree.Map:
		e.addObject(r, n)
	case n.Kind == yamltree.List:
		e.add("[")
		for i, item := range n.Items {
			if i > 0 {
				e.add(",")
			}
			e.addValue(r, item)
		}
		e.add("]")
	case n.Kind == yamltree.Null:
		e.add("null")
	case isBare(n):
		e.add(folded)
	default:
		e.addString(r, n)
	}
}

// isBare reports whether a single value is a number or a boolean in JSON, and not text.
func isBare(n *yamltree.Node) bool {
	folded := strings.ToLower(n.Text)
	return !n.Quoted && (folded == "true" || folded == "false" || jsonNumber.MatchString(folded))
}

func (e *Envelope) addObject(r *reader, n *yamltree.Node) {
	if lacksQuotes(r, n) {
		return
	}
	e.add("{")
	for i, member := range n.Entries {
		if i > 0 {
			e.add(",")
		}
		e.add(`"`)
		e.tail = appendEscaped(e.tail, member.Key)
		e.add(`":`)
		e.addValue(r, member.Value)
	}
	e.add("}")
}

// addString adds text, or a number where the text is only a placeholder for one.
func (e *Envelope) addString(r *reader, n *yamltree.Node) {
	pieces, err := r.cutTemplate(n.Text)
	if err != nil {
		r.errs.Add(n.Pos, "%v", err)
		return
	}
	if alone := findPlaceholder(n.Text); alone != nil && alone.traits&isNumber != 0 {
		e.addHole(alone, true)
		return
	}
	e.add(`"`)
	for _, p := range pieces {
		e.tail = appendEscaped(e.tail, p.text)
		if p.then != nil {
			e.addHole(p.then, false)
		}
	}
	e.add(`"`)
}
