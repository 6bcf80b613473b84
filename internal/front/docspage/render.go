package docspage

import (
	"bytes"
	"cmp"
	_ "embed" // the templates
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"

	"github.com/weir/weir/internal/xslices"
)

var (
	//go:embed page.md.tmpl
	pageSource string
	//go:embed page.css
	style string

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"text": text, "code": code, "number": humanize.Comma, "span": Span, "date": Date, "decimal": decimal, "list": list,
		"endpoints": endpoints, "attribute": attribute, "table": table, "sharing": sharing, "named": named,
		"indent": indent, "agreed": agreed, "per": Per, "oneLine": oneLine, "statusText": http.StatusText,
		"codes":   func(items []string) []string { return xslices.Map(items, code) },
		"spaced":  strings.NewReplacer("_", " ").Replace,
		"weekday": func(day int) time.Weekday { return time.Weekday(day % 7) },
	}).Parse(pageSource))

	toHTML = goldmark.New(goldmark.WithExtensions(extension.Table), goldmark.WithParserOptions(parser.WithAutoHeadingID()))
)

// Title is the page's first heading.
func (p *Page) Title() string {
	if p.Name == "" {
		return "Rate limits"
	}
	return "Rate limits for " + oneLine(p.Name)
}

// Markdown returns the page as CommonMark with tables.
func (p *Page) Markdown() ([]byte, error) {
	var page bytes.Buffer
	err := pageTemplate.Execute(&page, p)
	return page.Bytes(), err
}

// HTML returns the page as one file, which loads and runs nothing.
func (p *Page) HTML() ([]byte, error) {
	markdown, err := p.Markdown()
	if err != nil {
		return nil, err
	}
	var page bytes.Buffer
	fmt.Fprintf(&page, `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s</title>
<link rel="icon" href="data:,">
<style>
%s</style>
</head>
<body>
<main>
`, html.EscapeString(p.Title()), style)
	err = toHTML.Convert(markdown, &page)
	page.WriteString("</main>\n</body>\n</html>\n")
	return page.Bytes(), err
}

// JSON returns the page for programs.
func (p *Page) JSON() ([]byte, error) {
	data, err := json.MarshalIndent(p, "", "  ")
	return append(data, '\n'), err
}

// planTable is a row for each plan, with the present numbers or those that are coming.
type planTable struct {
	Limit                     Limit
	Rows                      []Allowance
	Coming, HasBurst, HasWait bool
	HasOverage, HasBoost      bool
}

func table(l Limit, rows []Allowance, coming bool) planTable {
	hasBurst := slices.ContainsFunc(rows, func(a Allowance) bool { return a.Burst != 0 || a.OwnBurst })
	hasWait := slices.ContainsFunc(rows, func(a Allowance) bool { return a.MaxWaitSeconds != 0 })
	hasOverage := slices.ContainsFunc(rows, func(a Allowance) bool { return a.Overage != "" })
	hasBoost := slices.ContainsFunc(rows, func(a Allowance) bool { return a.Boost != nil })
	return planTable{l, rows, coming, hasBurst, hasWait || l.Algorithm == "leaky_bucket", hasOverage, hasBoost}
}

// Heading says whether a column's numbers are still to come.
func (t planTable) Heading(name string) string {
	if t.Coming {
		return "New " + strings.ToLower(name)
	}
	return name
}

// sharing says who shares a count, and names the plans that differ from the last.
func sharing(rows []Allowance) string {
	words := func(per []string) string {
		if slices.Equal(per, []string{"global"}) {
			return "once for all callers together"
		}
		return "for each " + list("and", xslices.Map(per, attribute))
	}
	var usual []string
	var parts []string
	for _, a := range slices.Backward(rows) {
		switch {
		case a.Per == nil:
		case usual == nil:
			usual = a.Per
			parts = []string{words(a.Per)}
		case !slices.Equal(a.Per, usual):
			parts = append(parts, "on "+text(a.Plan)+", "+words(a.Per))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), "as agreed")
}

// named lists the limits that have a trait.
func named(limits []Limit, trait string) string {
	var names []string
	for _, l := range limits {
		traits := map[string]bool{
			"secondary": l.Secondary, "fixed": !l.Overridable, "changing": l.Next != nil, "credits": l.Algorithm == "credits",
		}
		if traits[trait] {
			names = append(names, code(l.Name))
		}
	}
	return list("and", names)
}

func indent(body string) (string, error) {
	var b bytes.Buffer
	err := json.Indent(&b, []byte(body), "", "  ")
	return b.String(), err
}

func agreed(limits []Limit) bool {
	return slices.ContainsFunc(limits, func(l Limit) bool {
		return slices.ContainsFunc(l.Plans, func(a Allowance) bool { return a.ByAgreement })
	})
}
