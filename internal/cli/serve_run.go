package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/observe/otlp"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/state/redisstate"
)

// run opens what the flags name, serves until ctx ends, and closes it all in reverse.
func (c *serveCommand) run(cmd *cobra.Command, _ []string) (err error) {
	// From the start, since a SIGHUP that nothing waits for ends the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	if !c.hasLimits() {
		return errors.New("serve needs limits, as in --limit 100/min or --policy weir.yaml")
	}
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	s := &c.server
	s.Self.Version = thisBuild().Version
	closeLog := c.openLog(cmd)
	defer closeLog()
	if err := errors.Join(c.readSettings()...); err != nil {
		return err
	}
	closeAccessLog, err := c.openAccessLog(cmd)
	if err != nil {
		return err
	}
	defer closeAccessLog()
	c.watchFiles(ctx)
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
		if err != nil {
			return c.blameStore(err)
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
	if s.Enforcer.Policy().MetersLLM && !isGiven(c.flags, "upstream-timeout") {
		s.UpstreamTimeout = llmTimeout
	}
	served := c.serve(ctx, hangups)
	// Only now have the last requests been charged and settled.
	if err := s.Enforcer.Close(); err != nil {
		return errors.Join(served, blame(c.flags, "data", fmt.Errorf("the latest counts may be lost: %w", err)))
	}
	return served
}

// watchFiles follows the files that readSettings has read, until ctx ends.
func (c *serveCommand) watchFiles(ctx context.Context) {
	if certs := c.server.TLS.Certs; certs != nil {
		go certs.Watch(ctx.Done())
	}
	if c.tokens != nil {
		go c.tokens.Watch(ctx.Done())
	}
	if c.upstreamKeyFile != "" {
		go c.server.UpstreamKey.Watch(ctx.Done())
	}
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
	var grpc net.Addr
	if c.grpc != "" {
		if s.GRPC, err = listen(c.grpc); err != nil {
			return blame(c.flags, "grpc", err)
		}
		defer s.GRPC.Close()
		grpc = s.GRPC.Addr()
		spaceOutCollections()
	} else if s.IsProxy() {
		keepHeadroom()
	}
	if err := errors.Join(c.checkGuards(public.Addr(), admin.Addr(), grpc)...); err != nil {
		return err
	}
	if s.IsProxy() {
		if err := c.checkLoops(s.Enforcer.Policy(), public.Addr(), admin.Addr()); err != nil {
			return err
		}
	}
	s.Telemetry = otlp.Start(otlp.ReadSettings(s.Self.Version), s.Log)
	defer s.Telemetry.Close()
	go c.reloadOn(ctx, hangups)
	return s.Run(ctx, public, admin)
}
