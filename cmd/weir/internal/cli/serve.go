package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/cmd/weir/internal/access"
	"github.com/weir/weir/cmd/weir/internal/server"
	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/redisstore"
)

const (
	defaultUpstreamTimeout = time.Minute
	defaultStopTimeout     = 25 * time.Second // within the 30 that Kubernetes allows
)

type serveCommand struct {
	flags *pflag.FlagSet

	upstream, limit, policy    string
	listen, admin, token       string
	store, prefix, degradedLog string
	logFormat                  logFormat

	upstreamTimeout, storeTimeout, stopTimeout timeout
}

func newServe() *cobra.Command {
	c := serveCommand{
		logFormat:       "text",
		upstreamTimeout: timeout(defaultUpstreamTimeout),
		storeTimeout:    timeout(100 * time.Millisecond),
		stopTimeout:     timeout(defaultStopTimeout),
	}
	cmd := &cobra.Command{
		Use:   "serve [--upstream URL] (--limit RATE | --policy FILE)",
		Short: "Enforce limits as a reverse proxy, or as a decision service",
		Long: `Serve passes requests that are within the limits to the upstream, and refuses the rest.
Without --upstream it serves decisions: /v1/check and /v1/settle for programs in any language,
and /v1/auth and /v1/auth/nginx for gateways.
Counts are kept in memory, or with --store in a Redis that any number of instances share.`,
		Example: `  weir serve --upstream http://localhost:3000 --limit 100/min
  weir serve --upstream http://localhost:3000 --policy weir.yaml --listen :8080
  weir serve --policy weir.yaml
  WEIR_STORE=redis://localhost weir serve --upstream http://localhost:3000 --policy weir.yaml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return c.run(cmd.Context(), c.logFormat.logger(cmd.ErrOrStderr()))
		},
	}
	c.flags = cmd.Flags()
	f := c.flags
	f.SortFlags = false
	f.StringVar(&c.upstream, "upstream", "", "the `URL` of the API; without it, serve decisions")
	f.StringVar(&c.limit, "limit", "", "one `RATE` for each client IP, such as 100/min")
	f.StringVar(&c.policy, "policy", "", "the policy `FILE`, in place of --limit")
	f.StringVar(&c.listen, "listen", defaultListen, "the `ADDRESS` for callers; port 0 picks a free one")
	f.StringVar(&c.admin, "admin", defaultAdmin, "the `ADDRESS` for /healthz and /readyz")
	f.StringVar(&c.token, "token", "", "the `SECRET` that callers of the decision service must send")
	f.StringVar(&c.store, "store", "", "the redis:// or rediss:// `URL` that keeps the counts")
	f.Var(&c.storeTimeout, "store-timeout", "how long a request waits for Redis")
	f.StringVar(&c.prefix, "store-prefix", "weir:", "the `TEXT` that starts every Redis key")
	f.StringVar(&c.degradedLog, "degraded-log", "", "append decisions made without Redis to `FILE`, not to the log")
	f.Var(&c.upstreamTimeout, "upstream-timeout", "how long the API may take to start its answer")
	f.Var(&c.stopTimeout, "stop-timeout", "how long running requests get to finish at a stop")
	f.Var(&c.logFormat, "log-format", "text or json")
	return cmd
}

func (c *serveCommand) run(ctx context.Context, log *slog.Logger) error {
	// From the start, since a SIGHUP that nothing waits for ends the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	upstream, err := c.check()
	if err != nil {
		return err
	}
	s := server.Server{
		Upstream:        upstream,
		UpstreamTimeout: time.Duration(c.upstreamTimeout),
		StopTimeout:     time.Duration(c.stopTimeout),
		Log:             log,
	}
	if s.Guard, err = access.NewGuard(c.token); err != nil {
		return blame(c.flags, "token", err)
	}
	options := []gate.Option{gate.WithLogger(log)}
	if c.store != "" {
		var degraded *slog.Logger
		if c.degradedLog != "" {
			file, err := os.OpenFile(c.degradedLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
			if err != nil {
				return blame(c.flags, "degraded-log", err)
			}
			defer file.Close()
			degraded = c.logFormat.logger(file)
		}
		if s.Store, err = c.openStore(ctx, log, degraded); err != nil {
			if errors.Is(err, context.Canceled) {
				return nil // a stop while connecting
			}
			return blame(c.flags, "store", err)
		}
		defer s.Store.Close()
		options = append(options, gate.WithStore(s.Store))
	}
	if s.Gate, err = c.openGate(options); err != nil {
		return err
	}
	defer s.Gate.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go c.reloadOn(ctx, hangups, &s)
	return c.serve(ctx, &s)
}

func (c *serveCommand) reloadOn(ctx context.Context, hangups <-chan os.Signal, s *server.Server) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}
		if c.policy == "" {
			s.Log.Info("nothing to reload: the limit comes from " + origin(c.flags, "limit"))
			continue
		}
		_ = s.Gate.Reload() // the gate logs the outcome
	}
}

// check finds what is wrong with the flags alone, and returns the upstream, if there is one.
func (c *serveCommand) check() (*url.URL, error) {
	switch {
	case c.limit == "" && c.policy == "":
		return nil, errors.New("serve needs limits, as in --limit 100/min or --policy weir.yaml")
	case c.limit != "" && c.policy != "":
		return nil, fmt.Errorf("%s and %s both set the limits; give one", origin(c.flags, "limit"), origin(c.flags, "policy"))
	case c.upstream == "":
		return nil, nil
	case c.token != "":
		return nil, blame(c.flags, "token", errors.New("it guards the decision service, and a proxy has none"))
	}
	upstream, err := parseUpstream(c.upstream)
	if err != nil {
		return nil, blame(c.flags, "upstream", err)
	}
	return upstream, nil
}

func (c *serveCommand) openStore(ctx context.Context, log, degraded *slog.Logger) (*redisstore.Store, error) {
	options := []redisstore.Option{
		redisstore.WithTimeout(time.Duration(c.storeTimeout)),
		redisstore.WithPrefix(c.prefix),
		redisstore.WithLogger(log),
	}
	if degraded != nil {
		options = append(options, redisstore.WithDegradedLogger(degraded))
	}
	return redisstore.Open(ctx, c.store, options...)
}

func (c *serveCommand) openGate(options []gate.Option) (*gate.Gate, error) {
	if c.policy != "" {
		g, err := gate.Load(c.policy, options...)
		if err != nil {
			// Each located error gets a line to itself, which editors can follow.
			return nil, blame(c.flags, "policy", fmt.Errorf("cannot use the file:\n%w", err))
		}
		return g, nil
	}
	if _, err := policy.ParseRate(c.limit); err != nil {
		return nil, blame(c.flags, "limit", err)
	}
	rate, _ := json.Marshal(c.limit) // a string always encodes
	return gate.Parse(fmt.Appendf(nil, `{"limits": {"default": {"rate": %s, "per": "ip"}}}`, rate), options...)
}

func (c *serveCommand) serve(ctx context.Context, s *server.Server) error {
	public, err := listen(c.listen)
	if err != nil {
		return blame(c.flags, "listen", err)
	}
	defer public.Close()
	admin, err := listen(c.admin)
	if err != nil {
		return blame(c.flags, "admin", err)
	}
	defer admin.Close()
	if s.Upstream == nil {
		if !s.Guard.Suffices(public.Addr()) {
			return blame(c.flags, "listen", fmt.Errorf("%s is open to other machines, and the decision service "+
				"believes its callers; set --token or WEIR_TOKEN, or for a proxy --upstream", c.listen))
		}
	} else if pointsAt(s.Upstream, public.Addr()) || pointsAt(s.Upstream, admin.Addr()) {
		return blame(c.flags, "upstream",
			fmt.Errorf("%s is where Weir itself listens; give the API's address, or move --listen or --admin", s.Upstream.Host))
	}
	return s.Run(ctx, public, admin)
}
