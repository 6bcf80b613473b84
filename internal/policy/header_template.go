package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/policy/yamltree"
)

// Gateways keep a response's headers in a few kilobytes.
const (
	maxOwnHeaders  = 16
	maxHeaderValue = 256
)

// HeaderTemplate is one of an API's own response headers.
type HeaderTemplate struct {
	Name         string // as it is written
	Key          string // in canonical form
	OnlyRefusals bool
	Pos          yamltree.Pos

	pieces []piece
}

// render returns false if a placeholder has no value, since half a header would mislead.
func (h *HeaderTemplate) render(f filling) (string, bool) {
	var b strings.Builder
	for _, p := range h.pieces {
		b.WriteString(p.text)
		if p.then == nil {
			break
		}
		value := p.then.value(f)
		if value == "" {
			return "", false
		}
		writeInHeader(&b, value, p.then.name == "{caller}" || p.then.name == "{plan}")
	}
	return b.String(), true
}

// writeInHeader percent-encodes what a header cannot hold. In text from outside the
// policy it also encodes what could end a string, an item or a parameter.
func writeInHeader(b *strings.Builder, text string, foreign bool) {
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || foreign && strings.IndexByte(` %"\,;=`, c) >= 0 {
			fmt.Fprintf(b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
}

func (h *HeaderTemplate) has(t traits) bool {
	return slices.ContainsFunc(h.pieces, func(p piece) bool { return p.then != nil && p.then.traits&t != 0 })
}

// TellsTime reports whether clients can wait by the header.
func (h *HeaderTemplate) TellsTime() bool { return h.has(isTime) }

// Describe returns the value with each placeholder's meaning in its place, as in "(how much is used)/40".
func (h *HeaderTemplate) Describe() string {
	if len(h.pieces) == 2 && h.pieces[0].text == "" && h.pieces[1].text == "" {
		return h.pieces[0].then.meaning
	}
	var b strings.Builder
	for _, p := range h.pieces {
		b.WriteString(p.text)
		if p.then != nil {
			b.WriteString("(" + p.then.meaning + ")")
		}
	}
	return b.String()
}

// reservedHeaders frame the response, or hold what Weir promises of every refusal.
var reservedHeaders = []string{
	"Cache-Control", "Connection", "Content-Encoding", "Content-Length", "Content-Type", "Date", "Host", "Keep-Alive",
	"Proxy-Connection", "Retry-After", "Set-Cookie", "Te", "Trailer", "Transfer-Encoding", "Upgrade", "Vary",
	"X-Content-Type-Options", "X-Ratelimit-Resource", "X-Request-Id",
}

func isReservedHeader(key string) bool {
	key = strings.ReplaceAll(strings.ToLower(key), "_", "-")
	return strings.HasPrefix(key, "x-weir-") || strings.HasPrefix(key, "access-control-") ||
		slices.ContainsFunc(reservedHeaders, func(name string) bool { return strings.EqualFold(name, key) })
}

func readHeaderTemplates(r *reader, to *Wording, e entry, onlyRefusals bool) {
	entries, _ := mapping(r, e, `headers such as {X-RateLimit-Used: "{used}"}`)
	if len(entries) > maxOwnHeaders {
		r.errs.Add(e.Pos, "%s has %d headers, and may have %d", e.Key, len(entries), maxOwnHeaders)
		return
	}
	for _, child := range entries {
		key, err := parseHeader(child.Key)
		switch {
		case err != nil:
			r.errs.Add(child.Pos, "%v", err)
		case isReservedHeader(key):
			r.errs.Add(child.Pos, "%s is a header that Weir or the upstream must set; choose another", child.Key)
		case !lacksQuotes(r, child.Value):
			h := &HeaderTemplate{Name: child.Key, Key: key, OnlyRefusals: onlyRefusals, Pos: child.Pos}
			scalar(r, child, func(text string) (string, error) { return text, h.parse(r, text) })
			to.Headers = append(to.Headers, h)
		}
	}
}

func (h *HeaderTemplate) parse(r *reader, text string) (err error) {
	switch {
	case text == "" || strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' }):
		return errors.New("a header's value must be one line of ASCII text")
	case len(text) > maxHeaderValue:
		return fmt.Errorf("a header's value has at most %d characters", maxHeaderValue)
	}
	h.pieces, err = r.cutTemplate(text)
	for _, p := range h.pieces {
		if p.then != nil && p.then.traits&needsRefusal != 0 && !h.OnlyRefusals {
			return fmt.Errorf("only a refusal has %s; move the header to refusal_headers", p.then.name)
		}
	}
	return err
}
