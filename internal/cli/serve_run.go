package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/observe/otlp"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/state/redisstate"
	"github.com/weir/weir/internal/web/problem"
)

// run opens what the flags name, serves until ctx ends, and closes it all in reverse.
func (c *serveCommand) run(cmd *cobra.Command, _ []string) (err error) {
	// From the start, since a SIGHUP that nothing waits for ends the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	if c.limit == nil && c.policy == "" && c.envoyConfig == "" {
		return errors.New("serve needs limits, as in --limit 100/min or --policy weir.yaml")
	}
	if c.database != "" && c.store == "" {
		return fmt.Errorf("%s needs --store, since instances that share a record must share their counts; "+
			"for one instance, give --data", origin(c.flags, "database"))
	}
	if err := c.checkRegions(); err != nil {
		return err
	}
	if err := c.readTelemetry(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	s := &c.server
	s.Self.Version = thisBuild().Version
	closeLog := c.openLog(cmd)
	defer closeLog()
	closeAccessLog, err := c.openAccessLog(cmd)
	if err != nil {
		return err
	}
	defer closeAccessLog()
	if err := c.openTLS(ctx); err != nil {
		return err
	}
	if c.tokenFile != "" {
		if c.tokens, err = problem.OpenTokenFile(c.tokenFile, s.Log); err != nil {
			return blame(c.flags, "token-file", err)
		}
		s.Guard = s.Guard.WithFile(c.tokens)
		go c.tokens.Watch(ctx.Done())
	}
	config := enforce.Config{Logger: s.Log}
	if c.store != "" && c.degradedLog != "" {
		closeDegradedLog, err := c.openDegradedLog()
		if err != nil {
			return err
		}
		defer closeDegradedLog()
	}
	if c.store != "" {
		c.redis.Logger = s.Log
		c.redis.FollowDistance = !isGiven(c.flags, "store-timeout")
		store, err := redis.Open(ctx, c.store, c.redis)
		if errors.Is(err, context.Canceled) {
			return nil // a stop while connecting
		}
		if _, inPeer := errors.AsType[redis.PeerError](err); inPeer {
			return blame(c.flags, "peer", err)
		}
		if err != nil {
			return blame(c.flags, "store", err)
		}
		defer store.Close()
		s.Store = store
		config.Shared = store
		config.State = redisstate.BesideWithData(store, c.data)
	}
	if c.envoyConfig != "" {
		if s.EnvoyFiles, err = c.openEnvoyFiles(); err != nil {
			return err
		}
		go s.EnvoyFiles.Folder.Watch(ctx)
		return c.serve(ctx, hangups)
	}
	s.Record, err = record.Open(ctx, record.Config{URL: c.database, Dir: c.data}, &config)
	switch {
	case err != nil && c.database != "":
		return blame(c.flags, "database", err)
	case err != nil:
		return blame(c.flags, "data", err)
	}
	defer func() { err = errors.Join(err, s.Record.Close()) }()
	if s.Enforcer, err = c.openPolicy(config); err != nil {
		return err
	}
	served := c.prepareUpstream(ctx)
	if served == nil {
		served = c.serve(ctx, hangups)
	}
	// Only now have the last requests been charged and settled.
	if err := s.Enforcer.Close(); err != nil {
		return errors.Join(served, blame(c.flags, "data", fmt.Errorf("the latest counts may be lost: %w", err)))
	}
	return served
}

func (c *serveCommand) openPolicy(config enforce.Config) (e *enforce.Enforcer, err error) {
	if c.limit != nil {
		e, err = enforce.New(c.limit, config)
	} else {
		e, err = enforce.Load(c.policy, config)
	}
	if _, inData := errors.AsType[*enforce.DataError](err); inData {
		return nil, blame(c.flags, "data", err)
	}
	if c.limit != nil {
		return e, blame(c.flags, "limit", err)
	}
	return e, blame(c.flags, "policy", cannotUse(c.policy, err))
}

func (c *serveCommand) reloadOn(ctx context.Context, hangups <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}
		for _, file := range c.logFiles {
			file.Reopen()
		}
		if c.server.TLS.Certs != nil {
			c.server.TLS.Certs.Reload()
		}
		if c.tokens != nil {
			c.tokens.Reload()
		}
		if c.logFiles != nil {
			c.server.Log.Info("log files will be opened again")
		}
		switch {
		case c.envoyConfig != "":
			c.server.EnvoyFiles.Folder.Reload()
		case c.policy != "":
			_ = c.server.Enforcer.Reload() // it logs the outcome
		case c.tokens == nil && c.server.TLS.Certs == nil && c.logFiles == nil:
			c.server.Log.Info("nothing to reload: the limit comes from " + origin(c.flags, "limit"))
		}
	}
}

// serve opens the listeners, and runs the server if none of them is open to callers that it cannot trust.
func (c *serveCommand) serve(ctx context.Context, hangups <-chan os.Signal) error {
	s := &c.server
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
	if c.grpc != "" {
		if s.GRPC, err = listen(c.grpc); err != nil {
			return blame(c.flags, "grpc", err)
		}
		defer s.GRPC.Close()
		spaceOutCollections()
	} else if s.IsProxy() {
		keepHeadroom()
	}
	switch {
	case s.GRPC != nil && !s.Guard.Suffices(s.GRPC.Addr()):
		return blame(c.flags, "grpc", fmt.Errorf("%s is open to other machines, and the rate limit service believes "+
			"its callers; set --token or WEIR_TOKEN, and have Envoy send it as x-weir-token in initial_metadata", c.grpc))
	case !s.IsProxy() && !s.Guard.Suffices(public.Addr()):
		return blame(c.flags, "listen", fmt.Errorf("%s is open to other machines, and the decision service "+
			"believes its callers; set --token or WEIR_TOKEN, or for a proxy --upstream", c.listen))
	case !s.Guard.Suffices(admin.Addr()):
		return blame(c.flags, "admin", fmt.Errorf("%s is open to other machines, and the admin API can change "+
			"limits; set --token or WEIR_TOKEN, which /healthz and /readyz do not ask for", c.admin))
	}
	if err := c.checkLoops(public.Addr(), admin.Addr()); err != nil {
		return err
	}
	if err := s.CheckMaxConnections(); err != nil {
		return blame(c.flags, "max-connections", err)
	}
	if s.Telemetry, err = otlp.Start(c.telemetry, s.Log); err != nil {
		return err
	}
	defer s.Telemetry.Close()
	go c.reloadOn(ctx, hangups)
	return s.Run(ctx, public, admin)
}
