// Package nginx translates between a policy and nginx's limit_req, in both directions.
//
// [Import] reads a configuration, works out which limit_req directives nginx applies in each location, and writes a
// policy that does the same. [Export] writes a coarse limit on each address for an nginx that stands before Weir,
// sized so that it refuses nothing that the policy would admit from one caller.
package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tufanbarisyildirim/gonginx/config"
	"github.com/tufanbarisyildirim/gonginx/parser"

	"github.com/weir/weir/internal/textfile"
	"github.com/weir/weir/internal/xslices"
)

// The bounds of a configuration, with all that it includes.
const (
	maxSize   = 4 << 20
	maxFiles  = 2000
	maxDepth  = 32
	maxBraces = 20_000 // in one file, since the parser has no bound on nesting
)

// directive is one of nginx's, with its includes filled in.
type directive struct {
	name  string
	args  []string
	At    string // file:line
	order int    // in which it was read
	block directives
}

type directives []*directive

func (all directives) named(name string) directives {
	return xslices.Filter(all, func(d *directive) bool { return d.name == name })
}

func (d *directive) String() string {
	return printable(strings.Join(append([]string{d.name}, d.args...), " "))
}

// printable keeps outside text on one line, and a terminal's escapes out of it.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Warning says what could not be carried over as it was.
type Warning struct {
	Place, Text string
	order       int
}

// problems holds the warnings, and the first error. Reading may go on after an error, and then adds nothing.
type problems struct {
	warnings []Warning
	err      error
}

func (p *problems) warn(d *directive, format string, args ...any) {
	if p.err == nil {
		p.warnings = append(p.warnings, Warning{d.At, fmt.Sprintf(format, args...), d.order})
	}
}

func (p *problems) fail(d *directive, format string, args ...any) {
	p.err = cmp.Or(p.err, fmt.Errorf("%s: %s", d.At, fmt.Sprintf(format, args...)))
}

// loader reads a file and those that it includes, and holds them to the bounds.
type loader struct {
	*problems
	folder      string // where relative includes start
	size, files int
	directives  int
}

// lastDirective is put after each file, because the parser stops without a word at a stray closing brace.
const lastDirective = "weir_end_of_file"

func (l *loader) load(path string, depth int) (directives, error) {
	text, err := textfile.Read(path, maxSize)
	if err != nil {
		return nil, err
	}
	name := printable(path)
	l.size += len(text)
	l.files++
	switch {
	case l.size > maxSize || l.files > maxFiles:
		return nil, fmt.Errorf("%s: the configuration is over %d MiB or %d files", name, maxSize>>20, maxFiles)
	case strings.Count(text, "{") > maxBraces:
		return nil, fmt.Errorf("%s: the file has over %d blocks", name, maxBraces)
	}
	parsed, err := parser.NewStringParser(text+"\n"+lastDirective+";",
		parser.WithSkipValidDirectivesErr(), parser.WithSkipComments()).Parse()
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("%s: %.200s; check it with nginx -t", name, printable(cause))
	}
	all := parsed.GetDirectives()
	if len(all) == 0 || all[len(all)-1].GetName() != lastDirective {
		line := 1
		if len(all) > 0 {
			line = all[len(all)-1].GetLine() - span(all[len(all)-1])
		}
		return nil, fmt.Errorf("%s:%d: from here on, a ; is missing or there is a } too many", name, line)
	}
	return l.convert(source{name, strings.Split(text, "\n")}, all, depth)
}

// convert keeps the blocks that can hold limits, and puts what an include names in its place.
func (l *loader) convert(file source, parsed []config.IDirective, depth int) (all directives, err error) {
	slices.SortStableFunc(parsed, func(a, b config.IDirective) int { return a.GetLine() - b.GetLine() })
	for _, p := range parsed {
		l.directives++
		d := &directive{name: p.GetName(), At: fmt.Sprintf("%s:%d", file.name, file.firstLine(p)), order: l.directives}
		d.args = xslices.Map(p.GetParameters(), func(arg config.Parameter) string { return unquote(arg.Value) })
		if depth > maxDepth {
			return nil, fmt.Errorf("%s: blocks and includes are over %d deep; does a file include itself?", d.At, maxDepth)
		}
		more := directives{d}
		switch {
		case d.name == "include" && len(d.args) == 1:
			more, err = l.include(d, depth+1)
		case p.GetBlock() == nil:
		case d.name == "http": // a file that http includes has its directives at the top
			more, err = l.convert(file, p.GetBlock().GetDirectives(), depth+1)
		case d.name == "server" || d.name == "location":
			d.block, err = l.convert(file, p.GetBlock().GetDirectives(), depth+1)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, more...)
	}
	return all, nil
}

func (l *loader) include(d *directive, depth int) (all directives, err error) {
	pattern := d.args[0]
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(l.folder, pattern)
	}
	paths, _ := filepath.Glob(pattern) // a bad pattern matches nothing
	if len(paths) == 0 {
		l.warn(d, "%v matches no file, so any limits there are left out", d)
	}
	for _, path := range paths {
		if strings.HasPrefix(filepath.Base(path), ".") && !strings.HasPrefix(filepath.Base(pattern), ".") {
			continue
		}
		more, err := l.load(path, depth)
		if unread, ok := errors.AsType[*os.PathError](err); ok {
			l.warn(d, "cannot read %s (%v), so any limits there are left out", printable(path), unread.Err)
		} else if err != nil {
			return nil, err
		}
		all = append(all, more...)
	}
	return all, nil
}

func unquote(text string) string {
	if len(text) >= 2 && (text[0] == '"' || text[0] == '\'') && text[len(text)-1] == text[0] {
		return strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`).Replace(text[1 : len(text)-1])
	}
	return text
}

// source is a file's text, for finding the line of a directive.
type source struct {
	name  string
	lines []string
}

// firstLine returns where a directive starts. The parser knows only where it ends.
func (s source) firstLine(d config.IDirective) int {
	if d.GetBlock() == nil {
		return d.GetLine() - span(d)
	}
	line := d.GetLine()
	if inner := d.GetBlock().GetDirectives(); len(inner) > 0 {
		line = s.firstLine(inner[0])
		if inner[0].GetName() == d.GetName() && s.mentions(line, d.GetName()) < 2 {
			line--
		}
	}
	for tries := 0; line > 1 && tries < 1000 && s.mentions(line, d.GetName()) == 0; tries++ {
		line--
	}
	return max(line, 1)
}

// mentions counts a word near the start of a line, comments aside.
func (s source) mentions(line int, word string) int {
	if line < 1 || line > len(s.lines) {
		return 0
	}
	text := s.lines[line-1]
	code, _, _ := strings.Cut(text[:min(len(text), 200)], "#")
	fields := strings.FieldsFunc(code, func(r rune) bool { return strings.ContainsRune(" \t{};", r) })
	return len(xslices.Filter(fields, func(field string) bool { return field == word }))
}

// span is how many lines below its name a directive's last parameter is.
func span(d config.IDirective) int {
	if parameters := d.GetParameters(); len(parameters) > 0 {
		return parameters[len(parameters)-1].RelativeLineIndex
	}
	return 0
}
