package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/tool/lint"
	"github.com/weir/weir/internal/tool/nginx"
)

type initCommand struct {
	cmd       *cobra.Command
	answers   lint.Answers
	output    outputFile
	fromNginx string
	yes       bool
}

func newInit() *cobra.Command {
	c := &initCommand{answers: lint.DefaultAnswers()}
	c.cmd = &cobra.Command{
		Use:   "init",
		Short: "Write a first policy, from eight questions or from nginx's limits",
		Long: `Init writes a short policy whose comments give the reason for each choice.
In a terminal it asks the questions that no flag answers. Elsewhere, or with --yes, those take their defaults.`,
		Example: `  weir init
  weir init --plans free,pro --abuse logins,scraping --existing traffic --yes
  weir init --from-nginx /etc/nginx/nginx.conf`,
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return c.run() },
	}
	f := c.cmd.Flags()
	for _, q := range c.answers.Questions() {
		f.Var(q, q.Flag, strings.TrimSpace(q.Title+" "+strings.Join(q.Values(), ", ")))
	}
	f.Var(c.answers.RateQuestion(), "rate", "the `RATE` of the lowest plan, such as your present limit")
	f.BoolVarP(&c.yes, "yes", "y", false, "ask nothing, and take the defaults")
	f.StringVar(&c.fromNginx, "from-nginx", "", "import the limit_req rules of this `FILE`, in place of the questions")
	f.StringVar(&c.output.path, "policy", "weir.yaml", "the `FILE` to write, or - for stdout")
	f.BoolVar(&c.output.force, "force", false, "replace the policy file if there is one")
	return c.cmd
}

func (c *initCommand) run() error {
	toStdout := c.output.path == "-"
	err := c.output.check(c.fromNginx)
	if err != nil && !toStdout {
		return blame(c.cmd.Flags(), "policy", err)
	}
	compose := c.interview
	if c.fromNginx != "" {
		compose = c.importNginx
	}
	draft, err := compose()
	if err != nil {
		return err
	}
	if !toStdout {
		return c.save(draft)
	}
	for _, file := range draft.Companions {
		c.cmd.PrintErrf("The policy needs %s beside it, which init writes only with --policy FILE.\n", file.Name)
	}
	c.cmd.Print(draft.Policy)
	return nil
}

func (c *initCommand) interview() (lint.Draft, error) {
	if !c.yes && isTerminal(c.cmd.InOrStdin()) && isTerminal(c.cmd.ErrOrStderr()) {
		if err := askQuestions(c.cmd, &c.answers); err != nil {
			return lint.Draft{}, err
		}
	}
	return lint.Starter(c.answers)
}

func (c *initCommand) importNginx() (lint.Draft, error) {
	for _, q := range append(c.answers.Questions(), c.answers.RateQuestion()) {
		if c.cmd.Flags().Changed(q.Flag) {
			return lint.Draft{}, fmt.Errorf("--from-nginx takes the place of the questions; leave out --%s", q.Flag)
		}
	}
	text, warnings, err := nginx.Import(c.fromNginx)
	for _, w := range warnings {
		c.cmd.PrintErrf("%s: warning: %s\n", w.Place, w.Text)
	}
	return lint.Draft{Policy: text}, err
}

func (c *initCommand) save(draft lint.Draft) error {
	if err := c.output.write(draft.Policy); err != nil {
		return blame(c.cmd.Flags(), "policy", err)
	}
	name := printable(c.output.path)
	c.cmd.PrintErrf("Wrote %s.\n", name)
	for _, file := range draft.Companions {
		path := filepath.Join(filepath.Dir(c.output.path), file.Name)
		err := outputFile{path: path}.write(file.Text)
		switch {
		case errors.Is(err, fs.ErrExist):
			c.cmd.PrintErrf("Kept %s, which the policy uses.\n", printable(path))
		case err != nil:
			return err
		default:
			c.cmd.PrintErrf("Wrote %s, %s.\n", printable(path), file.Purpose)
		}
	}
	c.cmd.PrintErrln("\nNext:")
	for _, step := range draft.Next {
		c.cmd.PrintErrln("  " + step)
	}
	if draft.HasKeys {
		c.cmd.PrintErrf("  weir keys add --policy %s --tenant NAME\n", name)
	}
	c.cmd.PrintErrf("  weir check %s\n", name)
	upstream := " --upstream http://127.0.0.1:3000"
	if c.answers.Gateway == "forward-auth" {
		upstream = ""
	}
	c.cmd.PrintErrf("  weir serve --policy %s%s\n", name, upstream)
	return nil
}
