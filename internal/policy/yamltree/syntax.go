package yamltree

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// unquotedReference matches a line that has ${ outside double quotes.
var unquotedReference = regexp.MustCompile(`^(?:[^"]|"[^"]*")*\$\{`)

// syntaxError places the library's error in text, and adds what to do about it.
func syntaxError(start Pos, text string, err error) Error {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return Error{start, "this is not valid YAML: " + err.Error()}
	}
	at := Pos{start.File, fault.Mark.Line, fault.Mark.Column}
	cause := fmt.Sprintf("%.200s", fault.Message)
	switch context := fault.ContextMark; {
	case fault.Stage == yaml.ReaderStage: // it counts bytes, and not lines
		at = start.after(text[:min(fault.Mark.Index, len(text))])
	case context.Line > 0 && context.Line < at.Line:
		cause += fmt.Sprintf(" %s that starts on line %d", fault.ContextMsg, context.Line)
	}
	if limit, ok := strings.CutPrefix(fault.Message, "exceeded max depth of "); ok {
		return Error{at, "nested deeper than the limit of " + limit + " levels"}
	}
	lines := strings.Split("\n"+text+"\n", "\n") // so that each line has one before it, and the end has a line
	i := min(max(at.Line, 1), len(lines)-1)
	advice := "check the indentation, quotes and brackets"
	switch {
	case strings.HasPrefix(cause, "unknown anchor"):
		advice = "define it above, or put the text in quotes"
	case strings.Contains(cause, "alphabetic or numeric"):
		advice = "name an anchor with A-Z, 0-9, - and _, or put the text in quotes"
	case strings.Contains(cause, "Unicode character escape"):
		advice = "write the character itself"
	case fault.Stage == yaml.ReaderStage:
		advice = "remove the invisible character here"
	case strings.HasPrefix(strings.TrimLeft(lines[i], " "), "\t"):
		return Error{at, "this line is indented with a tab; YAML needs spaces"}
	case strings.HasPrefix(lines[i], "```"):
		advice = "remove Markdown's lines of ```"
	case strings.ContainsRune(lines[i-1]+lines[i], '\u00a0'):
		advice = "replace the no-break spaces on this line or the one above with plain ones"
	case strings.HasPrefix(cause, "did not find expected ','") && unquotedReference.MatchString(lines[i]):
		advice = `between brackets, put a value that has a variable in quotes, as in {rate: "${RATE}"}`
	case strings.HasPrefix(cause, "did not find expected ','"):
		advice = "between brackets, put a space after each key's colon and a comma between entries, " +
			`and quote any text that has a colon or a bracket, as in ["GET /a/{id}"]`
	}
	return Error{at, "this is not valid YAML: " + cause + "; " + advice}
}
