package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/caller/keyfile"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/request"
)

func newKeys() *cobra.Command {
	return newGroup("keys", "Manage the API keys in the record, or in a policy's key file",
		`  weir keys add --admin 127.0.0.1:8081 --tenant acme
  weir keys add --policy weir.yaml --tenant acme --plan pro
  weir keys list --policy weir.yaml
  weir keys revoke --policy weir.yaml 0b2c109e25ac7d47`,
		newKeysAdd(), newKeysList(), newKeysRotate(),
		newKeysSwitch("disable", "Stop a key of the record from working, until it is enabled", true),
		newKeysSwitch("enable", "Let a disabled key work again", false),
		newKeysRevoke())
}

type keysCommand struct {
	cmd                *cobra.Command
	file               string
	tenant, user, plan string
	attributes         []string
}

// listedKey is a key as --json writes it.
type listedKey struct {
	Key        string            `json:"key,omitempty"` // only when it is new
	ID         string            `json:"id"`
	Tenant     string            `json:"tenant,omitempty"`
	User       string            `json:"user,omitempty"`
	Plan       string            `json:"plan,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	File       string            `json:"file"`
	Line       int               `json:"line"`
}

func listKey(file string, k *keyfile.Key) listedKey {
	attributes := map[string]string{}
	for _, attr := range k.Attrs {
		attributes[attr.Name] = attr.Value
	}
	return listedKey{"", k.Key, k.Tenant, k.User, k.Plan, attributes, file, k.Line}
}

// attach makes run the action of cmd. It gets the policy, and the key files that the flags pick.
func (c *keysCommand) attach(cmd *cobra.Command, run func(*policy.Policy, []string) error) *cobra.Command {
	c.cmd = cmd
	f := cmd.Flags()
	f.String("policy", "", policyUsage)
	f.StringVar(&c.file, "file", "", "the key `FILE`, if the policy has several")
	addJSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		p, err := loadPolicy(cmd)
		if err != nil {
			return err
		}
		files, err := c.keyFiles(p)
		if err != nil {
			return err
		}
		return run(p, files)
	}
	return cmd
}

func keyFilesOf(p *policy.Policy) (files []string) {
	for _, source := range p.Identify.Sources {
		if source.ReadsKeyFile() && !slices.Contains(files, source.APIKey.File) {
			files = append(files, source.APIKey.File)
		}
	}
	return files
}

func (c *keysCommand) keyFiles(p *policy.Policy) ([]string, error) {
	files := keyFilesOf(p)
	if files == nil && p.Identify.ReadsRecord() {
		return nil, fmt.Errorf("%s has its keys in the record; give --admin in place of --policy", flagText(c.cmd, "policy"))
	}
	if files == nil {
		return nil, fmt.Errorf("%s has no key file; add this to it:\n"+
			"identify:\n  sources:\n    - api_key: {header: X-API-Key, file: keys.csv}", flagText(c.cmd, "policy"))
	}
	if c.file == "" {
		return files, nil
	}
	// As a shell would complete it, or as the policy has it.
	for _, meant := range []string{c.file, filepath.Join(filepath.Dir(flagText(c.cmd, "policy")), c.file)} {
		i := slices.IndexFunc(files, func(file string) bool { return absolute(file) == absolute(meant) })
		if i >= 0 {
			return files[i : i+1], nil
		}
	}
	return nil, blame(c.cmd.Flags(), "file", fmt.Errorf("the policy's key files are %s", strings.Join(files, ", ")))
}

func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}

func newKeysList() *cobra.Command {
	var c keysCommand
	cmd := &cobra.Command{
		Use:     "list (--admin ADDRESS | --policy FILE)",
		Short:   "List the keys by their ids, and never the keys themselves",
		Example: `  weir keys list --policy weir.yaml --tenant acme`,
		Args:    noArguments,
	}
	cmd.Flags().StringVar(&c.tenant, "tenant", "", "only the keys of the tenant with this `NAME`")
	cmd.Flags().StringVar(&c.user, "user", "", "only the keys of the user with this `NAME`")
	return orInRecord(c.attach(cmd, c.list), listRecordKeys, func(*cobra.Command) {}, "tenant", "user")
}

func (c *keysCommand) list(_ *policy.Policy, files []string) error {
	listed := []listedKey{}
	var rows table
	for _, file := range files {
		keys, err := keyfile.Read(file)
		if errors.Is(err, fs.ErrNotExist) {
			c.cmd.PrintErrf("%s does not exist; weir keys add creates it.\n", file)
		} else if err != nil {
			return err
		}
		for _, k := range keys.Keys() {
			if c.tenant != "" && k.Tenant != c.tenant || c.user != "" && k.User != c.user {
				continue
			}
			attributes := joinEach(k.Attrs, ", ", func(a request.Attr) string { return a.Name + "=" + a.Value })
			listed = append(listed, listKey(file, k))
			rows.add(k.Key, k.Tenant, k.User, k.Plan, attributes, fmt.Sprint(file, ":", k.Line))
		}
	}
	return printResult(c.cmd, map[string]any{"keys": listed}, func() {
		rows.printList(c.cmd, "keys", "ID TENANT USER PLAN ATTRIBUTES LINE")
	})
}

var keyID = regexp.MustCompile(`^[0-9a-f]{16}$`)

func newKeysRevoke() *cobra.Command {
	var c keysCommand
	cmd := c.attach(&cobra.Command{
		Use:     "revoke (--admin ADDRESS | --policy FILE) ID",
		Short:   "End a key for good",
		Long:    "Revoke takes the id that list shows. Whoever sends the key is then anonymous.",
		Example: `  weir keys revoke --policy weir.yaml 0b2c109e25ac7d47`,
		Args:    oneKeyID,
	}, func(_ *policy.Policy, files []string) error {
		return c.revoke(files, strings.ToLower(c.cmd.Flags().Arg(0)))
	})
	return orInRecord(cmd, revokeRecordKey, addAuditFlags)
}

func (c *keysCommand) revoke(files []string, id string) error {
	var revoked []listedKey
	var failures error // a file that cannot be changed must not keep the key alive in the others
	for _, file := range files {
		k, err := keyfile.Revoke(c.cmd.Context(), file, id)
		if err == nil {
			revoked = append(revoked, listKey(file, k))
		} else if !errors.Is(err, keyfile.ErrNoKey) {
			failures = errors.Join(failures, err)
		}
	}
	if revoked == nil {
		return cmp.Or(failures, fmt.Errorf("no key in %s has that id; see weir keys list", strings.Join(files, " or ")))
	}
	return errors.Join(failures, printResult(c.cmd, map[string]any{"keys": revoked}, func() {
		for _, k := range revoked {
			c.cmd.Printf("Revoked %s, which was at %s:%d.\n", id, k.File, k.Line)
		}
	}))
}
