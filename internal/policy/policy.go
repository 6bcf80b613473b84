// Package policy turns a policy file into a validated value. It uses no network.
//
// [Load] and [Parse] return a [Policy]: who callers are, the routes, and the limits.
// A [Limit] has one [Tier] of numbers of its own, and may have one for each plan.
// A tier holds all that a request needs, worked out in advance.
//
// Each mapping of the file has a table of its keys, such as limitKeys, that says
// how each value is read. A new setting is a row there, a field, and an entry in
// policy.schema.json. Reading goes on after a fault, so that all are reported at
// once, each at its line and column. Variables are put into the values beforehand, in variable.go.
package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/policy/yamltree"
	"github.com/weir/weir/internal/textfile"
	"github.com/weir/weir/internal/web/clientip"
	"github.com/weir/weir/internal/web/route"
	"github.com/weir/weir/internal/web/wire"
)

// Policy is a valid policy. Requests share it, so nothing in it may be changed.
type Policy struct {
	Name, DocsURL string
	OnFailure     count.FailureMode
	Identify      Identify
	Exempt        clientip.Networks // see Exempts
	Plans         []*Plan
	Ladder        []*Plan      // the plans that tenants rise through, from the lowest
	Routes        []*Route     // in file order
	Table         *route.Table // never nil; a match's Route is an index of Routes
	Limits        []*Limit     // in file order; at least one
	General       []*Limit     // those that name no routes
	Renamed       []*Limit     // those with renamed_from
	MetersLLM     bool         // a limit has cost: llm
	Capacity      *Capacity    // nil if not set
	Response      Response
	Endpoints     Endpoints
	Regional      bool // the default of Limit.Regional
	Contract      Contract
	Waivers       []Waiver
	Prices        Prices
	Webhooks      []*Webhook
	Examples      []*Example
	Variables     Variables
	Digest        string // a short hash of the file's text and of the variables that it took
	Source        Source
}

// Load reads the policy file at path.
func Load(path string) (*Policy, error) { return load(path, false) }

// LoadWithoutSecrets is Load for a policy that will not be enforced. Where a variable that holds a secret
// is not set, it notes that in Variables.Unset and goes on with a stand-in.
func LoadWithoutSecrets(path string) (*Policy, error) { return load(path, true) }

func load(path string, withoutSecrets bool) (*Policy, error) {
	text, err := textfile.Read(path, yamltree.MaxSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	return parse(path, text, withoutSecrets)
}

// Parse reads a policy in YAML or JSON. Its error lists every fault in file order,
// each placed in the file called name. Relative paths start at that file's folder.
func Parse(name string, data []byte) (*Policy, error) {
	text, err := textfile.ReadAll(name, bytes.NewReader(data), yamltree.MaxSize)
	if err != nil {
		return nil, err
	}
	return parse(name, text, false)
}

func parse(name, text string, withoutSecrets bool) (*Policy, error) {
	root, errs := yamltree.Parse(name, text)
	if root == nil {
		return nil, errs.Err()
	}
	p, faults := readValues(name, text, root, withoutSecrets)
	if err := append(errs, faults...).Err(); err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(text + p.Variables.fingerprint()))
	p.Table = route.NewTable(convert(p.Routes, func(named *Route) []*route.Pattern { return named.Patterns }))
	p.Digest = hex.EncodeToString(sum[:6])
	return p, nil
}

// readValues reads the tree with its variables expanded. Version 1 began without variables, so a file
// of that version that is valid as it is written keeps that meaning.
func readValues(name, text string, root *yamltree.Node, withoutSecrets bool) (*Policy, yamltree.Errors) {
	if !isVersion2(root) {
		r := newReader(name)
		p := readPolicy(r, root)
		p.Variables.Unexpanded = placesOfReferences(root, nil)
		if len(r.errs) == 0 || !strings.Contains(text, "${") {
			return p, r.errs
		}
	}
	x := newExpander(withoutSecrets)
	r := newReader(name)
	r.expanded = true
	r.unsetByExample = x.unsetByExample
	p := readPolicy(r, x.expand(root, nil))
	p.Variables = x.Variables
	faults := slices.DeleteFunc(r.errs, func(fault yamltree.Error) bool { return x.failed[fault.Line] })
	x.concealFaults(faults, text)
	return p, append(faults, x.errs...)
}

