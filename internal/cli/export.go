package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/tool/export"
	"github.com/weir/weir/internal/tool/nginx"
)

func newExport() *cobra.Command {
	return newGroup("export", "Write configuration for gateways and monitoring",
		"  weir export nginx --policy weir.yaml > weir.conf",
		newExportAlerts(), newExportEnvoy(), newExportGrafana(), newExportNginx())
}

func newExportAlerts() *cobra.Command {
	var ratio float64
	cmd := &cobra.Command{
		Use:   "alerts",
		Short: "Write alert rules for Prometheus",
		Long: `Alerts writes a Prometheus rule file, with alerts on the share of each plan's requests that is
refused, on failures of Redis, on decisions made without it, and on failed reloads.`,
		Example: `  weir export alerts --refusal-ratio 20% > weir.rules.yaml`,
		Args:    noArguments,
		RunE:    func(cmd *cobra.Command, _ []string) error { return export.WriteAlerts(cmd.OutOrStdout(), ratio) },
	}
	parsedVar(cmd.Flags(), &ratio, parseShare, "refusal-ratio", fmt.Sprint(100*export.DefaultRefusalRatio, "%"),
		"the `SHARE` of a plan's requests that may be refused with no alert")
	return cmd
}

// parseShare reads 5% or 0.05.
func parseShare(text string) (float64, error) {
	if number, isPercent := strings.CutSuffix(text, "%"); isPercent {
		text = strings.TrimSpace(number) + "e-2" // dividing would leave digits that nobody wrote
	}
	if share, err := strconv.ParseFloat(text, 64); err == nil && share >= 0 && share < 1 {
		return share, nil
	}
	return 0, errors.New("want a share below 100%, such as 5% or 0.05")
}

func newExportGrafana() *cobra.Command {
	return &cobra.Command{
		Use:   "grafana",
		Short: "Write a dashboard for Grafana",
		Long: `Grafana writes a dashboard of a whole fleet's metrics. Import it, or put it in a folder that
Grafana is provisioned from. The Prometheus data source is picked on the dashboard itself.`,
		Example: `  weir export grafana > weir-dashboard.json`,
		Args:    noArguments,
		RunE:    func(cmd *cobra.Command, _ []string) error { return export.WriteGrafana(cmd.OutOrStdout()) },
	}
}

func newExportEnvoy() *cobra.Command {
	var o export.EnvoyOptions
	cmd := &cobra.Command{
		Use:   "envoy --policy FILE",
		Short: "Write the Envoy filter and actions that ask Weir about each request",
		Long: `Envoy writes a configuration in which Envoy asks Weir's --grpc listener about each request.
It sends the method, the path, the host, the client's address and the headers that the policy reads.`,
		Example: `  weir export envoy --policy weir.yaml > envoy.yaml
  weir export envoy --policy weir.yaml --part cluster --weir weir.internal:8082`,
	}
	exportFromPolicy(cmd, func(p *policy.Policy) (string, []string, error) {
		if o.HasSecret() && (o.Part == "all" || o.Part == "filter") {
			cmd.PrintErrf("The filter holds the secret from %s, so keep it private.\n", origin(cmd.Flags(), "token"))
		}
		return export.Envoy(p, o)
	})
	f := cmd.Flags()
	parsedVar(f, &o.Part, oneOf(export.EnvoyParts...), "part", "all",
		"`PART` is all, or filter, actions, replies or cluster for a configuration of your own")
	parsedVar(f, &o.Listen, parseIPAndPort, "envoy-listen", "127.0.0.1:8000", "the `IP:PORT` that Envoy listens on")
	parsedVar(f, &o.Weir, parseEndpoint, "weir", "127.0.0.1:8082", "the `HOST:PORT` of Weir's --grpc")
	parsedVar(f, &o.API, parseEndpoint, "api", "127.0.0.1:3000", "the `HOST:PORT` of the API")
	parsedVar(f, &o.Token, parseToken, "token", "",
		"Weir's `SECRET`, which is written into the filter, or %ENVIRONMENT(NAME)% for a variable of Envoy's")
	return cmd
}

func newExportNginx() *cobra.Command {
	var o nginx.Options
	var allow []string
	cmd := &cobra.Command{
		Use:   "nginx --policy FILE",
		Short: "Write a coarse limit_req layer to stand before Weir",
		Long: `Nginx writes configuration that stops a flood from one address before it reaches Weir.
It refuses with 429 and Retry-After, and is sized to pass one caller per address on the highest finite plan.`,
		Example: `  weir export nginx --policy weir.yaml > weir.conf
  weir export nginx --policy weir.yaml --part http --allow 192.0.2.0/24 > weir-http.conf`,
	}
	exportFromPolicy(cmd, func(p *policy.Policy) (string, []string, error) { return nginx.Export(p, o) })
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		o.Allow, err = parseNetworks(allow)
		return blame(cmd.Flags(), "allow", err)
	}
	f := cmd.Flags()
	parsedVar(f, &o.Part, oneOf(nginx.Parts...), "part", "all",
		"`PART` is all, or http or server for what goes in that block of your own")
	parsedVar(f, &o.Listen, parseIPAndPort, "nginx-listen", "127.0.0.1:8000", "the `IP:PORT` that nginx listens on")
	parsedVar(f, &o.Weir, parseIPAndPort, "proxy-pass", defaultListen, "the `IP:PORT` of Weir")
	f.StringSliceVar(&allow, "allow", nil, "an address or `NETWORK` that nginx never refuses; may be repeated")
	return cmd
}

// exportFromPolicy has cmd print the text that write makes of a policy, and on stderr the notes that go with it.
func exportFromPolicy(cmd *cobra.Command, write func(*policy.Policy) (text string, notes []string, err error)) {
	path := cmd.Flags().String("policy", "", policyUsage)
	cmd.Args = noArguments
	cmd.RunE = func(*cobra.Command, []string) error {
		p, err := loadPolicyWith(cmd, loadWithoutSecrets)
		if err != nil {
			return err
		}
		text, notes, err := write(p)
		if err != nil {
			return fmt.Errorf("%s: %w", printable(*path), err)
		}
		cmd.Print(text)
		for _, note := range notes {
			cmd.PrintErrln(note)
		}
		return nil
	}
}
