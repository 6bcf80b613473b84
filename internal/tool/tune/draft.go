package tune

import (
	"bytes"
	"cmp"
	_ "embed"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/yamltree"
	"github.com/weir/weir/internal/web/route"
	"github.com/weir/weir/internal/xslices"
)

//go:embed policy.yaml.tmpl
var policyText string

var policyTemplate = template.Must(template.New("").Funcs(template.FuncMap{
	"scalar": scalar, "written": written, "patterns": patterns, "plural": english.Plural,
	"minute":     func(t time.Time) string { return t.Format("2006-01-02 15:04") },
	"ownNumbers": func(l Limit) []Row { return xslices.Filter(l.Plans, func(r Row) bool { return r.Size != l.Own }) },
}).Parse(policyText))

// draft is what the proposed policy is written from.
type draft struct {
	Base     *policy.Policy // gives the plans, routes, endpoints and contract
	Identify []string       // the lines of that section
	Limits   []Limit
	Extent   extent

	path string // where it will be saved
}

func newDraft(pass Pass, options Options) (d *draft, err error) {
	d = &draft{Base: options.Base, path: cmp.Or(options.Path, "proposal.yaml")}
	if d.Base == nil {
		d.Base, err = discover(pass)
		return d, err
	}
	d.copyIdentify()
	return d, nil
}

// write returns the policy's text, and the policy that weir serve would read from it.
func (d *draft) write() (string, *policy.Policy, error) {
	var text bytes.Buffer
	if err := policyTemplate.Execute(&text, d); err != nil {
		return "", nil, err
	}
	p, err := policy.Parse(d.path, text.Bytes())
	return text.String(), p, err
}

// copyIdentify takes the section from the file, so that it keeps keys that this package has never heard of.
func (d *draft) copyIdentify() {
	for _, e := range d.Base.Source.Entries("identify") {
		if e.Value.Kind != yamltree.List || !strings.EqualFold(e.Key, "sources") {
			d.Identify = append(d.Identify, d.flowEntry(e))
			continue
		}
		d.Identify = append(d.Identify, "sources:")
		for _, source := range e.Value.Items {
			d.Identify = append(d.Identify, "  - "+d.flow(source))
		}
	}
}

// asWritten writes a single value with its references to variables, and never their values.
func asWritten(n *yamltree.Node) string { return scalar(cmp.Or(n.Written, n.Text)) }

// written returns the base's own text of a value or a list that has a variable, and otherwise "".
func written(source policy.Source, path ...string) string {
	switch n := source.Written(path...); {
	case n == nil:
		return ""
	case n.Kind == yamltree.List:
		return "[" + strings.Join(xslices.Map(n.Items, asWritten), ", ") + "]"
	default:
		return asWritten(n)
	}
}

// flow writes a value on one line.
func (d *draft) flow(n *yamltree.Node) string {
	switch n.Kind {
	case yamltree.Scalar:
		return asWritten(n)
	case yamltree.List:
		return "[" + strings.Join(xslices.Map(n.Items, d.flow), ", ") + "]"
	case yamltree.Map:
		return "{" + strings.Join(xslices.Map(n.Entries, d.flowEntry), ", ") + "}"
	}
	return "null"
}

// flowEntry writes a key and its value on one line. A relative path is made to start at the proposal.
func (d *draft) flowEntry(e yamltree.Entry) string {
	key := strings.ToLower(e.Key)
	text := e.Value.Text
	if (key == "file" || key == "jwks") && !strings.Contains(text, "://") && !filepath.IsAbs(text) {
		folder := d.pathTo(filepath.Dir(d.Base.Source.Pos().File))
		if e.Value.Written == "" {
			return key + ": " + scalar(d.pathTo(filepath.Join(filepath.Dir(d.Base.Source.Pos().File), text)))
		}
		if folder != "." {
			return key + ": " + scalar(folder+"/"+e.Value.Written)
		}
	}
	return scalar(e.Key) + ": " + d.flow(e.Value)
}

// pathTo returns the path by which the proposal finds a file.
func (d *draft) pathTo(file string) string {
	file, _ = filepath.Abs(file) // it fails only with no working directory, where nothing could have been read
	folder, _ := filepath.Abs(filepath.Dir(d.path))
	if relative, err := filepath.Rel(folder, file); err == nil {
		file = relative
	}
	return filepath.ToSlash(file)
}

var plainScalar = regexp.MustCompile(`^[\w/][\w./-]*(?: [\w./-]+)*$`)

// scalar quotes what YAML could read as anything but this text. Go's escapes are also YAML's.
func scalar(text string) string {
	if plainScalar.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}

// patterns writes one pattern as it is, and several as a list.
func patterns(all []*route.Pattern) string {
	texts := xslices.Map(all, func(p *route.Pattern) string { return scalar(p.String()) })
	if len(texts) == 1 {
		return texts[0]
	}
	return "[" + strings.Join(texts, ", ") + "]"
}
