package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/floodlog"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/server"
	"github.com/weir/weir/internal/web/certs"
	"github.com/weir/weir/internal/web/problem"
)

type serveCommand struct {
	flags  *pflag.FlagSet
	server server.Server
	redis  redis.Config

	limit                  *policy.Policy // what --limit stands for
	policy, envoyConfig    string
	envoyOptions           envoyOptions
	listen, admin, grpc    string
	store, data, database  string
	degradedLog, logFormat string
	accessLog              string
	logFiles               []*floodlog.File // which SIGHUP opens again
	upstreamKey            string
	upstreamKeyFile        string
	upstreamCA             string
	tlsFiles               certs.Files
	tokenFile              string
	tokens                 *problem.TokenFile // nil without --token-file
}

func newServe() *cobra.Command {
	var c serveCommand
	cmd := &cobra.Command{
		Use:   "serve [--upstream URL] [--grpc ADDRESS] (--limit RATE | --policy FILE | --envoy-config DIR)",
		Short: "Enforce limits as a reverse proxy, or as a decision service",
		Long: `Serve passes requests that are within the limits to the upstream, and refuses the rest.
Without --upstream it serves decisions: /v1/check and /v1/settle for programs in any language,
and /v1/auth and /v1/auth/nginx for gateways.
With --grpc it is also Envoy's rate limit service, which can read the files of envoyproxy/ratelimit.
Counts are kept in memory, or with --store in a Redis that any number of instances share.
With --region and --peer, each region has its own Redis, and limits hold across them all.
The record of overrides, tenants and usage is kept in --data, or beside --store in the PostgreSQL at --database.
The policy is read again when its files change, and on SIGHUP.
With OTEL_EXPORTER_OTLP_ENDPOINT set, it sends spans and metrics to OpenTelemetry.`,
		Example: `  weir serve --upstream http://localhost:3000 --limit 100/min
  weir serve --upstream http://localhost:3000 --policy weir.yaml --listen :8080
  weir serve --policy weir.yaml --data weir-data
  weir serve --policy weir.yaml --grpc 127.0.0.1:8082
  WEIR_STORE=redis://localhost weir serve --upstream http://localhost:3000 --policy weir.yaml`,
		Args: noArguments,
		RunE: c.run,
	}
	c.addFlags(cmd.Flags())
	return cmd
}

// serveNote is the annotation of each flag that serve has, and that check so has too.
const serveNote = "serve"

func isServeFlag(flag *pflag.Flag) bool { return flag.Annotations[serveNote] != nil }

// addFlags adds serve's flags to those of a command.
func (c *serveCommand) addFlags(to *pflag.FlagSet) {
	c.flags = to
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.SortFlags = false
	f.Var((*upstreamsFlag)(&c.server.Upstream.URLs), "upstream",
		"the `URL` of the API; repeat it for a pool; without it, serve decisions")
	parsedVar(f, &c.server.Upstream.HealthPath, policy.ParseHealthPath, "upstream-health", "",
		"the `PATH` at which each --upstream is checked; without it, Weir checks by connecting")
	f.StringVar(&c.upstreamCA, "upstream-ca", "", "the PEM `FILE` of the authorities that vouch for https upstreams")
	f.StringVar(&c.upstreamKey, "upstream-key", "", "the LLM provider's `SECRET`, sent in place of each caller's own key")
	f.StringVar(&c.upstreamKeyFile, "upstream-key-file", "", "the `FILE` with that key, which may change")
	parsedVar(f, &c.limit, policyOfRate, "limit", "", "one `RATE` for each client IP, such as 100/min")
	f.StringVar(&c.policy, "policy", "", "the policy `FILE`, in place of --limit")
	f.StringVar(&c.listen, "listen", defaultListen, "the `ADDRESS` for callers; port 0 picks a free one")
	f.StringVar(&c.admin, "admin", defaultAdmin, "the `ADDRESS` for health checks and the admin API")
	f.StringVar(&c.server.Self.Name, "instance", "", "this instance's `NAME` on the dashboard; by default, the host's")
	f.StringVar(&c.grpc, "grpc", "", "the `ADDRESS` for Envoy's rate limit filter")
	c.addTLSFlags(f)
	f.StringVar(&c.envoyConfig, "envoy-config", "", "the `DIR` of envoyproxy/ratelimit's files, in place of --policy")
	f.Var(&c.envoyOptions, "envoy-options", "with --envoy-config, any of "+strings.Join(envoyOptionNames, ", ")+
		"; may be repeated")
	parsedVar(f, &c.server.Guard, problem.NewGuard, "token", "",
		"the `SECRET` that callers of the admin API, the decision service and --grpc send; it has every scope")
	f.StringVar(&c.tokenFile, "token-file", "", "the `FILE` of tokens with names and scopes, which may change")
	f.StringVar(&c.store, "store", "",
		"the redis://, rediss://, valkey://, valkeys://, redis+sentinel:// or unix:// `URL` that keeps the counts")
	f.StringVar(&c.redis.CAFile, "store-ca", "", "the PEM `FILE` of the authorities that vouch for Redis")
	f.StringVar(&c.redis.PasswordFile, "store-password-file", "", "the `FILE` with Redis's password, which may change")
	parsedVar(f, &c.redis.Timeout, parseTimeout, "store-timeout", "100ms",
		"the `DURATION` that a request waits for Redis; unless it is given, it grows to five round trips")
	f.StringVar(&c.redis.Prefix, "store-prefix", "weir:", "the `TEXT` that starts every Redis key")
	parsedVar(f, &c.redis.Region, parseRegion, "region", "", "the `NAME` of this region, whose Redis is --store")
	f.Var((*peersFlag)(&c.redis.Peers), "peer",
		"another region and its Redis, as `NAME=URL`; repeat it, or put spaces between several")
	f.StringVar(&c.degradedLog, "degraded-log", "", "append decisions made without Redis to `FILE`, not to the log")
	f.StringVar(&c.database, "database", "", "with --store, the postgres:// `URL` that keeps the record")
	f.StringVar(&c.data, "data", "", "the `DIR` that keeps the record, quotas and lockouts, or what is owed to --store")
	parsedVar(f, &c.server.UpstreamTimeout, parseTimeout, "upstream-timeout", "1m",
		"the `DURATION` that the API may take to start its answer; with cost: llm the default is 10m")
	parsedVar(f, &c.server.MaxConnections, parseConnections, "max-connections", "",
		"the `NUMBER` of connections on each of --listen and --grpc; by default, what the limit on open files has room for")
	parsedVar(f, &c.server.StopDelay, parseDelay, "stop-delay", "0s",
		"the `DURATION` that Weir goes on serving at a stop, with /readyz failing")
	// Kubernetes allows 30 seconds.
	parsedVar(f, &c.server.StopTimeout, parseTimeout, "stop-timeout", "25s",
		"the `DURATION` that running requests get to finish at a stop, after that delay")
	parsedVar(f, &c.logFormat, oneOf("text", "json"), "log-format", "text", "the log's `FORMAT`: text or json")
	f.StringVar(&c.accessLog, "access-log", "", "append a line of JSON for each request to `FILE`, or with - to stdout")
	f.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{serveNote: {}} })
	to.AddFlagSet(f)
}

func parseConnections(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n <= 0 {
		return 0, errors.New("want a whole number above zero, such as 10000")
	}
	return n, nil
}

func parseDelay(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("want a duration such as 5s, or 0 for none")
	}
	return d, nil
}
