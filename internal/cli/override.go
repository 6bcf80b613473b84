package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/admin"
	"github.com/weir/weir/internal/policy"
)

const (
	overridesPath = "/v1/overrides"
	subjectUsage  = "the `SUBJECT`: tenant=acme, user=7, tenant=acme,user=7, key=ID or ip=192.0.2.1, " +
		"or for an override ip=192.0.2.0/24"
	notDurable = "warning: overrides end with this server's process; start it with --data DIR or --store to keep them"
)

func newOverride() *cobra.Command {
	return newGroup("override", "Give one customer other numbers, without a deploy",
		`  weir override set --limit api --subject tenant=acme --rate 5000/min --burst 1000 --reason "launch" --expires 48h
  weir override list
  weir override remove --limit api --subject tenant=acme
  weir override log`,
		newOverrideSet(), newOverrideList(), newOverrideRemove(), newOverrideLog())
}

func newOverrideSet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set --limit NAME --subject SUBJECT NUMBERS --reason TEXT",
		Short: "Set an override",
		Long: `Set gives a subject other numbers under one limit, on every instance. It restates all of the
limit's numbers, as a plan does, and what the subject has used carries over.
One with --starts or --expires lies over the standing one, which returns when it ends.
One without replaces the standing one. A quota keeps its plan's overage, and --overage alone changes only that.
A TIME is a duration such as 48h or 2d, a date such as 2030-01-31 (00:00 UTC), or a time as in RFC 3339.`,
		Example: `  weir override set --limit api --subject tenant=acme --rate 5000/min --burst 1000 --reason "launch"
  weir override set --limit api --subject tenant=globex --unlimited --reason "migration" --starts 2d --expires 6h`,
	}
	var numbers policy.Numbers
	f := cmd.Flags()
	f.String("limit", "", "the `NAME` of a limit in the policy")
	f.String("subject", "", subjectUsage)
	f.StringVar(&numbers.Rate, "rate", "", "a `RATE` such as 5000/min; 0/min blocks")
	f.StringVar(&numbers.Burst, "burst", "", "the `SIZE` of a token bucket")
	f.StringVar(&numbers.MaxWait, "max-wait", "", "the longest `DURATION` for which a leaky bucket delays")
	f.StringVar(&numbers.Quota, "quota", "", "a `QUOTA` such as 100000/month")
	f.StringVar(&numbers.Concurrency, "concurrency", "", "the `NUMBER` of requests at once")
	f.StringVar(&numbers.Overage, "overage", "", "the `AMOUNT` served past a quota: 500, 20%, unlimited or none")
	f.BoolVar(&numbers.Unlimited, "unlimited", false, "lift the limit")
	f.String("starts", "", "the `TIME` when it starts (default: now)")
	f.String("expires", "", "the `TIME` when it ends; a duration counts from the start (default: never)")
	addForceFlag(cmd)
	addAuditFlags(cmd)
	set := func(c *adminClient) error { return setOverride(c, numbers) }
	return withAdminClient(cmd, set, "limit", "subject", "reason")
}

func setOverride(c *adminClient, numbers policy.Numbers) (err error) {
	if numbers == (policy.Numbers{}) {
		return errors.New("set needs numbers: --rate, --quota or --concurrency, as the limit has, or --unlimited")
	}
	// The admin API takes times in one form only, so the two flags are rewritten in it.
	at := time.Now()
	for _, name := range []string{"starts", "expires"} {
		if text := flagText(c.Command, name); text != "" {
			if at, err = parseMoment(text, at); err != nil {
				return blame(c.Flags(), name, err)
			}
			_ = c.Flags().Set(name, at.Format(time.RFC3339Nano)) // a string flag takes any text
		}
	}
	var stored admin.Stored
	if err := c.call(http.MethodPost, overridesPath, &stored); err != nil {
		return err
	}
	if !stored.Durable {
		c.PrintErrln(notDurable)
	}
	for _, other := range stored.Others {
		if stored.Override.State == enforce.Covered && other.State == enforce.Active {
			c.PrintErrf("warning: this is not in force while another lies over it (%s); to end that one, run: "+
				"weir override remove --id %s\n", printable(other.Terms()), other.ID)
		}
	}
	return printResult(c.Command, stored, func() {
		printOverrides(c.Command, slices.Insert(stored.Others, 0, stored.Override))
	})
}

