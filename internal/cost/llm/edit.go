package llm

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// edit replaces a part of a body.
type edit struct {
	offset, length int
	text           string
}

// applyEdits returns a body with edits that do not overlap, and how much longer that is.
func applyEdits(body io.Reader, edits []edit) (_ io.Reader, longer int64) {
	var parts []io.Reader
	var done int
	byOffset := func(a, b edit) int { return cmp.Compare(a.offset, b.offset) }
	for _, e := range slices.SortedStableFunc(slices.Values(edits), byOffset) {
		parts = append(parts, io.LimitReader(body, int64(e.offset-done)), strings.NewReader(e.text))
		body = &skipper{body, int64(e.length)}
		done = e.offset + e.length
		longer += int64(len(e.text) - e.length)
	}
	return io.MultiReader(append(parts, body)...), longer
}

// skipper leaves out the first bytes of a reader.
type skipper struct {
	source io.Reader
	skip   int64
}

func (s *skipper) Read(p []byte) (int, error) {
	if s.skip > 0 {
		n, err := io.CopyN(io.Discard, s.source, s.skip)
		s.skip -= n
		if err != nil {
			return 0, err
		}
	}
	return s.source.Read(p)
}

// Rewrite changes the request that c was read from: it adds any Cap, and sets Asked if it asks for a stream's usage.
// The response should then pass through a [UsageHider]. The header must be r's own.
func (c *Call) Rewrite(r *http.Request) {
	edits := c.capEdits()
	if c.ask != nil {
		c.Asked = true
		edits = slices.Insert(edits, 0, *c.ask)
		r.Header.Set("Accept-Encoding", "identity") // no event can be taken out of a compressed stream
	}
	if len(edits) == 0 {
		return
	}
	body, longer := applyEdits(r.Body, edits)
	r.Body = struct {
		io.Reader
		io.Closer
	}{body, r.Body}
	if r.ContentLength > 0 {
		r.ContentLength += longer
		r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
}

// WithoutAsking returns the call's original body with only its Cap added, and the length of that.
func (c *Call) WithoutAsking(original []byte) (io.Reader, int64) {
	body, longer := applyEdits(bytes.NewReader(original), c.capEdits())
	return body, int64(len(original)) + longer
}
