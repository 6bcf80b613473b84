package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/web/problem"
)

const policyUsage = "the policy `FILE`"

// parsedFlag keeps the text of a flag that parsedVar declares.
type parsedFlag struct {
	text  string
	store func(string) error
}

func (f *parsedFlag) String() string { return f.text }
func (f *parsedFlag) Type() string   { return "VALUE" }

func (f *parsedFlag) Set(text string) error {
	f.text = text
	return f.store(text)
}

// parsedVar declares a flag that parse checks and converts as it is read, from the command line or from a variable.
// A flag with no default may be empty, and target is then left as it was.
func parsedVar[T any](f *pflag.FlagSet, target *T, parse func(string) (T, error), name, byDefault, usage string) {
	flag := &parsedFlag{store: func(text string) error {
		if text == "" && byDefault == "" {
			return nil
		}
		value, err := parse(text)
		if err == nil {
			*target = value
		}
		return err
	}}
	if err := flag.Set(byDefault); err != nil {
		panic(err)
	}
	f.Var(flag, name, usage)
}

func flagText(cmd *cobra.Command, name string) string { return cmd.Flag(name).Value.String() }

// oneOf returns a parser for these words, in any letter case.
func oneOf(words ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if word := strings.ToLower(text); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(words, ", "))
	}
}

func parseTimeout(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, errors.New("want a duration above zero, such as 250ms, 10s or 5m")
	}
	return d, nil
}

func parseToken(text string) (string, error) {
	_, err := problem.NewGuard(text)
	return strings.TrimSpace(text), err
}

// checkRepeats refuses a flag that takes one value and was given twice. Left to itself, pflag keeps the last.
func checkRepeats(flags *pflag.FlagSet, args []string) error {
	scan := pflag.NewFlagSet("", pflag.ContinueOnError)
	scan.ParseErrorsAllowlist = flags.ParseErrorsAllowlist
	scan.AddFlagSet(flags)
	seen := map[string]bool{}
	return scan.ParseAll(args, func(flag *pflag.Flag, _ string) error {
		value := flag.Value
		if checked, ok := value.(*checkedFlag); ok {
			value = checked.Value
		}
		switch value.(type) {
		case pflag.SliceValue, *envoyOptions, *peersFlag, *upstreamsFlag:
			return nil
		}
		if seen[flag.Name] {
			return fmt.Errorf("--%s is given twice; give it once", flag.Name)
		}
		seen[flag.Name] = true
		return nil
	})
}
