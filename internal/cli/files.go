package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/policy"
)

// loadPolicy reads the file that the command's --policy names.
func loadPolicy(cmd *cobra.Command) (*policy.Policy, error) {
	return loadPolicyWith(cmd, loadPolicyFile)
}

func loadPolicyWith(cmd *cobra.Command, load func(path string) (*policy.Policy, error)) (*policy.Policy, error) {
	if !hasValue(cmd.Flags(), "policy") {
		return nil, fmt.Errorf("%s needs a policy, as in --policy weir.yaml", nameOf(cmd))
	}
	p, err := load(flagText(cmd, "policy"))
	return p, blame(cmd.Flags(), "policy", err)
}

func loadPolicyFile(path string) (*policy.Policy, error) {
	p, err := policy.Load(path)
	return p, cannotUse(path, err)
}

// loadWithoutSecrets is for a command that only describes a policy, as in CI, where the secrets' variables are not set.
func loadWithoutSecrets(path string) (*policy.Policy, error) {
	p, err := policy.LoadWithoutSecrets(path)
	return p, cannotUse(path, err)
}

// cannotUse starts the faults of a file, if it has any, on a line of their own, which editors can follow.
func cannotUse(path string, faults error) error {
	if faults == nil {
		return nil
	}
	return fmt.Errorf("cannot use %s:\n%w", printable(path), faults)
}

// policyOfRate returns the policy that --limit stands for.
func policyOfRate(text string) (*policy.Policy, error) {
	if _, err := policy.ParseRate(text); err != nil {
		return nil, err
	}
	rate, _ := json.Marshal(text) // a string always encodes
	return policy.Parse("--limit", fmt.Appendf(nil, `{"limits": {"default": {"rate": %s, "per": "ip"}}}`, rate))
}

// outputFile is a file that a command writes, and replaces only with --force.
type outputFile struct {
	path  string
	force bool
}

// check says why the file, if one is named, could not be written, before any time is spent on its contents.
func (o outputFile) check(inputs ...string) error {
	if o.path == "" {
		return nil
	}
	existing, err := os.Stat(o.path)
	isExisting := func(input string) bool {
		info, err := os.Stat(input)
		return err == nil && os.SameFile(info, existing)
	}
	switch {
	case err != nil:
		_, err = os.Stat(filepath.Dir(o.path))
		return err
	case existing.IsDir():
		return fmt.Errorf("%s is a folder; name a file", printable(o.path))
	case slices.ContainsFunc(inputs, isExisting):
		return fmt.Errorf("%s is an input, whose contents would be lost; name another file", printable(o.path))
	case !o.force:
		return fmt.Errorf("%s exists; name another file, or replace it with --force", printable(o.path))
	}
	return nil
}

func (o outputFile) write(text string) error {
	mode := os.O_EXCL
	if o.force {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(o.path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
