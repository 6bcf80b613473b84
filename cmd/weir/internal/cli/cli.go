// Package cli is the weir command: a file for each subcommand, which turns flags into calls.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitOK        = 0
	exitWrongCall = 2
	exitSignal    = 128 // plus the signal's number, as shells report it
)

// Run carries out the command line args and returns the exit code.
// A command that serves does so until ctx ends, and then stops gracefully.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra would read os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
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
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) },
	}
	root.SetUsageTemplate(usageTemplate)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
	})
	root.AddCommand(newDemo(), newExplain(), newServe())
	return root
}

// noArguments does not repeat the argument, which may be a URL with a password.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes flags only, and was given an argument; see %q", cmd.Name(), cmd.CommandPath()+" --help")
	}
	return nil
}

// usageTemplate puts the examples last, where they stay on the screen.
const usageTemplate = `Usage:
  {{if .HasAvailableSubCommands}}{{.CommandPath}} COMMAND [flags]

Commands:{{range .Commands}}{{if .IsAvailableCommand}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}{{else}}{{.UseLine}}{{end}}

Flags:
{{.Flags.FlagUsagesWrapped 100}}
Each flag is also an environment variable: --store-timeout is WEIR_STORE_TIMEOUT.
{{if .HasExample}}
Examples:
{{.Example}}
{{end}}`