// parseMoment reads a date, a time with its zone, or a duration after from.
func parseMoment(text string, from time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1))); err == nil {
			return t.UTC(), nil
		}
	}
	if d, err := policy.ParseDuration(text); err == nil {
		return from.Add(d).UTC().Truncate(time.Millisecond), nil
	}
	return time.Time{}, fmt.Errorf("%q is not a duration such as 48h or 2d, a date such as 2030-01-31, "+
		"or a time with its zone such as 2030-01-31T09:00:00+01:00", text)
}

func newOverrideRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "remove (--limit NAME --subject SUBJECT | --id ID)",
		Short:   "End an override",
		Long:    "Remove ends one override. If a subject has several under a limit, give the id that list shows.",
		Example: `  weir override remove --limit api --subject tenant=acme --reason "the launch is over"`,
	}
	limit := cmd.Flags().String("limit", "", "the `NAME` of the override's limit")
	subject := cmd.Flags().String("subject", "", subjectUsage)
	id := cmd.Flags().String("id", "", "the override's `ID`")
	addAuditFlags(cmd)
	return withAdminClient(cmd, func(c *adminClient) error {
		if *id == "" && (*limit == "" || *subject == "") {
			return wrongCall(cmd, "remove needs --limit and --subject, or --id")
		}
		if err := c.call(http.MethodDelete, overridesPath, new(struct{})); err != nil {
			return err
		}
		removed := "of " + *limit + " for " + *subject
		if *id != "" {
			removed = *id
		}
		return printResult(cmd, map[string]string{"id": *id, "limit": *limit, "subject": *subject}, func() {
			cmd.Printf("Removed the override %s.\n", printable(removed))
		})
	})
}

func addOverrideFilters(cmd *cobra.Command) {
	cmd.Flags().String("limit", "", "only the limit with this `NAME`")
	cmd.Flags().String("subject", "", "only this `SUBJECT`; tenant=acme also finds tenant=acme,user=7")
}

func newOverrideList() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the overrides that have not expired, and say which are in force",
		Example: `  weir override list --subject tenant=acme`,
	}
	addOverrideFilters(cmd)
	return withAdminClient(cmd, listOverrides)
}

func listOverrides(c *adminClient) error {
	var list admin.OverrideList
	if err := c.call(http.MethodGet, overridesPath, &list); err != nil {
		return err
	}
	if list.Stale {
		c.PrintErrln("warning: the database, or Redis if there is none, does not answer, " +
			"so these are the overrides that this instance last read")
	}
	if !list.Durable && len(list.Overrides) > 0 {
		c.PrintErrln(notDurable)
	}
	return printResult(c.Command, list, func() { printOverrides(c.Command, list.Overrides) })
}

func printOverrides(cmd *cobra.Command, overrides []enforce.ListedOverride) {
	var rows table
	for _, o := range overrides {
		state := o.State
		if state == enforce.Scheduled {
			state = "starts " + describeTime(o.Starts)
		}
		if o.BelowPlan != "" {
			state += ", below the plan " + o.BelowPlan
		}
		rows.add(o.ID, o.Limit, o.Subject, o.String(), state, cmp.Or(describeTime(o.Expires), "never"), o.By, o.Reason)
	}
	rows.printList(cmd, "overrides", "ID LIMIT SUBJECT NUMBERS STATE EXPIRES BY REASON")
}

func describeTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func newOverrideLog() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "log",
		Short:   "Show the audit trail of overrides and resets, newest first",
		Example: `  weir override log --subject tenant=acme --count 10`,
	}
	addOverrideFilters(cmd)
	cmd.Flags().Int("count", admin.DefaultRecords, "the greatest `NUMBER` of records to show")
	return withAdminClient(cmd, showTrail)
}

func showTrail(c *adminClient) error {
	var trail admin.Trail
	if err := c.call(http.MethodGet, "/v1/audit", &trail); err != nil {
		return err
	}
	var rows table
	for _, r := range trail.Records {
		granted := r.Detail
		if r.Override != nil {
			granted = r.Override.Terms()
		}
		rows.add(describeTime(r.Time), r.Action, r.Limit, r.Subject, granted, r.By, r.Reason)
	}
	return printResult(c.Command, trail, func() {
		rows.printList(c.Command, "records", "TIME ACTION LIMIT SUBJECT OVERRIDE BY REASON")
	})
}
