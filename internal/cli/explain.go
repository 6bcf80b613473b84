package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/request"
)

// No error of this command repeats an argument, a header or a body: any of them may be a credential.
type explainCommand struct {
	request flagRequest
	at      time.Time
}

func newExplain() *cobra.Command {
	c := explainCommand{at: time.Now()}
	cmd := &cobra.Command{
		Use:   "explain --policy FILE [METHOD] PATH",
		Short: "Show what a policy applies to one request, and why",
		Long: `Explain judges a request as serve would, and shows its caller, routes, limits, keys, numbers, costs,
coming changes and priority under load, with the place that each came from.
It charges nothing and prints no credential.
To verify a caller it asks the policy's sources, which may include a JWKS or lookup URL.`,
		Example: `  weir explain --policy weir.yaml -H "X-API-Key: demo-pro" GET /search
  weir explain --policy weir.yaml --attribute tenant=acme --attribute plan=enterprise /search --json
  weir explain --policy weir.yaml --ip 203.0.113.9 --body '{"email": "a@example.com"}' POST /login`,
		RunE: c.run,
	}
	f := cmd.Flags()
	f.String("policy", "", policyUsage)
	c.request.addFlags(f)
	f.StringVar(&c.request.Host, "host", "", "the `HOST` that the request is for")
	parsedVar(f, &c.at, policy.ParseDate, "at", "", "the `DATE` of the request, for limits with a next (default now)")
	addJSONFlag(cmd)
	return cmd
}

func (c *explainCommand) run(cmd *cobra.Command, args []string) (err error) {
	r := &c.request
	if len(args) == 2 {
		r.Method, err = request.ParseMethod(args[0])
		args = args[1:]
	}
	if err != nil || len(args) != 1 {
		return errors.New("explain takes a path, or a method and a path, as in GET /search")
	}
	if r.URL, err = request.ParseURL(args[0]); err != nil {
		return err
	}
	if err := r.complete(cmd.Flags()); err != nil {
		return err
	}
	judgement, err := r.judge(cmd, c.at)
	if err != nil {
		return err
	}
	e := explain(judgement, c.at)
	return printResult(cmd, e, func() { e.print(cmd.OutOrStdout()) })
}
