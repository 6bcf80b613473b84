package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/tool/example"
)

type checkReport struct {
	OK       bool             `json:"ok"`
	Faults   []checkNote      `json:"faults"`
	Warnings []checkNote      `json:"warnings"` // of what serve would start without
	Skipped  []checkNote      `json:"skipped"`
	Examples []example.Result `json:"examples"` // none are run if the policy or its files have faults
}

type checkNote struct {
	Place   string `json:"place,omitempty"` // a file and its line, a flag or a variable
	Message string `json:"message"`
}

func (n checkNote) String() string {
	if n.Place == "" {
		return printable(n.Message)
	}
	return printable(n.Place + ": " + n.Message)
}

var placeInFront = regexp.MustCompile(`^(--[a-z-]+|[A-Z]+_[A-Z_]+|[^:]+(?::\d+){1,2}): `)

// notesOf makes a note of each line of an error.
func notesOf(err error) (notes []checkNote) {
	if err == nil {
		return nil
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		place := placeInFront.FindString(line)
		notes = append(notes, checkNote{strings.TrimSuffix(place, ": "), line[len(place):]})
	}
	return notes
}

// print returns what gives the command its exit code.
func (r *checkReport) print(cmd *cobra.Command) error {
	failed := 0
	for _, result := range r.Examples {
		if !result.Passed {
			failed++
		}
	}
	r.OK = len(r.Faults) == 0 && failed == 0
	err := printResult(cmd, r, func() {
		out := cmd.OutOrStdout()
		for _, fault := range r.Faults {
			fmt.Fprintln(out, fault)
		}
		for _, warning := range r.Warnings {
			fmt.Fprintln(out, "warning:", warning)
		}
		for _, skipped := range r.Skipped {
			fmt.Fprintln(out, "skipped:", skipped)
		}
		for _, result := range r.Examples {
			if !result.Passed {
				fmt.Fprintf(out, "%s: the example %q fails: %s\n", printable(result.Place), result.Name, printable(result.Reason))
			}
		}
		if len(r.Faults) == 0 {
			fmt.Fprintln(out, r.summary(failed))
		}
	})
	if len(r.Faults) > 0 {
		return cmp.Or(err, fmt.Errorf("serve would not start: %s", english.Plural(len(r.Faults), "fault", "")))
	}
	return cmp.Or(err, failIf(failed > 0))
}

func (r *checkReport) summary(failed int) string {
	if len(r.Examples) == 0 {
		return "No faults, and no examples to run."
	}
	all := english.Plural(len(r.Examples), "example", "")
	if failed > 0 {
		return fmt.Sprintf("%d of %s failed.", failed, all)
	}
	return fmt.Sprintf("No faults, and %s passed.", all)
}
