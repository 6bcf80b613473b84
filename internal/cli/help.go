package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// usageTemplate puts the examples last, where they stay on the screen.
const usageTemplate = `Usage:
  {{if .HasAvailableSubCommands}}{{.CommandPath}} COMMAND [flags]

Commands:{{range .Commands}}{{if .IsAvailableCommand}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}{{else}}{{.UseLine}}{{end}}

Flags:
{{.Flags.FlagUsagesWrapped 100}}{{with variables .}}
{{.}}
{{end}}{{if .HasExample}}
Examples:
{{.Example}}
{{end}}`

func init() { cobra.AddTemplateFunc("variables", describeVariables) }

// describeVariables says which variables cmd reads, or returns "" if it reads none.
func describeVariables(cmd *cobra.Command) string {
	if cmd.Name() == "serve" {
		return "Each flag is also an environment variable: --store-timeout is WEIR_STORE_TIMEOUT."
	}
	if cmd.Name() == "check" {
		return "The flags that serve has too are also environment variables: --store is WEIR_STORE."
	}
	var pairs []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if variable := variableOf(cmd, flag.Name); variable != "" {
			pairs = append(pairs, variable+" for --"+flag.Name)
		}
	})
	if pairs == nil {
		return ""
	}
	return "Environment: " + strings.Join(pairs, ", ") + "."
}

// addHelp gives root, which has all its other commands, the commands help and completion.
func addHelp(root *cobra.Command) {
	root.SetUsageTemplate(usageTemplate)
	root.AddCommand(newCompletion(root))
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Use = "help [COMMAND]"
	help.Short = "Explain a command"
	help.Long = ""
	help.Example = "  weir help override set"
	// Left to itself, cobra answers a misspelt command with exit code 0.
	help.Args = func(_ *cobra.Command, args []string) error {
		found, rest, err := root.Find(args)
		if err == nil && len(rest) > 0 && found.HasSubCommands() {
			return fmt.Errorf("unknown command %q for %q", rest[0], found.CommandPath())
		}
		return err
	}
	walk(root, completeValues)
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, member := range cmd.Commands() {
		walk(member, visit)
	}
}

// completeValues has the shell offer files only for a flag whose help asks for a FILE, and directories for a DIR.
func completeValues(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		offer := cobra.NoFileCompletions
		switch kind, _ := pflag.UnquoteUsage(flag); kind {
		case "", "FILE", "OTHER":
			return
		case "DIR":
			offer = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, offer) // fails only if the flag has a completion of its own
	})
}

func newCompletion(root *cobra.Command) *cobra.Command {
	shell := func(name, example string, write func(io.Writer) error) *cobra.Command {
		return &cobra.Command{
			Use: name, Short: "Print the completion script for " + name, Example: example,
			Args: noArguments, ValidArgsFunction: cobra.NoFileCompletions,
			RunE: func(cmd *cobra.Command, _ []string) error { return write(cmd.OutOrStdout()) },
		}
	}
	const bash, zsh = "  source <(weir completion bash)", `  weir completion zsh > "${fpath[1]}/_weir"`
	return newGroup("completion", "Print the script with which a shell completes weir's commands", bash+"\n"+zsh,
		shell("bash", bash, func(w io.Writer) error { return root.GenBashCompletionV2(w, true) }),
		shell("zsh", zsh, root.GenZshCompletion),
		shell("fish", "  weir completion fish > ~/.config/fish/completions/weir.fish",
			func(w io.Writer) error { return root.GenFishCompletion(w, true) }),
		shell("powershell", "  weir completion powershell | Out-String | Invoke-Expression",
			root.GenPowerShellCompletionWithDesc),
	)
}
