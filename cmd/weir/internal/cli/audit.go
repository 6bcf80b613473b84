package cli

import "github.com/spf13/cobra"

func newAudit() *cobra.Command { return &cobra.Command{Use: "audit", Example: "  weir audit"} }
