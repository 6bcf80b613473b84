package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/front/admin"
	"github.com/weir/weir/internal/record/tenants"
)

// orInRecord lets a command for key files work on the record's keys instead, when it is given --admin.
// Fields are the flags that it then sends. Those that recordFlags declares are for the record alone.
func orInRecord(
	cmd *cobra.Command, run func(*adminClient) error, recordFlags func(*cobra.Command), fields ...string,
) *cobra.Command {
	f := cmd.Flags()
	c := &adminClient{Command: cmd}
	for _, name := range fields {
		c.fields = append(c.fields, f.Lookup(name))
	}
	var recordOnly []string
	extra := new(cobra.Command)
	extra.Flags().SortFlags = false
	recordFlags(extra)
	extra.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Usage = "with --admin, " + flag.Usage
		f.AddFlag(flag)
		c.fields = append(c.fields, flag)
		recordOnly = append(recordOnly, flag.Name)
	})
	// These are read only when they are used, so that a server's variables cannot stop the editing of a file.
	f.String("admin", "", "the admin `ADDRESS` or URL of an instance, for the record's keys")
	f.String("token", "", "the `SECRET` of one of the instance's tokens")
	c.addTLSFlags()
	inFile := cmd.RunE
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		// A flag overrules a variable, and of the two variables the policy's wins if it has a key file.
		if !hasValue(f, "admin") || !f.Changed("admin") && picksKeyFile(cmd) {
			if i := slices.IndexFunc(recordOnly, f.Changed); i >= 0 {
				return wrongCall(cmd, "--%s is for the record's keys, so it needs --admin", recordOnly[i])
			}
			if !hasValue(f, "policy") {
				return fmt.Errorf("%s needs a policy, as in --policy weir.yaml, or for the record's keys --admin %s",
					nameOf(cmd), defaultAdmin)
			}
			return inFile(cmd, args)
		}
		for _, name := range []string{"policy", "file", "plan", "attribute"} {
			if f.Changed(name) {
				return wrongCall(cmd, "--%s is for a key file, and does not go with --admin; "+
					"in the record, weir tenants set gives a plan and attributes", name)
			}
		}
		var wrongAdmin, wrongToken error
		c.server, wrongAdmin = parseAdminURL(flagText(cmd, "admin"))
		c.token, wrongToken = parseToken(flagText(cmd, "token"))
		if err := cmp.Or(blame(f, "admin", wrongAdmin), blame(f, "token", wrongToken)); err != nil {
			return err
		}
		if err := c.openTLS(); err != nil {
			return err
		}
		return run(c)
	}
	return cmd
}

// picksKeyFile reports whether the policy comes before WEIR_ADMIN. One that cannot be read does, so that its
// faults are told, and a key that was meant for its file does not go into the record.
func picksKeyFile(cmd *cobra.Command) bool {
	if !hasValue(cmd.Flags(), "policy") {
		return false
	}
	if cmd.Flags().Changed("policy") {
		return true
	}
	p, err := loadWithoutSecrets(flagText(cmd, "policy"))
	return err != nil || len(keyFilesOf(p)) > 0
}

func addExpiryFlags(cmd *cobra.Command) {
	cmd.Flags().String("expires", "", "the `TIME` at which the new key ends, such as 2030-01-31T09:00:00Z")
	cmd.Flags().String("lasts", "", "the `DURATION` for which the new key works, such as 90d")
}

func addNewKeyFlags(cmd *cobra.Command) {
	cmd.Flags().String("name", "", "a `NAME` for the key, such as production")
	addExpiryFlags(cmd)
	addAuditFlags(cmd)
}

func addRecordKey(c *adminClient) error {
	tenant := flagText(c.Command, "tenant")
	if strings.Trim(tenant, ". ") == "" {
		return wrongCall(c.Command, "with --admin, add needs --tenant")
	}
	return c.makeKey(tenantPath(tenant) + "/keys")
}

