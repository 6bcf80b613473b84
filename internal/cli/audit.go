package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/tool/audit"
	"github.com/weir/weir/internal/tool/lint"
	"github.com/weir/weir/internal/tool/probe"
)

// No error of this command repeats a URL's query, a header or a body: any of them may be a credential.
type auditCommand struct {
	docs              string
	urls              []string
	request           flagRequest
	probe             probe.Config
	allowInconclusive bool
}

func newAudit() *cobra.Command {
	var c auditCommand
	cmd := &cobra.Command{
		Use:   "audit [--policy FILE] [--docs FILE] [--url URL]",
		Short: "Check that the docs and the servers agree with the policy",
		Long: `With --docs, audit compares Markdown, HTML or OpenAPI with the policy, in both directions.
With --url, it sends real requests to a server of yours, Weir or not, until one is refused, and checks
the refusal, the headers and, given a policy, the numbers. That uses up the caller's limit.
It exits with 1 if there are findings, or if it could not decide.`,
		Example: `  weir audit --policy weir.yaml --docs limits.md
  weir audit --policy weir.yaml --url http://localhost:8080/search -H "X-API-Key: demo-free"
  weir audit --url http://localhost:8080/ --url http://localhost:8090/ --json`,
		Args: noArguments,
		RunE: c.run,
	}
	f := cmd.Flags()
	f.String("policy", "", policyUsage)
	f.StringVar(&c.docs, "docs", "", "the `FILE` that tells callers of the limits")
	f.StringArrayVar(&c.urls, "url", nil, "the `URL` to probe; repeat it once to check that two share one count")
	f.StringVarP(&c.request.Method, "method", "X", "", "the request's `METHOD` (default GET, or POST with a body)")
	c.request.addFlags(f)
	f.IntVar(&c.probe.MaxRequests, "max-requests", 200, "send at most `N` requests in all")
	f.IntVar(&c.probe.Concurrency, "concurrency", 10, "send at most `N` requests at once")
	parsedVar(f, &c.probe.MaxWait, parseTimeout, "max-wait", "2m", "the longest `DURATION` of a Retry-After to wait out")
	parsedVar(f, &c.probe.Timeout, parseTimeout, "timeout", "30s", "the `DURATION` that one request may take")
	f.BoolVar(&c.allowInconclusive, "allow-inconclusive", false, "exit with 0 unless there are findings")
	addJSONFlag(cmd)
	return cmd
}

func (c *auditCommand) run(cmd *cobra.Command, _ []string) error {
	switch {
	case c.docs == "" && len(c.urls) == 0:
		return errors.New("audit needs something to check: --docs FILE, --url URL or both")
	case c.docs != "" && !hasValue(cmd.Flags(), "policy"):
		return blame(cmd.Flags(), "docs", errors.New("the docs need a policy to be compared with, as in --policy weir.yaml"))
	}
	result := auditResult{Findings: []lint.Finding{}}
	if c.docs != "" {
		p, err := loadPolicy(cmd)
		if err != nil {
			return err
		}
		report, err := audit.Docs(p, c.docs)
		if err != nil {
			return blame(cmd.Flags(), "docs", err)
		}
		result.Findings = append(result.Findings, report.Findings...)
		result.Docs = &auditedDocs{c.docs, report.Matched, report.Unmatched}
	}
	if len(c.urls) > 0 {
		if err := c.prepareProbe(cmd); err != nil {
			return err
		}
		report, err := probe.Run(cmd.Context(), c.probe)
		if err != nil {
			return err
		}
		result.Findings = append(result.Findings, report.Findings...)
		result.Probe = &report
	}
	result.Verdict = result.verdict()
	err := printResult(cmd, result, func() { result.print(cmd.OutOrStdout()) })
	undecided := result.Verdict == verdictInconclusive && !c.allowInconclusive
	return cmp.Or(err, failIf(result.Verdict == verdictFail || undecided))
}
