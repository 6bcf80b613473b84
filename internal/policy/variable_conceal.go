package policy

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/policy/yamltree"
)

// shortestSecret is the length from which a variable's value is not part of a message by chance.
const shortestSecret = 6

// concealer returns what puts each variable's reference in the place of its value.
func (v *Variables) concealer() *strings.Replacer {
	longestFirst := func(a, b string) int { return cmp.Or(len(v.values[b])-len(v.values[a]), strings.Compare(a, b)) }
	var pairs []string
	for _, name := range slices.SortedFunc(maps.Keys(v.values), longestFirst) {
		value := strings.TrimSpace(v.values[name])
		_, notRate := ParseRate(value) // a rate is no secret, and messages have their own, such as 100/min
		if len(value) >= shortestSecret && notRate != nil {
			pairs = append(pairs, value, "${"+name+"}", strings.ToLower(value), "${"+name+"}")
		}
	}
	return strings.NewReplacer(pairs...)
}

// Conceal returns an error about something that the policy names, with references in place of their values.
func (v *Variables) Conceal(err error) error {
	if err == nil || len(v.values) == 0 {
		return err
	}
	return &concealedError{v.concealer().Replace(err.Error()), err}
}

type concealedError struct {
	text  string
	cause error
}

func (e *concealedError) Error() string { return e.text }
func (e *concealedError) Unwrap() error { return e.cause }

// quotation matches quoted text in a message, and before it any words that show it to be Weir's own.
var quotation = regexp.MustCompile(`(did you mean |the nearest is |the only one here is |as in )?("(?:[^"\\]|\\.)*")`)

// concealFaults takes the variables' values out of the faults of a file. A message may quote a part of a value, or
// one that was respelt, so on a line with a variable it keeps only the quotations that the file itself has.
func (v *Variables) concealFaults(faults yamltree.Errors, fileText string) {
	if len(faults) == 0 || len(v.values) == 0 {
		return
	}
	fileText = strings.ToLower(fileText)
	concealer := v.concealer()
	for i := range faults {
		fault := &faults[i]
		if written, found := v.lines[fault.Line]; found {
			concealed := quotation.ReplaceAllStringFunc(fault.Message, func(match string) string {
				inner, err := strconv.Unquote(match)
				if err != nil || strings.Contains(fileText, strings.ToLower(inner)) {
					return match
				}
				return quote(cmp.Or(v.written[fault.Pos], written))
			})
			if concealed != fault.Message {
				fault.Message = concealed + " (the variable was read, and its value is not shown)"
			}
		}
		fault.Message = concealer.Replace(fault.Message)
	}
}
