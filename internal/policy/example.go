package policy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/policy/yamltree"
	"github.com/weir/weir/internal/web/request"
)

// These keep weir check quick.
const (
	maxExamples        = 1000
	maxExampleRequests = 2_000_000 // of all examples together
	maxExampleBytes    = 128 << 20 // of all those requests
	maxExampleSteps    = 100
	maxExampleYears    = 10
)

// IdentityRequired is what refused_by calls the 401 of identify.required.
const IdentityRequired = "identity_required"

// exampleStart is the first day of a week, a month and a year, and comes before any announced change.
var exampleStart = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

// Example is a story of requests, and of what the policy must decide. Only weir check runs it.
type Example struct {
	Name    string
	Start   time.Time
	Balance map[string]int64 // by the name of a limit with credits: what each caller starts with
	Steps   []*ExampleStep
	Unset   *yamltree.Error // a variable that it lacks, in which case it has not been read and has no steps
	Source  Source
}

// ExampleStep waits, sends Allowed requests that must pass, and then with RefusedBy one more that must not.
type ExampleStep struct {
	Wait      time.Duration
	Allowed   int64
	RefusedBy string // a limit's name, IdentityRequired or ""

	Request request.Sample
	Costs   map[string]int64 // by a limit's name or unit
	Status  int              // of each response
	Every   time.Duration    // from one request to the next
	Lasts   time.Duration    // how long each is in progress
	Source  Source
}

// Requests returns how many requests the step sends.
func (s *ExampleStep) Requests() int64 {
	if s.RefusedBy != "" {
		return s.Allowed + 1
	}
	return s.Allowed
}

// exampleDraft is an example while it is read. Its own keys make its one step, or are the defaults of its steps.
type exampleDraft struct {
	ExampleStep
	example *Example
	policy  *Policy
	limits  *declared[*Limit]
}

var exampleStepKeys = keys[exampleDraft]{
	{"request", func(r *reader, d *exampleDraft, e entry) { scalar(r, e, d.parseRequestLine) }},
	{"ip", func(r *reader, d *exampleDraft, e entry) { d.Request.IP = scalar(r, e, request.ParseIP) }},
	{"headers", readExampleHeaders},
	{"caller", readExampleCaller},
	{"body", readExampleBody},
	{"cost", func(r *reader, d *exampleDraft, e entry) { d.Costs = d.readAmounts(r, e, d.costed) }},
	{"upstream_status", func(r *reader, d *exampleDraft, e entry) { d.Status = scalar(r, e, parseExampleStatus) }},
	{"every", func(r *reader, d *exampleDraft, e entry) { d.Every = scalar(r, e, ParseDuration) }},
	{"lasts", func(r *reader, d *exampleDraft, e entry) { d.Lasts = scalar(r, e, ParseDuration) }},
	{"wait", func(r *reader, d *exampleDraft, e entry) { d.Wait = scalar(r, e, ParseDuration) }},
	{"allowed", func(r *reader, d *exampleDraft, e entry) { d.Allowed = scalar(r, e, parseCount) }},
	{"refused_by", func(r *reader, d *exampleDraft, e entry) { d.RefusedBy = scalar(r, e, d.parseRefuser) }},
}

var exampleKeys = append(slices.Clip(exampleStepKeys), keys[exampleDraft]{
	{"at", func(r *reader, d *exampleDraft, e entry) { d.example.Start = scalar(r, e, parseExampleStart) }},
	{"balance", func(r *reader, d *exampleDraft, e entry) { d.example.Balance = d.readAmounts(r, e, d.credited) }},
	{"steps", nil},
}...)

// readExamples comes after the plans and the limits have been read.
func readExamples(r *reader, p *Policy, e entry) {
	entries, _ := mapping(r, e, "examples by name, such as {the 11th is refused: {allowed: 10, refused_by: api}}")
	if len(entries) > maxExamples {
		r.errs.Add(e.Pos, "examples has more than the limit of %d", maxExamples)
		return
	}
	limits := &declared[*Limit]{kind: "limit", example: "{" + exampleLimit + "}", byName: map[string]*Limit{}}
	for _, limit := range p.Limits {
		limits.add(limit.Name, limit)
	}
	p.Examples = convert(entries, func(child entry) *Example { return readExample(r, p, limits, child) })
	checkExampleSizes(r, p.Examples)
}

