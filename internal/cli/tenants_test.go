package cli

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/caller"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/admin"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/request"
)

// startRecorded is startAdmin with a record, for a policy with a key file and the record's keys.
func startRecorded(t *testing.T, keys string) *enforce.Enforcer {
	t.Helper()
	t.Chdir(t.TempDir())
	writeFile(t, "keys.csv", keys)
	config := enforce.Config{Logger: slog.New(slog.DiscardHandler)}
	rec, err := record.Open(t.Context(), record.Config{}, &config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rec.Close() })
	enforcer, err := enforce.Parse([]byte(`plans: [free, pro]
identify: {sources: [api_key: {header: File, file: keys.csv}, api_key: {header: Record}]}
limits: {api: {rate: 5/s}}`), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = enforcer.Close() })
	server := httptest.NewServer(admin.New(enforcer, rec, problem.Guard{}))
	t.Cleanup(server.Close)
	t.Setenv("WEIR_ADMIN", server.Listener.Addr().String())
	return enforcer
}

func describeKeyHolder(t *testing.T, e *enforce.Enforcer, header, key string) string {
	sent := httptest.NewRequest(http.MethodGet, "/", nil)
	sent.Header.Set(header, key)
	req, _ := request.FromHTTP(sent)
	j, err := e.Judge(t.Context(), &req)
	if err != nil {
		t.Fatal(err)
	}
	if j.Caller == nil {
		return ""
	}
	return strings.Join([]string{j.Caller.Key, j.Caller.Tenant, j.Caller.User, j.Plan, j.Caller.Attr("mode")}, " ")
}

func TestImportedKeysHaveTheSameCallers(t *testing.T) {
	const lone = "a-key-that-has-no-tenant"
	e := startRecorded(t, "\ufeffAPI Key;Tenant;User;Plan;Mode;Billing Day\r\nk1;acme;al;Pro;live;15,0\r\n"+
		"k2;acme;;pro;test;15,0\r\nk3;globex;;free;;\r\nk4;globex;;pro;;\r\n"+lone+";;bo;pro;;\r\n")
	before := map[string]string{}
	for _, key := range []string{"k1", "k2", "k3", "k4", lone} {
		before[key] = describeKeyHolder(t, e, "File", key)
	}
	wantRun(t, "tenants import keys.csv --dry-run", 0, `^Would add 2 tenants and 5 keys`)
	wantRun(t, "tenants import keys.csv", 0, `^Added 2 tenants and 5 keys`)
	for key, want := range before {
		if got := describeKeyHolder(t, e, "Record", key); got != want || got == "" {
			t.Errorf("%s is %q in the record, and was %q", key, got, want)
		}
	}
	wantRun(t, "tenants list", 0, `acme +pro +15 .*globex +- +- `)

	wantRun(t, "keys revoke "+caller.KeyID("k1"), 0, "^Revoked")
	wantRun(t, "tenants delete globex", 0, "^Deleted")
	wantRun(t, "tenants set --tenant globex", 2, "was deleted")
	wantRun(t, "tenants set --tenant acme --plan free", 0, "acme +free +15 ")
	wantRun(t, "usage --tenant acme --json", 0, `"tenant=acme"`)
	wantRun(t, "tenants import keys.csv", 0, `^Added 0 tenants and 0 keys. Keys that the record already had: 5`)
	for _, header := range []string{"File", "Record"} {
		if got := describeKeyHolder(t, e, header, "k1") + describeKeyHolder(t, e, header, "k3"); got != "" {
			t.Errorf("a revoked key in %s is %q", header, got)
		}
		if got := describeKeyHolder(t, e, header, "k2"); !strings.HasSuffix(got, " free test") {
			t.Errorf("k2 in %s is %q", header, got)
		}
	}
}

func TestImportTenants(t *testing.T) {
	startRecorded(t, "key\n")
	var rows strings.Builder
	for i := range admin.MaxImportRows + 1 {
		fmt.Fprintf(&rows, "t%d,pro\n", i)
	}
	for text, want := range map[string]string{
		"tenant,plan\n" + rows.String() + "last,por\n": `Line 5003: The field "plan"`,
		"tenant,plan\na,pro\na,free\n":                 "t.csv:3: the same tenant is on line 2",
		"tenant,plan,spend\na,pro,5\nTotal,,5\n":       "t.csv:3: .*totals",
		"customer,plan\na,pro\n":                       "no header",
		"tenant,plan\n":                                "no rows",
	} {
		writeFile(t, "t.csv", text)
		wantRun(t, "tenants import t.csv", 2, "nothing was imported.*"+want)
	}
	wantRun(t, "tenants list", 0, `^\|No tenants`)

	writeFile(t, "t.csv", "Customers\r\n\r\nTenant;Plan;Time Zone;Created At;Spend;Note\r\n"+
		"Caf\xe9/1;pro;Europe/Paris;2020-03-01 10:00:00;19,9;\"two\r\nlines\"\r\n;;;;;\r\n")
	wantRun(t, "tenants import t.csv", 0, `^Added 1 tenant and 0 keys.\n`)
	wantRun(t, "tenants show Café/1", 0, `Café/1 +pro +- +Europe/Paris +2020-03-01 +19.9 +note=two lines`)
	wantRun(t, `tenants set Café/1 --plan "" --attribute note= --attribute "Max Seats=5"`, 0,
		`Café/1 +- .* max_seats=5\n`)
	wantRun(t, "tenants import t.csv", 0, `than before: 1`)

	writeFile(t, "t.csv", "tenant,plan\n"+rows.String())
	wantRun(t, "tenants import t.csv", 0, `^Added 5,001 tenants`)
	wantRun(t, "tenants list", 0, `\nt0 .*\nt999 `)
}

func TestKeysInTheRecord(t *testing.T) {
	startRecorded(t, "key\n")
	wantRun(t, "tenants set acme", 0, "acme")
	wantRun(t, "keys add", 2, "needs --tenant")
	wantRun(t, "keys add --tenant acme --plan pro", 2, "weir tenants set")
	wantRun(t, "keys add --policy weir.yaml --lasts 1d", 2, "--lasts .* needs --admin")
	wantRun(t, "keys add --tenant acme --user al --name ci --lasts 1d", 0, `^weir_\w+\n\|Added the key.*It expires`)
	wantRun(t, "keys list --tenant acme --user al", 0, `acme +al +ci +active`)
	wantRun(t, "keys rotate weir_s3cret", 2, "takes one id")
}

func TestEveryCommandThatNamesASubjectTakesTenant(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		f := cmd.Flags()
		if (f.Lookup("subject") != nil || strings.Contains(cmd.Use, "TENANT")) && f.Lookup("tenant") == nil {
			t.Errorf("%s lacks --tenant", cmd.CommandPath())
		}
		for _, below := range cmd.Commands() {
			check(below)
		}
	}
	check(newRoot())
}