func (c *adminClient) makeKey(path string) error {
	var made admin.MadeKey
	if err := c.call(http.MethodPost, path, &made); err != nil {
		return err
	}
	c.PrintErrf("Added the key with the id %s. Copy it now: the record has only its hash.\n", printable(made.ID))
	if !made.Expires.IsZero() {
		c.PrintErrf("It expires at %s.\n", describeTime(made.Expires))
	}
	if made.Replaces != nil {
		c.PrintErrf("The old key ends at %s.\n", describeTime(made.Replaces.Expires))
	}
	c.printWarnings(made.Warnings)
	return printResult(c.Command, made, func() { c.Println(printable(made.Secret)) })
}

func (c *adminClient) printWarnings(warnings []string) {
	for _, warning := range warnings {
		c.PrintErrln(printable(warning))
	}
}

func listRecordKeys(c *adminClient) error {
	all := admin.KeyList{Keys: []*tenants.Key{}}
	err := eachPage(c, "/v1/keys", c.members(), func(page *admin.KeyList) string {
		all.Keys = append(all.Keys, page.Keys...)
		return page.Next
	})
	if err != nil {
		return err
	}
	return printResult(c.Command, all, func() { printRecordKeys(c.Command, all.Keys...) })
}

func printRecordKeys(cmd *cobra.Command, keys ...*tenants.Key) {
	var rows table
	for _, k := range keys {
		expires := ""
		if !k.Expires.IsZero() {
			expires = describeTime(k.Expires)
		}
		rows.add(k.ID, k.Tenant, k.User, k.Name, k.State, describeTime(k.Created), expires)
	}
	rows.printList(cmd, "keys", "ID TENANT USER NAME STATE CREATED EXPIRES")
}

// oneKeyID does not repeat the argument, which may be the key itself.
func oneKeyID(cmd *cobra.Command, args []string) error {
	if !keyID.MatchString(strings.ToLower(strings.Join(args, " "))) {
		return fmt.Errorf("%s takes one id: the 16 hexadecimal digits that weir keys list shows", cmd.Name())
	}
	return nil
}

func (c *adminClient) keyPath() string { return "/v1/keys/" + strings.ToLower(c.argument()) }

func revokeRecordKey(c *adminClient) error {
	if err := c.call(http.MethodDelete, c.keyPath(), nil); err != nil {
		return err
	}
	id := strings.ToLower(c.argument())
	return printResult(c.Command, map[string]string{"revoked": id}, func() { c.Printf("Revoked %s.\n", id) })
}

func newKeysRotate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate ID",
		Short: "Replace a key of the record, and let the old one work for a while",
		Long: `Rotate writes a new key to stdout, for the same tenant and user. If the old key had an expiry, the new one
lasts as long. A limit per key starts afresh, since the new key has another id.`,
		Example: `  weir keys rotate 0b2c109e25ac7d47 --overlap 1h`,
	}
	cmd.Flags().String("overlap", admin.DefaultOverlap, "the `DURATION` for which the old key still works")
	addExpiryFlags(cmd)
	addAuditFlags(cmd)
	withAdminClient(cmd, func(c *adminClient) error { return c.makeKey(c.keyPath() + "/rotate") })
	cmd.Args = oneKeyID
	return cmd
}

func newKeysSwitch(name, short string, disabled bool) *cobra.Command {
	cmd := &cobra.Command{Use: name + " ID", Short: short, Example: "  weir keys " + name + " 0b2c109e25ac7d47"}
	addAuditFlags(cmd)
	withAdminClient(cmd, func(c *adminClient) error {
		members := c.members()
		members["disabled"] = disabled
		var key tenants.Key
		if err := c.send(http.MethodPatch, c.keyPath(), members, &key); err != nil {
			return err
		}
		return printResult(cmd, key, func() { printRecordKeys(cmd, &key) })
	})
	cmd.Args = oneKeyID
	return cmd
}
