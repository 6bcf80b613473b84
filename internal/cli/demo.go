package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/proxy/upstream"
	"github.com/weir/weir/internal/observe/fleet"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/server"
	"github.com/weir/weir/internal/web/problem"
)

type demoCommand struct{ listen, admin string }

func newDemo() *cobra.Command {
	var c demoCommand
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See Weir at work before a built-in sample API",
		Long: `Demo starts the real server before a sample API, and gives a short tour: a rate limit, a new tenant and key,
the webhook at 80% of its quota, overage, the report, a refusal explained, and an LLM budget. It then keeps serving
so that you can try it. A noisy tenant and three quiet ones keep calling, which fills the dashboard. If a port is taken,
it picks a free one.`,
		Example: `  weir demo --listen 127.0.0.1:9000`,
		Args:    noArguments,
		RunE:    c.run,
	}
	cmd.Flags().StringVar(&c.listen, "listen", defaultListen, "the `ADDRESS` for callers")
	cmd.Flags().StringVar(&c.admin, "admin", defaultAdmin, "the `ADDRESS` for the dashboard and the admin API")
	return cmd
}

func (c *demoCommand) run(cmd *cobra.Command, _ []string) error {
	public, err := listenOrMove(cmd, c.listen)
	if err != nil {
		return blame(cmd.Flags(), "listen", err)
	}
	defer public.Close()
	admin, err := listenOrMove(cmd, c.admin)
	if err != nil {
		return blame(cmd.Flags(), "admin", err)
	}
	defer admin.Close()
	if !(problem.Guard{}).Suffices(admin.Addr()) {
		return blame(cmd.Flags(), "admin",
			fmt.Errorf("%s is open to other machines, and the demo's admin API has no token; use 127.0.0.1", c.admin))
	}

	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	receiver := newDemoReceiver()
	billing := httptest.NewServer(receiver)
	defer billing.Close()
	policyPath, err := writeDemoPolicy(dir, billing.URL, receiver.secret())
	if err != nil {
		return err
	}
	// The shadow limit's warnings would bury the tour.
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
	config := enforce.Config{Logger: log}
	rec, err := record.Open(cmd.Context(), record.Config{}, &config)
	if err != nil {
		return err
	}
	defer rec.Close()
	enforcer, err := enforce.Load(policyPath, config)
	if err != nil {
		return err
	}
	defer enforcer.Close()
	api := httptest.NewServer(http.HandlerFunc(sampleAPI))
	defer api.Close()
	s := server.Server{
		Self:            fleet.Self{Name: "demo", Version: thisBuild().Version},
		Enforcer:        enforcer,
		Record:          rec,
		Upstream:        upstream.Config{URLs: []*url.URL{{Scheme: "http", Host: api.Listener.Addr().String()}}},
		UpstreamTimeout: time.Minute,
		StopTimeout:     time.Second,
		Log:             log,
	}

	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- s.Run(ctx, public, admin)
	}()
	t := tour{
		out: cmd.OutOrStdout(), public: urlOf(public), admin: urlOf(admin), policyPath: policyPath, events: receiver.events,
	}
	err = t.run(ctx)
	if err != nil && ctx.Err() == nil {
		stop()
		return errors.Join(err, <-served)
	}
	sendSampleTraffic(ctx, urlOf(public))
	return <-served
}

// listenOrMove listens at address, or else at a free port of the same host.
func listenOrMove(cmd *cobra.Command, address string) (net.Listener, error) {
	listener, err := listen(address)
	// Each system has its own errors for a port that is taken, and bind is what returns them.
	refusal, ok := errors.AsType[*os.SyscallError](err)
	if !ok || refusal.Syscall != "bind" {
		return listener, err
	}
	host, _, _ := net.SplitHostPort(address)
	listener, err = listen(net.JoinHostPort(host, "0"))
	if err == nil {
		cmd.PrintErrf("%s is taken, so the demo uses %s.\n", address, listener.Addr())
	}
	return listener, err
}

func urlOf(listener net.Listener) string {
	if address, ok := listener.Addr().(*net.TCPAddr); ok && address.IP.IsUnspecified() {
		return fmt.Sprintf("http://127.0.0.1:%d", address.Port)
	}
	return "http://" + listener.Addr().String()
}
