package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/record/refusals"
)

const (
	// nearby is how far to look on each side of a minute that had no refusal, since people round, and clocks differ.
	nearby = 5 * time.Minute
	// An answer explains the latest refusal for each cause, up to maxExplained, and lists up to maxListed.
	maxExplained = 3
	maxListed    = 10
)

type whyCommand struct {
	id, subject  string
	at, from, to string
	zone         *time.Location // in which times are shown
}

func newWhy() *cobra.Command {
	c := whyCommand{zone: time.Local}
	cmd := &cobra.Command{
		Use:   "why [REQUEST-ID] [--tenant NAME | --subject SUBJECT] [--at TIME]",
		Short: "Explain why a request was refused",
		Long: `Why finds refusals of the last 7 days, and explains each with the limit, standing and override of that moment.
A time is in this machine's zone unless it names another, and one with no date is the latest that has been:
14:02, 2:02pm, "14:02 UTC", "yesterday 14:02 Europe/Berlin", "mon 14:02", "2030-01-31 14:02" or "10min ago".
If it finds nothing, the exit code is 1.`,
		Example: `  weir why weir-6b49d2000c41f7a95e03b1c8
  weir why --tenant acme --at 14:02
  weir why --subject ip=192.0.2.1 --from "2h ago" --json`,
	}
	f := cmd.Flags()
	f.StringVar(&c.subject, "subject", "", "a `SUBJECT` of tenant, user, key or ip, such as tenant=acme,user=7")
	f.StringVar(&c.at, "at", "", "the minute of this `TIME`; if it had no refusal, five minutes each side")
	f.StringVar(&c.from, "from", "", "the earliest `TIME`")
	f.StringVar(&c.to, "to", "", "the `TIME` to stop before")
	withAdminClient(cmd, c.run)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 {
			return wrongCall(cmd, "why takes one request id; put a time that has spaces in quotes")
		}
		c.id = strings.Join(args, "")
		return nil
	}
	return cmd
}

func (c *whyCommand) run(client *adminClient) error {
	if c.at != "" && c.from+c.to != "" {
		return wrongCall(client.Command, "give --at, or --from and --to, and not both")
	}
	from, to, err := c.period(client.Flags(), time.Now())
	if err != nil {
		return err
	}
	found, err := c.find(client, from, to)
	if err == nil && c.at != "" && len(found.Refusals) == 0 && !found.NotSampled {
		from = from.Add(-nearby)
		to = to.Add(nearby)
		found, err = c.find(client, from, to)
		if err == nil && len(found.Refusals) > 0 {
			client.PrintErrln("No refusal was kept in that very minute. These are within five minutes of it.")
		}
	}
	if err != nil {
		return err
	}
	nothing := len(found.Refusals) == 0 && !found.NotSampled && (c.id != "" || len(found.Counts) == 0)
	err = printResult(client.Command, found, func() {
		if nothing {
			client.PrintErrln(c.describeNothing(found, from, to))
		} else {
			c.print(client.OutOrStdout(), found)
		}
	})
	return cmp.Or(err, failIf(nothing))
}

// period returns the zero time for an end that is open.
func (c *whyCommand) period(flags *pflag.FlagSet, now time.Time) (from, to time.Time, err error) {
	for _, end := range []struct {
		flag, text string
		into       *time.Time
	}{{"at", c.at, &from}, {"from", c.from, &from}, {"to", c.to, &to}} {
		if end.text == "" {
			continue
		}
		if *end.into, err = parsePastTime(end.text, now); err != nil {
			return from, to, blame(flags, end.flag, err)
		}
		c.zone = end.into.Location()
	}
	if c.at != "" {
		from = from.Truncate(time.Minute)
		to = from.Add(time.Minute)
	}
	// As in --from 14:00 --to 15:00, at half past two.
	if next := to.AddDate(0, 0, 1); !to.IsZero() && !to.After(from) && next.After(now) {
		to = next
	}
	return from, to, nil
}

func (c *whyCommand) find(client *adminClient, from, to time.Time) (*refusals.Found, error) {
	fields := pflag.NewFlagSet("", pflag.ContinueOnError)
	fields.String("request-id", c.id, "")
	fields.String("subject", c.subject, "")
	fields.String("from", describeTime(from), "")
	fields.String("to", describeTime(to), "")
	client.fields = nil
	fields.VisitAll(func(field *pflag.Flag) { client.fields = append(client.fields, field) })
	found := new(refusals.Found)
	return found, client.call(http.MethodGet, "/v1/refusals", found)
}

func (c *whyCommand) show(t time.Time) string { return t.In(c.zone).Format("2006-01-02 15:04:05 MST") }

func (c *whyCommand) describeNothing(found *refusals.Found, from, to time.Time) string {
	switch {
	case !found.RefusedAt.IsZero():
		return "That id is from " + c.show(found.RefusedAt) + ", and nothing of it is on record. " +
			"Another instance's refusal takes a second to get there, or waits while that instance cannot reach the " +
			"database. Refusals are kept for 7 days at most, and without --data or --database only until Weir stops."
	case c.id != "" && c.subject == "":
		return "No refusal with that id was kept. The request was allowed, or it came in a flood and was only counted. " +
			"To see the refusals around it, add --tenant and --at."
	}
	text := "No refusal was found"
	if c.id != "" {
		text += " with that id"
	}
	if c.subject != "" {
		text += " for " + printable(c.subject)
	}
	if !from.IsZero() {
		text += " from " + c.show(from)
	}
	if !to.IsZero() {
		text += " before " + c.show(to)
	}
	return text + ". Refusals are kept for 7 days."
}

func (c *whyCommand) print(w io.Writer, found *refusals.Found) {
	kept := found.Refusals
	if found.NotSampled {
		kept = found.Neighbours
		if found.RefusedAt.IsZero() {
			fmt.Fprintln(w, "No refusal with that id was kept, but it may be among those of this caller that were only counted.")
		} else {
			fmt.Fprintf(w, "That request was refused at %s, among so many that it was counted and not kept.\n",
				c.show(found.RefusedAt))
		}
		if len(kept) > 0 {
			fmt.Fprint(w, "These are its neighbours, from the same caller.\n\n")
		}
	}
	var causes [][3]string
	var rest, counts table
	for _, r := range kept {
		cause := [3]string{r.Subject, r.Limit, r.Code}
		if slices.Contains(causes, cause) || len(causes) == maxExplained {
			rest.add(c.show(r.Time), r.RequestID, r.Subject, r.Route, r.Limit, r.Code)
			continue
		}
		if len(causes) > 0 {
			fmt.Fprintln(w)
		}
		causes = append(causes, cause)
		fmt.Fprintf(w, "Request %s was refused at %s.\n", printable(r.RequestID), c.show(r.Time))
		for _, line := range r.Explanation {
			fmt.Fprintln(w, " ", printable(line))
		}
	}
	if len(rest) > 0 {
		fmt.Fprintln(w, "\nThe latest of the others, each of which weir why explains by its id:")
		rest = rest[:min(len(rest), maxListed)]
		rest.print(w, "TIME REQUEST SUBJECT ROUTE LIMIT CODE")
	}
	for _, n := range found.Counts[:min(len(found.Counts), maxListed)] {
		counts.add(cmp.Or(n.Subject, "(callers too many to count apart)"), n.Limit, n.Code, n.Refused, n.Sampled)
	}
	if len(counts) > 0 {
		fmt.Fprintln(w, "\nIn all, by whole minutes:")
		counts.print(w, "SUBJECT LIMIT CODE REFUSED SAMPLED")
	}
}
