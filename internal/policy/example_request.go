package policy

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/policy/yamltree"
	"github.com/weir/weir/internal/web/request"
)

// parseRequestLine reads a path, or a method and a path, as weir explain takes them.
func (d *exampleDraft) parseRequestLine(text string) (_ struct{}, err error) {
	words := strings.Fields(text)
	d.Request.Method = ""
	if len(words) == 2 {
		d.Request.Method, err = request.ParseMethod(words[0])
		words = words[1:]
	}
	if err != nil || len(words) != 1 {
		return struct{}{}, errors.New("write a path, or a method and a path, as in GET /search")
	}
	if d.Request.URL, err = request.ParseURL(words[0]); err == nil {
		_, err = (&request.Sample{URL: d.Request.URL}).Build(0)
	}
	return struct{}{}, err
}

func readExampleHeaders(r *reader, d *exampleDraft, e entry) {
	entries, _ := mapping(r, e, "headers such as {X-API-Key: test-key}")
	d.Request.Header = http.Header{}
	for _, child := range entries {
		name, err := parseHeader(child.Key)
		if err != nil {
			r.errs.Add(child.Pos, "headers: %v", err)
		}
		d.Request.Header.Set(name, scalar(r, child, func(text string) (string, error) {
			if !httpguts.ValidHeaderFieldValue(text) {
				return "", errors.New("a header's value must be one line of text")
			}
			return text, nil
		}))
	}
}

func readExampleCaller(r *reader, d *exampleDraft, e entry) {
	entries, _ := mapping(r, e, "attributes such as {tenant: acme, plan: pro}")
	caller := &request.Caller{Source: "example"}
	for _, child := range entries {
		attr, err := ParseAttr(child.Key)
		if err != nil || !slices.Contains(identityKinds, attr.Kind) {
			r.errs.Add(child.Pos, "a caller has no %s; %s", quote(child.Key),
				suggest(strings.ToLower(child.Key), []string{"key", "user", "tenant", "plan", "attr.NAME"}))
			continue
		}
		caller.Set(attr.String(), scalar(r, child, func(text string) (string, error) {
			if attr.Kind != AttrPlan {
				return parseFilled(text)
			}
			_, err := r.plans.find(text)
			return text, err
		}))
	}
	d.Request.Caller = caller.OrNil()
}

// readExampleBody takes text as it is, and writes anything else as JSON.
func readExampleBody(_ *reader, d *exampleDraft, e entry) {
	switch e.Value.Kind {
	case yamltree.Null:
		d.Request.Body = nil
	case yamltree.Scalar:
		d.Request.Body = []byte(e.Value.Text)
	default:
		d.Request.Body = appendJSON(nil, e.Value)
	}
}

func appendJSON(to []byte, n *yamltree.Node) []byte {
	switch folded := strings.ToLower(n.Text); {
	case n.Kind == yamltree.Null:
		return append(to, "null"...)
	case n.Kind == yamltree.Scalar && isBare(n):
		return append(to, folded...)
	case n.Kind == yamltree.Scalar:
		return appendString(to, n.Text)
	case n.Kind == yamltree.List:
		to = append(to, '[')
		for i, item := range n.Items {
			to = appendJSON(appendComma(to, i), item)
		}
		return append(to, ']')
	}
	to = append(to, '{')
	for i, member := range n.Entries {
		to = appendString(appendComma(to, i), member.Key)
		to = appendJSON(append(to, ':'), member.Value)
	}
	return append(to, '}')
}

func appendString(to []byte, text string) []byte {
	return append(appendEscaped(append(to, '"'), text), '"')
}

// appendComma comes before the item with this index.
func appendComma(to []byte, index int) []byte {
	if index == 0 {
		return to
	}
	return append(to, ',')
}

// sizeOf returns about how many bytes a request has.
func sizeOf(s *request.Sample) int {
	size := len(s.Body)
	if s.URL != nil {
		size += len(s.URL.String())
	}
	for name, values := range s.Header {
		size += len(name) + len(values[0])
	}
	if c := s.Caller; c != nil {
		size += len(c.Tenant) + len(c.User) + len(c.Key)
		for _, attr := range c.Attrs {
			size += len(attr.Name) + len(attr.Value)
		}
	}
	return size
}
