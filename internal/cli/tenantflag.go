package cli

import (
	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/enforce"
)

// Every admin command that is about a tenant takes --tenant, whatever other way it has to name one.

// addTenantFlag adds --tenant to a command that has --subject.
func addTenantFlag(cmd *cobra.Command) {
	if f := cmd.Flags(); f.Lookup("subject") != nil {
		f.String("tenant", "", "a tenant's `NAME`, short for --subject tenant=NAME")
	}
}

// readTenantFlag turns --tenant into --subject, in a command that has both.
func readTenantFlag(cmd *cobra.Command) error {
	f := cmd.Flags()
	switch {
	case f.Lookup("subject") == nil || !f.Changed("tenant"):
		return nil
	case f.Changed("subject"):
		return wrongCall(cmd, "give --tenant or --subject, and not both")
	case !hasValue(f, "tenant"): // an empty variable in a script must not stand for every tenant
		return wrongCall(cmd, "--tenant needs a name")
	}
	return f.Set("subject", enforce.Subject{Tenant: flagText(cmd, "tenant")}.String())
}

// withTenantArgument has cmd take a tenant's name as its argument or as --tenant. Its action reads that with argument.
func withTenantArgument(cmd *cobra.Command) *cobra.Command {
	tenant := cmd.Flags().String("tenant", "", "the tenant's `NAME`, in place of the argument")
	checkArgs := withArgument(cmd, "the tenant's name").Args
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if *tenant != "" {
			args = append([]string{*tenant}, args...)
		}
		return checkArgs(cmd, args)
	}
	return cmd
}
