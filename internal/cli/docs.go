package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/front/docspage"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/textfile"
)

type docsCommand struct {
	format, openAPI string
	json            bool
}

var docsFormats = map[string]func(*docspage.Page) ([]byte, error){
	"markdown": (*docspage.Page).Markdown, "md": (*docspage.Page).Markdown,
	"html": (*docspage.Page).HTML, "json": (*docspage.Page).JSON,
}

func newDocs() *cobra.Command {
	var c docsCommand
	cmd := &cobra.Command{
		Use:   "docs --policy FILE",
		Short: "Write the page about a policy's limits that an API's customers read",
		Long: `Docs writes the limits, headers, refusals and promises of a policy to standard output.
With --openapi it writes that description instead, with these added. The file itself is not changed.`,
		Example: `  weir docs --policy weir.yaml --format html > rate-limits.html
  weir docs --policy weir.yaml --openapi openapi.yaml > public.yaml`,
		Args: noArguments,
		RunE: c.run,
	}
	f := cmd.Flags()
	f.String("policy", "", policyUsage)
	f.StringVar(&c.format, "format", "markdown", "the page's `FORMAT`: markdown, html or json")
	f.StringVar(&c.openAPI, "openapi", "", "an OpenAPI 3 `FILE`, in YAML or JSON, to add the headers and refusals to")
	f.BoolVar(&c.json, "json", false, "the same as --format json")
	return cmd
}

func (c *docsCommand) run(cmd *cobra.Command, _ []string) error {
	flags := cmd.Flags()
	format := strings.ToLower(c.format)
	if c.json && !flags.Changed("format") {
		format = "json"
	}
	render := docsFormats[format]
	switch {
	case c.openAPI != "" && (flags.Changed("format") || flags.Changed("json")):
		return errors.New("--openapi keeps the format of its file, so leave out --format and --json")
	case c.json && format != "json":
		return errors.New("--json and --format ask for different formats")
	case render == nil:
		return blame(flags, "format", fmt.Errorf("%q is not a format; write markdown, html or json", c.format))
	}
	p, err := loadPolicyWith(cmd, loadWithoutSecrets)
	if err != nil {
		return err
	}
	var out []byte
	if c.openAPI == "" {
		out, err = render(docspage.New(p))
	} else {
		out, err = extendOpenAPI(p, c.openAPI)
	}
	cmd.Print(string(out))
	return err
}

func extendOpenAPI(p *policy.Policy, path string) ([]byte, error) {
	text, err := textfile.Read(path, docspage.MaxFileSize)
	if err != nil {
		return nil, err
	}
	data, err := docspage.OpenAPI(p, []byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}
