package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/caller/keyfile"
	"github.com/weir/weir/internal/front/admin"
	"github.com/weir/weir/internal/record/tenants"
)

func newTenants() *cobra.Command {
	return newGroup("tenants", "Keep tenants in the record, with their plans and attributes",
		`  weir tenants set acme --plan pro --attribute included=5000
  weir tenants list
  weir tenants import keys.csv`,
		newTenantsSet(), newTenantsList(), newTenantsShow(), newTenantsDelete(), newTenantsPay(), newTenantsImport())
}

// withArgument has cmd take one argument, which its action reads with argument.
func withArgument(cmd *cobra.Command, what string) *cobra.Command {
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || strings.Trim(args[0], ". ") == "" {
			return wrongCall(cmd, "%s takes one argument: %s", cmd.Name(), what)
		}
		return nil
	}
	return cmd
}

func (c *adminClient) argument() string {
	if c.Flags().NArg() == 0 {
		return flagText(c.Command, "tenant") // see withTenantArgument
	}
	return c.Flags().Arg(0)
}

func tenantPath(name string) string { return "/v1/tenants/" + url.PathEscape(name) }

func newTenantsSet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set TENANT",
		Short: "Create a tenant, or change one",
		Long: `Set changes only what it is given. An empty value, as in --plan "" or --attribute included=, removes one.
Every instance has the change within a second.`,
		Example: `  weir tenants set acme --plan pro --attribute included=5000 --billing-day 15 --timezone Europe/Paris`,
	}
	f := cmd.Flags()
	f.String("plan", "", "a `PLAN` of the policy")
	f.String("billing-day", "", "the `DAY` of the month on which its quotas start, or a date")
	f.String("timezone", "", "the time `ZONE` of its quotas, such as Europe/Paris")
	f.String("created", "", "the `DATE` or time from which its age is counted (default: when it is first set)")
	f.String("spend", "", "the `AMOUNT` that it has paid in all")
	f.Bool("restore", false, "bring back a deleted tenant, with its plan, spend, usage and grants")
	addAuditFlags(cmd)
	withAdminClient(cmd, setTenant)
	f.StringArray("attribute", nil, "an attribute, as `NAME=VALUE`; may be repeated")
	return withTenantArgument(cmd)
}

func setTenant(c *adminClient) error {
	members := c.members()
	for _, flag := range []string{"plan", "billing-day", "timezone"} {
		if c.Flags().Changed(flag) {
			members[strings.ReplaceAll(flag, "-", "_")] = flagText(c.Command, flag)
		}
	}
	pairs, _ := c.Flags().GetStringArray("attribute") // it is declared so
	attributes := map[string]string{}
	for i, pair := range pairs {
		label, value, found := strings.Cut(pair, "=")
		name, custom := strings.CutPrefix(keyfile.AttrName(label), "attr.")
		_, twice := attributes[name]
		switch {
		case !found || name == "":
			return fmt.Errorf("--attribute: attribute %d is not a name and a value, such as included=5000", i+1)
		case !custom:
			return fmt.Errorf("--attribute: %s is no attribute of a tenant's own; if you mean one, write attr.%[1]s", name)
		case twice:
			return fmt.Errorf("--attribute: %q is given twice", name)
		}
		attributes[name] = value
	}
	if len(attributes) > 0 {
		members["attributes"] = attributes
	}
	return c.sendTenant(http.MethodPatch, "", members)
}

// sendTenant calls a path below the tenant's, and prints the tenant that it answers with.
func (c *adminClient) sendTenant(method, below string, members map[string]any) error {
	var tenant tenants.Tenant
	if err := c.send(method, tenantPath(c.argument())+below, members, &tenant); err != nil {
		return err
	}
	return printResult(c.Command, tenant, func() { printTenants(c.Command, &tenant) })
}

func printTenants(cmd *cobra.Command, listed ...*tenants.Tenant) {
	var rows table
	for _, t := range listed {
		plan := t.CurrentPlan
		if t.Plan != "" && t.Plan != plan {
			plan += " (risen from " + t.Plan + ")"
		}
		rows.add(t.Name, plan, cmp.Or(t.BillingDay, ""), t.Timezone, t.Created.Format(time.DateOnly), t.Spend,
			describeAttributes(t.Attributes))
	}
	rows.printList(cmd, "tenants", "TENANT PLAN BILLING-DAY TIMEZONE CREATED SPEND ATTRIBUTES")
}

func describeAttributes(attributes map[string]string) string {
	return joinEach(slices.Sorted(maps.Keys(attributes)), ", ", func(name string) string {
		return name + "=" + attributes[name]
	})
}

func newTenantsList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the tenants", Example: "  weir tenants list"}
	cmd.Flags().String("search", "", "only names that contain this `TEXT`")
	return withAdminClient(cmd, func(c *adminClient) error {
		all := admin.TenantList{Tenants: []*tenants.Tenant{}}
		err := eachPage(c, "/v1/tenants", c.members(), func(page *admin.TenantList) string {
			all.Tenants = append(all.Tenants, page.Tenants...)
			return page.Next
		})
		if err != nil {
			return err
		}
		return printResult(cmd, all, func() { printTenants(cmd, all.Tenants...) })
	})
}

// eachPage gives take each page of a list of tenants or keys. It returns the cursor of the next.
func eachPage[T any](c *adminClient, path string, members map[string]any, take func(*T) string) error {
	members["count"] = admin.MaxTenantPage
	for members["cursor"] != "" {
		var page T
		if err := c.send(http.MethodGet, path, members, &page); err != nil {
			return err
		}
		members["cursor"] = take(&page)
	}
	return nil
}

func newTenantsShow() *cobra.Command {
	cmd := &cobra.Command{Use: "show TENANT", Short: "Show one tenant", Example: "  weir tenants show acme"}
	withAdminClient(cmd, func(c *adminClient) error { return c.sendTenant(http.MethodGet, "", nil) })
	return withTenantArgument(cmd)
}

func newTenantsDelete() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete TENANT",
		Short:   "Delete a tenant, and revoke its keys",
		Long:    "Delete keeps the tenant's counts, overrides, grants and usage, so no other tenant can have its name.",
		Example: `  weir tenants delete acme --reason "account closed"`,
	}
	addAuditFlags(cmd)
	withAdminClient(cmd, func(c *adminClient) error {
		if err := c.call(http.MethodDelete, tenantPath(c.argument()), nil); err != nil {
			return err
		}
		return printResult(cmd, map[string]string{"deleted": c.argument()}, func() {
			c.Printf("Deleted %s, and revoked its keys.\n", printable(c.argument()))
		})
	})
	return withTenantArgument(cmd)
}

func newTenantsPay() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pay TENANT --id ID --amount AMOUNT",
		Short:   "Add a payment to a tenant's spend, once for each id",
		Long:    "Pay moves no money. Spend is what plans with from go by.",
		Example: `  weir tenants pay acme --id in_1042 --amount 49.90`,
	}
	cmd.Flags().String("id", "", "the payment's `ID` in your billing system")
	cmd.Flags().String("amount", "", "the `AMOUNT`, which is below zero for a refund")
	addAuditFlags(cmd)
	withAdminClient(cmd, func(c *adminClient) error {
		return c.sendTenant(http.MethodPost, "/payments", c.members())
	}, "id", "amount")
	return withTenantArgument(cmd)
}