func readExample(r *reader, p *Policy, limits *declared[*Limit], e entry) *Example {
	example := &Example{Name: e.Key, Start: exampleStart, Source: Source{e}}
	if unset, found := r.unsetByExample[strings.ToLower(e.Key)]; found {
		example.Unset = &unset
		return example
	}
	e.Key = "the example " + quote(e.Key)
	d := exampleDraft{ExampleStep{Status: 200, Source: Source{e}}, example, p, limits}
	before := len(r.errs)
	f := exampleKeys.read(r, &d, e)
	if f.has("steps") && len(f.entries["steps"].Value.Items) > maxExampleSteps {
		r.errs.Add(f.entries["steps"].Pos, "steps has more than the limit of %d", maxExampleSteps)
		return example
	}
	if f.has("steps") {
		for _, key := range []string{"wait", "allowed", "refused_by"} {
			if f.has(key) {
				r.errs.Add(f.entries[key].Pos, "%s does not go beside steps; move it into one of them", key)
			}
		}
		example.Steps = mappings(r, f.entries["steps"], "a step", d.readStep)
	} else {
		example.Steps = []*ExampleStep{&d.ExampleStep}
	}
	var requests int64
	for _, step := range example.Steps {
		requests += step.Requests()
	}
	if requests == 0 && len(r.errs) == before {
		r.errs.Add(e.Pos, "%s expects nothing; give it allowed, refused_by or both", e.Key)
	}
	return example
}

// readStep starts from a copy of the example's own keys.
func (d exampleDraft) readStep(r *reader, e entry) *ExampleStep {
	d.Source = Source{e}
	before := len(r.errs)
	f := exampleStepKeys.read(r, &d, e)
	onlyWaits := f.has("wait") && len(f.entries) == 1
	if d.Requests() == 0 && !onlyWaits && len(r.errs) == before {
		r.errs.Add(e.Pos, "this step sends nothing; give it allowed, refused_by or both, or only wait")
	}
	return &d.ExampleStep
}

func (d *exampleDraft) parseRefuser(text string) (string, error) {
	limit, err := d.limits.find(text)
	switch {
	case err == nil:
		return limit.Name, nil
	case text == IdentityRequired:
		return text, nil
	}
	return "", err
}

// costed finds the limit that a key of cost stands for, and returns the name under which a request states its cost.
func (d *exampleDraft) costed(key string) (*Limit, string, error) {
	limit, err := d.limits.find(key)
	if err == nil {
		return limit, limit.Name, nil
	}
	if i := slices.IndexFunc(d.policy.Limits, func(l *Limit) bool { return l.Unit == key }); i >= 0 && key != "" {
		return d.policy.Limits[i], key, nil
	}
	return nil, "", err
}

// credited does the same for a key of balance.
func (d *exampleDraft) credited(key string) (*Limit, string, error) {
	limit, err := d.limits.find(key)
	switch {
	case err != nil:
		return nil, "", err
	case !limit.Source.has("credits"):
		return nil, "", fmt.Errorf("the limit %s has no credits", quote(limit.Name))
	}
	return limit, limit.Name, nil
}

// readAmounts reads amounts by limit, each in that limit's currency.
func (d *exampleDraft) readAmounts(r *reader, e entry, find func(string) (*Limit, string, error)) map[string]int64 {
	entries, _ := mapping(r, e, "an amount for each limit, such as {api: 5}")
	amounts := map[string]int64{}
	for _, child := range entries {
		limit, name, err := find(child.Key)
		if err != nil {
			r.errs.Add(child.Pos, "%s: %v", e.Key, err)
			continue
		}
		most := int64(algo.MaxAmount)
		if e.Key == "balance" {
			most = algo.MaxMoney
		}
		amounts[name] = scalar(r, child, func(text string) (int64, error) { return limit.parseUpTo(text, most) })
	}
	return amounts
}

func parseExampleStatus(text string) (int, error) {
	status, err := strconv.Atoi(text)
	if err != nil || status < 100 || status > 599 {
		return 0, fmt.Errorf("%s is not a status; write 100 to 599", quote(text))
	}
	return status, nil
}

func parseExampleStart(text string) (time.Time, error) {
	start, err := ParseDate(text)
	if err == nil && start.Year() > 2100 {
		err = errors.New("an example must start by 2100")
	}
	return start, err
}

// checkExampleSizes reports the step at which the examples pass a limit.
func checkExampleSizes(r *reader, examples []*Example) {
	var requests, bytes float64 // which cannot overflow
	for _, example := range examples {
		var hours float64
		for _, step := range example.Steps {
			n := float64(step.Requests())
			requests += n
			bytes += n * float64(sizeOf(&step.Request))
			hours += step.Wait.Hours() + max(n-1, 0)*step.Every.Hours()
			at := step.Source.First("allowed")
			switch {
			case requests > maxExampleRequests:
				r.errs.Add(at, "the examples send more than the limit of 2,000,000 requests; "+
					"to use up a large limit, give fewer requests a cost")
			case bytes > maxExampleBytes:
				r.errs.Add(at, "the examples send more than the limit of 128 MiB; send fewer requests, or smaller ones")
			case hours+step.Lasts.Hours() > maxExampleYears*366*24:
				r.errs.Add(step.Source.Pos(), "the example takes longer than the limit of %d years", maxExampleYears)
			default:
				continue
			}
			return
		}
	}
}
