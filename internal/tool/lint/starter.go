package lint

import (
	"bytes"
	_ "embed" // for the template
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"text/template"
	"time"

	"github.com/weir/weir/internal/policy"
)

//go:embed starter.yaml.tmpl
var policyText string

var policyTemplate = template.Must(template.New("").Parse(policyText))

// Draft is a policy that lints clean.
type Draft struct {
	Policy     string
	Companions []File   // that it names, to be written beside it unless they are there
	Next       []string // what is left for its owner to do
	HasKeys    bool     // it knows callers by a key file
}

// File is a stand-in for a file that a policy needs.
type File struct{ Name, Text, Purpose string }

// Starter returns the policy that suits the answers.
func Starter(a Answers) (Draft, error) {
	d, err := decide(a)
	if err != nil {
		return Draft{}, err
	}
	var text bytes.Buffer
	if err := policyTemplate.Execute(&text, d); err != nil {
		return Draft{}, err
	}
	p, err := policy.Parse("policy", text.Bytes())
	if err != nil {
		return Draft{}, fmt.Errorf("these answers give no valid policy: %w", err)
	}
	if found := Check(p, time.Now()); len(found) > 0 {
		return Draft{}, fmt.Errorf("%s; %s", found[0].Reason, found[0].Fix)
	}
	return Draft{text.String(), d.companions(), d.next(), d.Keys}, nil
}

// design is the answers, and what follows from them.
type design struct {
	Answers
	Tiers                    []starterPlan // the first has the limits' own numbers
	Sold                     bool          // the tiers are plans
	Scraping, Logins, Spikes bool
	Shadow, Thorough         bool
	Proxied                  bool // Weir sees bodies and responses
	Keys, Priced, Fair       bool
	Example                  starterExample
}

// starterExample is how many requests at once the policy's example sends, and whether the next is refused.
type starterExample struct {
	Allowed int64
	Refused bool
}

// maxExample keeps the example of a very high rate quick.
const maxExample = 10_000

type starterPlan struct {
	Name, Rate                        string
	Burst, Points, PointBurst, Weight int64
}

// planFactors says how many times the lowest plan's numbers each plan has.
var planFactors = []int64{1, 5, 20, 50, 100, 200, 500, 1000}

func decide(a Answers) (*design, error) {
	rate, err := parseLowestRate(a.Rate)
	if err != nil {
		return nil, err
	}
	plans := SplitList(a.Plans)
	abuse := SplitList(a.Abuse)
	d := &design{
		Answers: a, Sold: len(plans) > 0,
		Scraping: slices.Contains(abuse, "scraping"),
		Logins:   slices.Contains(abuse, "logins"),
		Spikes:   slices.Contains(abuse, "spikes"),
		Shadow:   a.Existing == "traffic" || a.Existing == "limits",
		Thorough: a.Effort != "short",
		Proxied:  a.Gateway != "forward-auth",
	}
	d.Priced = (a.API == "graphql" || a.API == "both") && d.Proxied
	d.Fair = a.Noisy == "yes" && d.Thorough && d.Proxied
	d.Keys = (d.Sold || a.Noisy == "yes") && a.Gateway != "identity"
	if !d.Sold {
		plans = []string{""}
	}
	for i, name := range plans {
		if name == "null" {
			name = strconv.Quote(name) // or YAML would read no name
		}
		factor := planFactors[i]
		d.Tiers = append(d.Tiers, starterPlan{
			Name: name, Rate: policy.DescribeRate(rate.Amount*factor, rate.Window), Burst: burstFor(rate) * factor,
			Points: 50 * factor, PointBurst: 1000 * factor, Weight: 1 << i,
		})
	}
	atOnce := d.Tiers[0].Burst
	if d.Scraping {
		atOnce = rate.Amount
	}
	d.Example = starterExample{min(atOnce, maxExample), atOnce <= maxExample && !d.Shadow}
	return d, nil
}

// parseLowestRate reads the rate of the lowest plan.
func parseLowestRate(text string) (policy.Rate, error) {
	rate, err := policy.ParseRate(text)
	perSecond := float64(rate.Amount) / rate.Window.Seconds()
	if err == nil && (rate.Amount == 0 || rate.Amount > 1e8 || perSecond > 1e6) {
		err = errors.New("start from a rate above 0, of at most 1M a second and 100M in its window")
	}
	return rate, err
}

// burstFor allows a spike of twelve seconds, a fifth of a longer window, and at least the few calls of one page.
func burstFor(rate policy.Rate) int64 {
	burst := max(int64(math.Ceil(12*float64(rate.Amount)/rate.Window.Seconds())), rate.Amount/5, min(10, 2*rate.Amount))
	if burst == rate.Amount {
		return 2 * burst // lint takes a burst that repeats the rate for an oversight
	}
	return burst
}

func (d *design) companions() (files []File) {
	if d.Keys {
		files = append(files, File{"keys.csv", "key_sha256,tenant,user,plan\n", "which has no keys yet"})
	}
	if d.Priced {
		files = append(files, File{
			"schema.graphql",
			"# Replace this with your API's schema. Weir refuses a query for a field that is not here.\n" +
				"type Query {\n  hello: String\n}\n",
			"a stand-in",
		})
	}
	return files
}

func (d *design) next() (steps []string) {
	add := func(applies bool, step string) {
		if applies {
			steps = append(steps, step)
		}
	}
	add(d.Priced, "Put your API's schema in schema.graphql: a query that does not fit it is refused.")
	add(d.Logins || d.Spikes || d.Priced, "Check the paths under routes, which are guesses.")
	add(d.Gateway == "proxy" || d.Gateway == "identity", "Put your gateway's address in trusted_proxies.")
	add(d.Shadow, "The limits are in shadow. Once they would refuse only whom you mean to, remove mode: shadow.")
	return steps
}
