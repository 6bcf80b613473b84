// Package cli is the weir command. [Run] takes a command line and returns the exit code.
//
// Each subcommand has a file, in which a function such as newLint declares its help and flags, and its action
// turns the flags into calls of the packages that do the work. Results go to stdout, and all else to stderr.
// After a change to any help text, write docs/reference/cli.md again:
//
//	go test ./internal/cli -run TestReference -update
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	exitOK        = 0
	exitFindings  = 1
	exitWrongCall = 2
	exitSignal    = 128 // plus the signal's number, as shells report it
)

// errFindings ends a command that has reported its findings, with exit code 1 and no further word.
var errFindings = errors.New("there are findings")

func failIf(failed bool) error {
	if failed {
		return errFindings
	}
	return nil
}

// Run carries out the command line args and returns the exit code.
// A command that serves does so until ctx ends, and then stops gracefully.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRoot()
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.DisableFlagParsing { // the shell is asking for completions
			return nil
		}
		return cmp.Or(checkRepeats(cmd.Flags(), args), readEnvironment(cmd), checkAlternatives(cmd.Flags()))
	}
	root.SetArgs(append([]string{}, args...)) // given nil, cobra would read os.Args
	results := &stickyWriter{Writer: stdout}
	root.SetOut(results)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if results.err != nil {
		err = results.err
	}
	switch {
	case errors.Is(err, errFindings):
		return exitFindings
	case err != nil:
		root.PrintErrln("weir:", err)
		return exitWrongCall
	}
	return exitOK
}

// SignalContext returns a context that the first SIGINT or SIGTERM ends. The second ends the process.
func SignalContext() context.Context {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		cancel()
		number, _ := (<-signals).(syscall.Signal)
		os.Exit(exitSignal + int(number))
	}()
	return ctx
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "weir",
		Short: "Weir limits the rate of requests to an API",
		Example: `  weir demo
  weir serve --upstream http://localhost:3000 --limit 100/min`,
		Version:       thisBuild().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.Flags().Bool("version", false, "print which release this is")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// Left to itself, pflag repeats the value, which may be a secret.
		if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
			return blame(cmd.Flags(), invalid.GetFlag().Name, invalid.Unwrap())
		}
		return wrongCall(cmd, "%v", err)
	})
	root.AddCommand(
		newAudit(), newBoost(), newCheck(), newCost(), newCredits(), newDemo(), newDiff(), newDocs(), newExplain(),
		newExport(), newForget(), newInit(), newKeys(), newLint(), newOverride(), newRegions(), newReplay(),
		newReport(), newReset(), newServe(), newTenants(), newTune(), newUnblock(), newUsage(), newVersion(),
		newWebhooks(), newWhy(),
	)
	walk(root, func(cmd *cobra.Command) { cmd.Flags().SortFlags = false })
	addHelp(root)
	return root
}

// nameOf returns the words that follow weir, such as "keys add".
func nameOf(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), "weir ") }

// wrongCall returns an error that points to the command's help.
func wrongCall(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%s; see %q", fmt.Sprintf(format, args...), cmd.CommandPath()+" --help")
}

// noArguments does not repeat the argument, which may be a URL with a password.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	lacks := func(name string) bool { return cmd.Flag(name) != nil && !cmd.Flag(name).Changed }
	advice := ""
	switch {
	case lacks("policy") && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(args[0])):
		advice = "; a policy goes after --policy"
	case lacks("tenant") && lacks("subject"):
		advice = "; a tenant goes after --tenant"
	}
	return wrongCall(cmd, "%s takes flags only, and was given an argument%s", nameOf(cmd), advice)
}

// newGroup returns a command that only holds others. Left to itself, cobra answers a misspelt one with exit code 0.
func newGroup(name, short, example string, members ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: name, Short: short, Example: example,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return wrongCall(cmd, "%s takes one of the commands %s", name, joinEach(members, ", ", (*cobra.Command).Name))
		},
	}
	group.AddCommand(members...)
	return group
}
