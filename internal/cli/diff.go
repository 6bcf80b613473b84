package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/tool/diff"
)

type diffCommand struct {
	at     time.Time
	notice bool
}

func newDiff() *cobra.Command {
	c := diffCommand{at: time.Now()}
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show who gains and who loses by a change of policy",
		Long: `Diff compares two policies as their callers would: who gains, who loses, and whose counts start afresh.
It exits with 1 if a limit is tightened without notice, or if Reset changes its meaning.
It reads only the two policies, so it needs no key file, schema or network.`,
		Example: `  weir diff old.yaml weir.yaml
  weir diff old.yaml weir.yaml --at 2027-03-01 --notice`,
		RunE: c.run,
	}
	parsedVar(cmd.Flags(), &c.at, policy.ParseDate, "at", "",
		"the `DATE` on which NEW takes the place of OLD (default now)")
	cmd.Flags().BoolVar(&c.notice, "notice", false, "draft the announcement, in Markdown")
	addJSONFlag(cmd)
	return cmd
}

func (c *diffCommand) run(cmd *cobra.Command, args []string) error {
	if len(args) != 2 {
		return fmt.Errorf("diff takes two policies, as in %q", "weir diff old.yaml weir.yaml")
	}
	before, err := loadWithoutSecrets(args[0])
	if err != nil {
		return err
	}
	after, err := loadWithoutSecrets(args[1])
	if err != nil {
		return err
	}
	result := diffResult{Report: diff.Compare(before, after, c.at)}
	if c.notice {
		result.Notice = result.Report.Notice()
	}
	err = printResult(cmd, result, func() {
		switch {
		case c.notice:
			cmd.Print(result.Notice)
			if result.Notice == "" {
				cmd.PrintErrln("nothing to announce")
			}
			printFindings(cmd.ErrOrStderr(), result.Findings)
		case len(result.Changes)+len(result.Restarts)+len(result.Unjudged) == 0:
			cmd.PrintErrln("no caller gains or loses, and no count restarts")
		default:
			printDiff(cmd.OutOrStdout(), result.Report)
		}
	})
	return cmp.Or(err, failIf(len(result.Findings) > 0))
}

type diffResult struct {
	*diff.Report
	Notice string `json:"notice,omitempty"`
}

func printDiff(w io.Writer, report *diff.Report) {
	row := func(label, text string) { fmt.Fprintf(w, "%-9s %s\n", label, printable(text)) }
	scheduled := func(schedule string) {
		if schedule != "" {
			row("", "  for "+schedule)
		}
	}
	for _, c := range report.Changes {
		row(string(c.Effect), c.Subject()+": "+c.Who)
		row("", "  "+c.Before+" -> "+c.After)
		scheduled(c.Schedule)
	}
	for _, r := range report.Restarts {
		if r.Partial {
			r.Who = "some counts of " + r.Who
		}
		row("restarts", r.Limit+": "+r.Who)
		row("", "  "+r.Cause)
		scheduled(r.Schedule)
	}
	for _, text := range report.Unjudged {
		row("unjudged", text)
	}
	if len(report.Findings) > 0 {
		fmt.Fprintln(w)
	}
	printFindings(w, report.Findings)
}
