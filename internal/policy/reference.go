package policy

import (
	"errors"
	"regexp"
	"strings"
)

// segment is some text, and the reference to a variable after it. The last segment of a value has none.
type segment struct {
	text       string
	name       string // "" if no reference follows
	byDefault  string
	hasDefault bool
}

var (
	// referenceLike matches the dollar signs before a brace, and the braces with what is in them if they are closed.
	referenceLike = regexp.MustCompile(`(\$+)(\{(?:[^{}]*\})?)`)
	referenceBody = regexp.MustCompile(`(?s)^\{([A-Za-z_][A-Za-z0-9_]{0,127})(:-(.*))?\}$`)

	// bareReference matches $NAME or $(NAME) as a whole value or an amount, as shells and Kubernetes write variables.
	bareReference = regexp.MustCompile(`^\$\(?[A-Z_][A-Z0-9_]*\)?(/|$)`)

	// It does not repeat the text, since a default may be a secret.
	errReference = errors.New("a variable is written ${NAME} or ${NAME:-default}, with no braces inside; " +
		"for the characters themselves, write $${")
)

// valueKind says what else a dollar sign and a brace can mean in a value.
type valueKind uint8

const (
	plainValue    valueKind = iota
	amountValue             // $${BUDGET} is money
	templateValue           // ${used} is a dollar sign and a placeholder
)

// cutReferences cuts text at its references. Before a brace, each pair of dollar signs stands for one.
func cutReferences(text string, kind valueKind) ([]segment, error) {
	var segments []segment
	var plain strings.Builder
	done := 0
	for _, span := range referenceLike.FindAllStringSubmatchIndex(text, -1) {
		dollars := span[3] - span[2]
		braces := text[span[4]:span[5]]
		if kind == templateValue && findPlaceholder(braces) != nil {
			continue
		}
		if kind == amountValue && dollars == 2 {
			dollars = 3
		}
		plain.WriteString(text[done:span[0]])
		plain.WriteString(strings.Repeat("$", dollars/2))
		done = span[1]
		if dollars%2 == 0 {
			plain.WriteString(braces)
			continue
		}
		parts := referenceBody.FindStringSubmatch(braces)
		if parts == nil {
			return nil, errReference
		}
		segments = append(segments, segment{plain.String(), parts[1], parts[3], parts[2] != ""})
		plain.Reset()
	}
	return append(segments, segment{text: plain.String() + text[done:]}), nil
}