func isVersion2(root *yamltree.Node) bool {
	written, _ := Source{entry{Value: root}}.child("version")
	version, _ := parseVersion(strings.TrimSpace(written.entry.Value.Text))
	return version == 2
}

func newReader(name string) *reader {
	return &reader{
		folder:    filepath.Dir(name),
		wildcards: map[string]bool{},
		plans:     declared[*Plan]{kind: "plan", example: "[free, pro]", byName: map[string]*Plan{}},
		routes:    declared[*Route]{kind: "route", example: "{" + exampleRoute + "}", byName: map[string]*Route{}},
	}
}

var policyKeys = keys[Policy]{
	{"version", func(r *reader, _ *Policy, e entry) { scalar(r, e, parseVersion) }},
	{"name", func(r *reader, p *Policy, e entry) { p.Name = scalar(r, e, parseText) }},
	{"docs_url", func(r *reader, p *Policy, e entry) {
		p.DocsURL = scalar(r, e, parseURL)
		r.hasDocsURL = true
	}},
	{"scope", func(r *reader, p *Policy, e entry) { p.Regional = scalar(r, e, scopes.parse) == "region" }},
	{"on_store_failure", func(r *reader, p *Policy, e entry) { p.OnFailure = scalar(r, e, failureModes.parse) }},
	{"identify", func(r *reader, p *Policy, e entry) { readIdentify(r, &p.Identify, e) }},
	{"exempt_networks", readExemptNetworks},
	{"plans", func(r *reader, p *Policy, e entry) { p.Plans = readPlans(r, e) }},
	{"routes", func(r *reader, p *Policy, e entry) { p.Routes = readRoutes(r, e) }},
	{"limits", func(r *reader, p *Policy, e entry) { p.Limits = readLimits(r, e) }},
	{"prices", readPrices},
	{"capacity", readCapacity},
	{"webhooks", readWebhooks},
	{"response", func(r *reader, p *Policy, e entry) { responseKeys.read(r, &p.Response, e) }},
	{"endpoints", func(r *reader, p *Policy, e entry) { endpointKeys.read(r, &p.Endpoints, e) }},
	{"overrides", func(r *reader, p *Policy, e entry) { overridesKeys.read(r, &p.Contract, e).require(r, e, "how") }},
	{"changes", func(r *reader, p *Policy, e entry) { changesKeys.read(r, &p.Contract, e) }},
	{"terms", func(r *reader, p *Policy, e entry) { contractTermsKeys.read(r, &p.Contract, e) }},
	{"lint", func(r *reader, p *Policy, e entry) { lintKeys.read(r, p, e) }},
	{"examples", readExamples},
}

var failureModes = choices[count.FailureMode]{count.FailLocal, count.FailOpen, count.FailClosed}

func readPolicy(r *reader, root *yamltree.Node) *Policy {
	file := entry{Key: "the policy", Pos: root.Pos, Value: root}
	p := &Policy{OnFailure: count.FailLocal, Source: Source{file}}
	p.Response.Format.Families = wire.DefaultFamilies
	r.plans.add(Anonymous, &Plan{Name: Anonymous})
	f := policyKeys.read(r, p, file)
	if f.lacks("limits") {
		r.errs.Add(root.Pos, "the policy has no limits; the smallest is limits: {%s}", exampleLimit)
	}
	p.Response.Format.DocsURL = p.DocsURL
	for _, limit := range p.Limits {
		if !limit.Source.has("scope") {
			limit.Regional = p.Regional
		}
		if !limit.Source.has("routes") {
			p.General = append(p.General, limit)
		}
		p.MetersLLM = p.MetersLLM || limit.Cost.LLM != ""
		if limit.RenamedFrom != nil {
			p.Renamed = append(p.Renamed, limit)
		}
		for _, named := range limit.Routes {
			named.Limits = append(named.Limits, limit)
		}
	}
	p.Ladder = ladderOf(r, p.Plans)
	checkOverlaps(r, p)
	linkWordings(r, p)
	checkPrices(r, p)
	p.Endpoints.check(r, p.Source)
	return p
}

func parseVersion(text string) (int, error) {
	switch text {
	case "1", "1.0":
		return 1, nil
	case "2", "2.0":
		return 2, nil
	}
	return 0, fmt.Errorf("%s is not a version that this release reads; write 1 or 2", quote(text))
}
