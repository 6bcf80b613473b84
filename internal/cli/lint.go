package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/tool/lint"
)

func newLint() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint FILE",
		Short: "Check a policy for choices that will hurt",
		Long: `Lint reports what is valid in a policy and yet unwise, each with its place and a fix.
It needs no schema or network, and checks a key file's attributes only if the file is there.
It exits with 1 if there are findings. To keep a choice, waive its rule under lint.waive, with a reason.`,
		Example: `  weir lint weir.yaml`,
		RunE:    runLint,
	}
	cmd.Flags().String("policy", "", "the policy `FILE`, in place of the argument")
	addJSONFlag(cmd)
	return cmd
}

func runLint(cmd *cobra.Command, args []string) error {
	path := flagText(cmd, "policy")
	if len(args) == 1 && !cmd.Flags().Changed("policy") {
		path = args[0]
	} else if len(args) > 0 || path == "" {
		return errors.New(`lint takes one policy, as in "weir lint weir.yaml"`)
	}
	p, err := loadWithoutSecrets(path)
	if err != nil {
		return err
	}
	findings := append([]lint.Finding{}, lint.Check(p, time.Now())...) // in JSON, none is [] and not null
	err = printResult(cmd, map[string]any{"findings": findings}, func() {
		printFindings(cmd.OutOrStdout(), findings)
		if len(findings) == 0 {
			cmd.PrintErrln(printable(path) + ": no findings")
		}
	})
	return cmp.Or(err, failIf(len(findings) > 0))
}
