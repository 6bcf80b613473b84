package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/admin"
)

func newUsage() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "usage --subject SUBJECT",
		Short:   "Show what a customer has used and has left",
		Long:    "Usage reads a subject's counts from a running server, and charges nothing.",
		Example: `  weir usage --subject tenant=acme,user=alice --plan pro --json`,
	}
	addUsageFlags(cmd)
	return withAdminClient(cmd, showUsage, "subject")
}

func newReset() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset --subject SUBJECT",
		Short: "Forget what a customer has used",
		Long: `Reset empties the counts that are a subject's own, ends their lockouts, shows what they held, and leaves an
audit record. It never touches credits, or a count that others share.
If it finds none to empty, the exit code is 1.`,
		Example: `  weir reset --subject tenant=acme --limit monthly --reason "our retry bug spent their quota"`,
	}
	addUsageFlags(cmd)
	addForceFlag(cmd)
	addAuditFlags(cmd)
	return withAdminClient(cmd, resetUsage, "subject")
}

func newUnblock() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unblock --subject SUBJECT",
		Short: "End a customer's lockout, and keep its counts",
		Long: `Unblock ends the lockouts that block_for has begun, and leaves an audit record. A subject that is still over
the limit is locked out again by its next request, so raise the limit first, or use weir reset.
If it finds no lockout, the exit code is 1.`,
		Example: `  weir unblock --subject tenant=acme --reason "they have a higher limit now"`,
	}
	addUsageFlags(cmd)
	addAuditFlags(cmd)
	return withAdminClient(cmd, unblock, "subject")
}

func addUsageFlags(cmd *cobra.Command) {
	cmd.Flags().String("subject", "", subjectUsage)
	cmd.Flags().String("limit", "", "only the limit with this `NAME`")
	cmd.Flags().String("plan", "", "the subject's `PLAN`, if neither the key file nor a recent request gives it")
}

func showUsage(c *adminClient) error {
	var usage admin.Usage
	if err := c.call(http.MethodGet, "/v1/usage", &usage); err != nil {
		return err
	}
	heading := printable(usage.Subject) + " has no known plan; if it has one, give --plan."
	if usage.Plan != "" {
		heading = printable(usage.Subject) + " is on the plan " + printable(usage.Plan) + "."
	}
	if usage.Unknown != "" {
		c.PrintErrln("warning:", printable(usage.Unknown))
	}
	return printResult(c.Command, usage, func() { printCounts(c.Command, heading, &usage.Usage) })
}

func resetUsage(c *adminClient) error {
	var before enforce.Usage
	if err := c.call(http.MethodPost, "/v1/reset", &before); err != nil {
		return err
	}
	heading := "Reset " + printable(before.Subject) + ", whose counts were:"
	if len(before.Limits) == 0 {
		heading = "Nothing was reset: " + printable(before.Subject) + " has no count of its own here."
	}
	err := printResult(c.Command, before, func() { printCounts(c.Command, heading, &before) })
	return cmp.Or(err, failIf(len(before.Limits) == 0))
}

func unblock(c *adminClient) error {
	var before enforce.Usage
	if err := c.call(http.MethodPost, "/v1/unblock", &before); err != nil {
		return err
	}
	heading := "Unblocked " + printable(before.Subject) + ", which stood at:"
	if len(before.Limits) == 0 {
		heading = "Nothing was lifted: " + printable(before.Subject) + " has no lockout of its own here."
	}
	err := printResult(c.Command, before, func() { printCounts(c.Command, heading, &before) })
	for _, l := range before.Limits {
		if l.Used >= l.Limit {
			c.PrintErrf("%s is still used up, so the next request begins a new lockout; weir reset empties it.\n", l.Name)
		}
	}
	return cmp.Or(err, failIf(len(before.Limits) == 0))
}

func printCounts(cmd *cobra.Command, heading string, usage *enforce.Usage) {
	cmd.Println(heading)
	var rows table
	for _, l := range usage.Limits {
		key := enforce.MarkDigests(l.Key)
		if l.Unlimited {
			rows.add(l.Name, key, "", "unlimited", "", "", notesOn(&l))
		} else {
			amount := l.Currency.Format
			size := strings.TrimSpace(amount(l.Limit) + " " + l.Unit)
			rows.add(l.Name, key, amount(l.Used), size, amount(l.Remaining), describeWait(l.Reset), notesOn(&l))
		}
	}
	if rows != nil {
		rows.print(cmd.OutOrStdout(), "LIMIT KEY USED OF LEFT RESET NOTES")
	}
	if usage.Regions != nil {
		cmd.Println(printable(describeLags(usage.Regions)))
	}
	for _, skipped := range usage.Skipped {
		cmd.PrintErrf("Left out %s: %s.\n", printable(skipped.Name), printable(skipped.Reason))
	}
}

func describeWait(seconds int64) string {
	const hour, day = 3600, 24 * 3600
	switch {
	case seconds == 0:
		return ""
	case seconds >= day:
		return fmt.Sprintf("%dd%dh", seconds/day, seconds%day/hour)
	}
	return (time.Duration(seconds) * time.Second).String()
}

func notesOn(l *enforce.LimitUsage) string {
	var notes []string
	amount := l.Currency.Format
	if !l.BlockedUntil.IsZero() {
		notes = append(notes, "blocked until "+describeTime(l.BlockedUntil))
	}
	switch {
	case l.Balance != nil && *l.Balance < 0:
		notes = append(notes, "credits; owes "+amount(-*l.Balance))
	case l.Balance != nil:
		notes = append(notes, "credits, since the latest grant or expiry")
	case l.TopUps > 0:
		notes = append(notes, amount(l.TopUps)+" of it from top-ups")
	}
	if o := l.Overage; o != nil && o.Unlimited {
		notes = append(notes, fmt.Sprintf("overage %s, with no cap", amount(o.Used)))
	} else if o != nil {
		notes = append(notes, fmt.Sprintf("overage %s of %s", amount(o.Used), amount(o.Limit)))
	}
	if len(l.Parts) > 0 {
		notes = append(notes, describeParts(l.Parts))
	}
	if l.Regional {
		notes = append(notes, "this region only")
	}
	if l.Boosted {
		notes = append(notes, "boosted")
	}
	if l.Fallback != "" {
		notes = append(notes, "the limit's own terms, as "+l.Fallback)
	}
	if l.Shared {
		notes = append(notes, "shared with others")
	}
	if o := l.Override; o != nil {
		notes = append(notes, fmt.Sprintf("override until %s (%s)", cmp.Or(describeTime(o.Expires), "removed"), o.Reason))
	}
	if l.Shadow {
		notes = append(notes, "shadow")
	}
	if l.Degraded {
		notes = append(notes, "this instance's own count, as Redis does not answer")
	}
	return strings.Join(notes, "; ")
}
