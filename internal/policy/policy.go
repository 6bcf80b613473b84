// Package policy turns a policy file into a validated value. It uses no network.
package policy

import (
	"fmt"

	"github.com/weir/weir/internal/route"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/wire"
	"github.com/weir/weir/internal/yamltree"
)

// Policy is a valid policy. Requests share it, so nothing in it may be changed.
type Policy struct {
	Name, DocsURL string
	OnFailure     store.FailureMode
	Identify      Identify
	Plans         []*Plan
	Routes        []*Route     // in file order
	Table         *route.Table // never nil; a match's Route is an index of Routes
	Limits        []*Limit     // in file order; at least one
	General       []*Limit     // those that name no routes
	Response      Response
	Source        Source
}

// Anonymous is the plan of a caller that no source verifies. A policy need not declare it.
const Anonymous = "anonymous"

// Plan is one entry of plans.
type Plan struct {
	Name        string // in lower case
	Description string
	Source      Source
}

// Route is one entry of routes: a class of endpoints.
type Route struct {
	Name      string
	Index     int
	Patterns  []*route.Pattern
	Exempt    bool
	OnFailure *store.FailureMode // nil if not set
	Body      *Envelope          // nil if not set
	Limits    []*Limit           // those whose routes name this one, in file order
	Source    Source
}

// Load reads the policy file at path.
func Load(path string) (*Policy, error) {
	data, err := yamltree.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	return Parse(path, data)
}

// Parse reads a policy in YAML or JSON. Its error is a [yamltree.Errors] that holds
// every fault in file order, each placed in the file called name.
func Parse(name string, data []byte) (*Policy, error) {
	root, errs := yamltree.Parse(name, data)
	if root == nil {
		return nil, errs.Err()
	}
	r := &reader{errs: errs}
	p := readPolicy(r, root)
	if err := r.errs.Err(); err != nil {
		return nil, err
	}
	return p, nil
}

func defaults() *Policy {
	return &Policy{OnFailure: store.FailLocal, Response: Response{Format: wire.Format{Families: wire.DefaultFamilies}}}
}

var policyKeys = keys[Policy]{
	{"version", func(r *reader, _ *Policy, e entry) { scalar(r, e, parseVersion) }},
	{"on_store_failure", func(r *reader, p *Policy, e entry) { p.OnFailure = scalar(r, e, failureModes.parse) }},
	{"limits", func(r *reader, p *Policy, e entry) { p.Limits = readLimits(r, e) }},
	{"response", func(r *reader, p *Policy, e entry) { responseKeys.read(r, &p.Response, e) }},
}

var responseKeys = keys[Response]{
	{"headers", func(r *reader, to *Response, e entry) { to.Format.Families = readFamilies(r, e) }},
}

var failureModes = choices[store.FailureMode]{store.FailLocal, store.FailOpen, store.FailClosed}

func readPolicy(r *reader, root *yamltree.Node) *Policy {
	p := defaults()
	file := entry{Key: "the policy", Pos: root.Pos, Value: root}
	p.Source = Source{file}
	if found := policyKeys.read(r, p, file); found.lacks("limits") {
		r.errs.Add(root.Pos, "the policy has no limits; the smallest is limits: {%s}", exampleLimit)
	}
	return p
}

func parseVersion(text string) (int, error) {
	if text != "1" && text != "1.0" {
		return 0, fmt.Errorf("%s is not a version that this release reads; write 1", quote(text))
	}
	return 1, nil
}

func readFamilies(r *reader, e entry) wire.Families {
	var all wire.Families
	parse := func(name string) (wire.Families, error) { return wire.ParseFamilies(name) }
	for _, family := range list(r, e, parse) {
		all |= family
	}
	return all
}
