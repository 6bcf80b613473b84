package policy

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/policy/yamltree"
)

// LookupHeader is a header that goes with every lookup. One of Text, Env and File is set.
// Nothing may show Text, which can be a secret from a variable.
type LookupHeader struct {
	Name   string
	Text   string
	Env    string // the name of an environment variable
	File   string // resolved against the policy's folder
	Secret bool   // Text came from a variable
}

var secretKeys = keys[LookupHeader]{
	{"env", func(r *reader, to *LookupHeader, e entry) { to.Env = scalar(r, e, parseVariable) }},
	{"file", func(r *reader, to *LookupHeader, e entry) { to.File = scalar(r, e, r.parsePath) }},
}

// transportHeaders are written by the HTTP client, which would ignore a policy's.
var transportHeaders = []string{"Host", "Connection", "Content-Length", "Transfer-Encoding"}

// readLookupHeaders comes after the lookup's header has been read.
func readLookupHeaders(r *reader, to *Lookup, e entry) {
	entries, _ := mapping(r, e, "headers such as {X-Service-Token: {env: LOOKUP_TOKEN}}")
	for _, child := range entries {
		name, err := parseHeader(child.Key)
		switch {
		case err != nil:
			r.errs.Add(child.Pos, "headers: %v", err)
		case name == to.Header:
			r.errs.Add(child.Pos, "%s carries the caller's credential; choose another header", name)
		case slices.Contains(transportHeaders, name):
			r.errs.Add(child.Pos, "%s cannot be set; remove it", name)
		}
		header := LookupHeader{Name: name}
		if child.Value.Kind == yamltree.Map {
			secretKeys.read(r, &header, child)
			if len(child.Value.Entries) != 1 {
				r.errs.Add(child.Pos, "%s needs exactly one of env and file", child.Key)
			}
		} else {
			header.Text = scalar(r, child, parseHeaderText)
		}
		header.Secret = child.Value.Written != ""
		if !header.Secret && (strings.HasPrefix(header.Text, "$") || strings.Contains(header.Text, "${")) {
			r.errs.Add(child.Value.Pos, "%s: a variable is written ${NAME}", child.Key)
		}
		to.Headers = append(to.Headers, header)
	}
}

// parseHeaderText does not repeat the text in its errors, in case it is a secret after all.
func parseHeaderText(text string) (string, error) {
	if !httpguts.ValidHeaderFieldValue(text) {
		return "", errors.New("a header's value must be one line of text")
	}
	return parseFilled(text)
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

// parseVariable does not repeat the text in its error, in case it is the secret itself.
func parseVariable(text string) (string, error) {
	if !variableName.MatchString(text) {
		return "", errors.New("write the name of an environment variable, such as LOOKUP_TOKEN")
	}
	return text, nil
}
