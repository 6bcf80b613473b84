package cli

import (
	"os"
	"strings"
	"testing"
)

func TestKeys(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("WEIR_POLICY", "weir.yaml")
	writeFile(t, "weir.yaml", operatedPolicy)
	wantRun(t, "keys list --json", 0, `"keys": \[\].*\|keys.csv does not exist`)
	wantRun(t, "keys add --plan por", 2, `--plan: .*pro`)
	wantRun(t, "keys add --attribute plan=por", 2, `with --plan`)
	wantRun(t, "keys add --attribute s3cret", 2, `attribute 1 is not`)
	wantRun(t, "keys revoke weir_s3cret", 2, `16 hexadecimal digits`)
	wantRun(t, "keys revoke 0123456789abcdef", 2, `no key in keys.csv`)
	if _, err := os.Stat("keys.csv"); err == nil {
		t.Error("a wrong call created the key file")
	}

	_, secret, _ := run(t, "keys add --tenant acme --plan Pro")
	_, table, _ := run(t, "keys list")
	saved, _ := os.ReadFile("keys.csv")
	if secret = strings.TrimSpace(secret); len(secret) < 30 || strings.Contains(table+string(saved), secret) {
		t.Fatalf("the key is %q, the list %q and the file %q", secret, table, saved)
	}
	wantRun(t, "explain / -H X-API-Key:"+secret, 0, `acme`)
	wantRun(t, "keys add --user 7 --attribute 'Billing Day=15' --json", 0, `"key": "weir_.*"billing_day": "15"`)
	wantRun(t, "keys list --user 7", 0, `^ID[^\n]*\n\w{16} +- +7 +- +billing_day=15 +keys.csv:3\n\|$`)
	wantRun(t, "keys revoke "+strings.Split(table, "\n")[1][:16], 0, `^Revoked`)
	wantRun(t, "explain / -H X-API-Key:"+secret, 0, `anonymous`)
}

func TestKeysBesideAServerUseItsRecord(t *testing.T) {
	startRecorded(t, "key_sha256,tenant\n")
	t.Setenv("WEIR_POLICY", "weir.yaml")
	writeFile(t, "weir.yaml", "limits: {api: {rate: 1/s}}\nidentify: {sources: [api_key: {header: Record}]}")
	wantRun(t, "tenants set acme --plan pro", 0, ``)
	wantRun(t, "keys add --tenant acme --name production", 0, `the record has only its hash`)
	wantRun(t, "keys list", 0, `acme +- +production`)
	wantRun(t, "keys revoke 0123456789abcdef", 2, `(?i)no key`)
	wantRun(t, "keys list --policy weir.yaml", 2, `give --admin in place of --policy`)

	writeFile(t, "weir.yaml", operatedPolicy)
	wantRun(t, "keys add --tenant acme", 0, `keys.csv:2`)
	writeFile(t, "weir.yaml", "limits: [")
	wantRun(t, "keys add --tenant acme", 2, `WEIR_POLICY: cannot use`)
}

func TestKeysPickTheirFile(t *testing.T) {
	t.Chdir(t.TempDir())
	const limits = "limits:\n  api: {rate: 1/s}\n"
	writeFile(t, "none.yaml", limits)
	writeFile(t, "two.yaml", limits+
		"identify: {sources: [{api_key: {header: A, file: a.csv}}, {api_key: {header: B, file: b.csv}}]}\n")
	wantRun(t, "keys add --policy none.yaml", 2, `no key file.*api_key:`)
	wantRun(t, "keys add --policy two.yaml", 2, `a.csv, b.csv; pick one with --file`)
	wantRun(t, "keys add --policy two.yaml --file c.csv", 2, `--file: .*a.csv, b.csv`)
	wantRun(t, "keys add --policy two.yaml --file ./b.csv", 0, `b.csv:2`)
}

func TestRevokeGoesOnPastABadFile(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "weir.yaml", "limits: {api: {rate: 1/s}}\n"+
		"identify: {sources: [{api_key: {header: A, file: bad.csv}}, {api_key: {header: B, file: good.csv}}]}")
	writeFile(t, "bad.csv", "key_sha256,tenant\nshort,acme\n")
	writeFile(t, "good.csv", "key_sha256,tenant\n0b2c109e25ac7d47"+strings.Repeat("0", 48)+",acme\n")
	wantRun(t, "keys revoke --policy weir.yaml 0b2c109e25ac7d47", 2, `^Revoked .* good.csv:2.\n\|weir: .*bad.csv:2`)
}
