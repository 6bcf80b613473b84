package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/account"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/observe/otlp"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/tool/example"
)

type checkCommand struct {
	serveCommand
	withoutSecrets bool
	report         checkReport
}

func newCheck() *cobra.Command {
	c := &checkCommand{report: checkReport{
		Faults: []checkNote{}, Warnings: []checkNote{}, Skipped: []checkNote{}, Examples: []example.Result{},
	}}
	cmd := &cobra.Command{
		Use:        "check [FILE]",
		SuggestFor: []string{"validate", "test", "verify"},
		Short:      "Check that serve would start, and run the policy's examples",
		Long: `Check takes the flags and variables of serve, and reads them, the policy and its files as serve would.
It does not listen, connect or write. It then runs the policy's examples.
It exits with 2 if serve would refuse to start, and with 1 if an example fails.
Check says whether a policy works as you meant, and lint whether it is wise.`,
		Example: `  weir check weir.yaml
  weir check --policy weir.yaml --store redis://redis.internal --token-file tokens --without-secrets --json`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0:
				return nil
			case len(args) > 1 || cmd.Flags().Changed("policy"):
				return errors.New(`check takes one policy, as in "weir check weir.yaml"`)
			}
			return cmd.Flags().Set("policy", args[0])
		},
		RunE: c.run,
	}
	f := cmd.Flags()
	f.BoolVar(&c.withoutSecrets, "without-secrets", false,
		"skip the secrets, keys and certificates that are not on this machine, and list them")
	addJSONFlag(cmd)
	c.addFlags(f)
	f.VisitAll(func(flag *pflag.Flag) {
		if isServeFlag(flag) {
			flag.Value = &checkedFlag{flag.Value, func(err error) { c.note(blame(f, flag.Name, err)) }}
		}
	})
	return cmd
}

// checkedFlag tells of a wrong value and does not fail, so that the flags after it are read too.
type checkedFlag struct {
	pflag.Value
	tell func(error)
}

func (f *checkedFlag) Set(text string) error {
	f.tell(f.Value.Set(text))
	return nil
}

func (c *checkCommand) run(cmd *cobra.Command, _ []string) error {
	if !c.hasLimits() && !hasValue(c.flags, "limit") {
		return errors.New(`check needs a policy, as in "weir check weir.yaml"`)
	}
	c.server.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	for _, err := range c.readSettings() {
		c.note(c.excuse(err))
	}
	for _, warning := range otlp.ReadSettings(thisBuild().Version).Warnings {
		c.report.Warnings = append(c.report.Warnings, notesOf(c.excuse(warning))...)
	}
	p := c.readLimits()
	c.checkListeners(p)
	if p != nil {
		if err := c.tryPolicy(cmd, p); err != nil {
			return err
		}
	}
	return c.report.print(cmd)
}

// readLimits returns nil if there is no policy, or if it has faults.
func (c *checkCommand) readLimits() *policy.Policy {
	if c.envoyConfig != "" {
		_, err := c.openEnvoyFolder()
		c.note(err)
	}
	if c.policy == "" {
		return c.limit
	}
	load := policy.Load
	if c.withoutSecrets {
		load = policy.LoadWithoutSecrets
	}
	p, err := load(c.policy)
	c.note(err)
	if p != nil {
		c.report.Skipped = append(c.report.Skipped, notesOf(p.Variables.Unset.Err())...)
	}
	return p
}

// tryPolicy opens the files that p names, and runs its examples.
func (c *checkCommand) tryPolicy(cmd *cobra.Command, p *policy.Policy) error {
	config := enforce.Config{Logger: c.server.Log, Transient: true, Checking: &enforce.Checking{
		Region: c.redis.Region,
		Excuse: func(err error) error { return c.excuse(p.Variables.Conceal(err)) },
	}}
	if (record.Config{URL: c.database}).Exists(c.store != "") {
		config.Accounts = new(account.Accounts)
	}
	enforcer, err := enforce.New(p, config)
	if err != nil {
		c.note(err)
		return nil
	}
	defer enforcer.Close()
	results, err := example.Run(cmd.Context(), enforcer)
	for _, result := range results {
		if result.NotRun && c.withoutSecrets {
			c.skip(fmt.Errorf("%s: the example %q, since %s", result.Place, result.Name, result.Reason))
		} else {
			c.report.Examples = append(c.report.Examples, result)
		}
	}
	return err
}

// checkListeners applies serve's rules to the addresses as they are written. The policy is nil if there is none.
func (c *checkCommand) checkListeners(p *policy.Policy) {
	addresses := map[string]net.Addr{}
	var taken []*net.TCPAddr
	for _, flag := range []string{"listen", "admin", "grpc"} {
		text := c.flags.Lookup(flag).Value.String()
		if flag == "grpc" && text == "" {
			continue
		}
		address := c.addressOf(flag, text)
		for _, other := range taken {
			overlaps := address.IP.Equal(other.IP) || address.IP.IsUnspecified() || other.IP.IsUnspecified()
			if address.Port != 0 && address.Port == other.Port && overlaps {
				c.note(blame(c.flags, flag, fmt.Errorf("another of Weir's listeners has the port %d", address.Port)))
			}
		}
		taken = append(taken, address)
		addresses[flag] = address
	}
	for _, err := range c.checkGuards(addresses["listen"], addresses["admin"], addresses["grpc"]) {
		c.note(c.excuse(err))
	}
	c.note(c.checkLoops(p, addresses["listen"], addresses["admin"]))
}

// addressOf resolves no name. For an address that it cannot tell, it returns one that breaks no rule.
func (c *checkCommand) addressOf(flag, text string) *net.TCPAddr {
	harmless := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
	host, service, err := splitListenAddress(text)
	if err != nil {
		c.note(blame(c.flags, flag, err))
		return harmless
	}
	port, err := net.LookupPort("tcp", service)
	if err != nil {
		c.note(blame(c.flags, flag, err))
		return harmless
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	ip, err := netip.ParseAddr(cmp.Or(host, "::"))
	if err != nil {
		c.skip(blame(c.flags, flag, fmt.Errorf("the name %s is not looked up", printable(host))))
		return harmless
	}
	return &net.TCPAddr{IP: ip.AsSlice(), Port: port}
}

// excuse returns nil for an error that --without-secrets covers, which it lists as skipped.
func (c *checkCommand) excuse(err error) error {
	_, needsToken := errors.AsType[openError](err)
	if c.withoutSecrets && (needsToken || errors.Is(err, fs.ErrNotExist)) {
		c.skip(err)
		return nil
	}
	return err
}

func (c *checkCommand) note(err error) { c.report.Faults = append(c.report.Faults, notesOf(err)...) }

func (c *checkCommand) skip(err error) { c.report.Skipped = append(c.report.Skipped, notesOf(err)...) }
