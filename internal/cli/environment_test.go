package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/testkit/redistest"
)

const oneLogLine = `192.0.2.1 - - [17/May/2026:10:05:03 +0000] "GET /search HTTP/1.1" 200 512` + "\n"

func TestServesVariablesLeaveOtherCommandsAlone(t *testing.T) {
	startAdmin(t)
	writeFile(t, "access.log", oneLogLine)
	t.Setenv("WEIR_LIMIT", "100/min")
	t.Setenv("WEIR_LOG_FORMAT", "json")
	wantRun(t, "override set --limit api --subject tenant=acme --unlimited --reason launch", 0, `launch`)
	wantRun(t, "override list", 0, `api +tenant=acme`)
	wantRun(t, "override log", 0, `api +tenant=acme`)
	wantRun(t, "usage --subject tenant=acme", 0, `api +`)
	wantRun(t, "override remove --subject tenant=acme", 2, `needs --limit`)
	wantRun(t, "replay access.log", 0, `1 request`)
	wantRun(t, "tune access.log", 0, `limits:`)
}

// With every variable set, the flags that change are those that the command's help names.
func TestVariablesReachOnlyWhereHelpSays(t *testing.T) {
	walk(newRoot(), func(cmd *cobra.Command) {
		if cmd.Name() == "serve" || cmd.Name() == "check" {
			return
		}
		t.Run(cmd.CommandPath(), func(t *testing.T) {
			const value = "127.0.0.1:1"
			variable := func(f *pflag.Flag) string { return "WEIR_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_")) }
			cmd.Flags().VisitAll(func(f *pflag.Flag) { t.Setenv(variable(f), value) })
			_ = readEnvironment(cmd) // a flag keeps the text of a value that it refuses
			cmd.Flags().VisitAll(func(f *pflag.Flag) {
				read := strings.Contains(f.Value.String(), value)
				if told := strings.Contains(cmd.UsageString(), variable(f)+" "); read != told {
					t.Errorf("%s: read is %v, and in the help is %v", variable(f), read, told)
				}
			})
		})
	})
}

func TestFlagOverrulesTheVariableOfItsAlternative(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "weir.yaml", "limits: {from_file: {rate: 1/day, per: ip}}")
	writeFile(t, "access.log", oneLogLine+oneLogLine)
	envoy := t.TempDir()
	writeFile(t, envoy+"/a.yaml", "domain: a\ndescriptors: [{key: k}]\n")
	for _, c := range []struct{ variables, line, want string }{
		{"WEIR_LIMIT=9/s", "replay --limit 1/day access.log", "default"},
		{"WEIR_LIMIT=9/s", "replay --policy weir.yaml access.log", "from_file"},
		{"WEIR_POLICY=absent.yaml", "replay --policy weir.yaml access.log", "from_file"},
		{"WEIR_POLICY=absent.yaml", "replay --limit 1/day access.log", "default"},
		{"WEIR_POLICY=weir.yaml", "replay --limit= access.log", "from_file"},
		{"WEIR_POLICY=absent.yaml", "lint weir.yaml", "weir.yaml"},
		{"WEIR_POLICY=absent.yaml", "serve --limit 1/s", "serving"},
		{"WEIR_LIMIT=fast", "serve --policy weir.yaml", "serving"},
		{"WEIR_ENVOY_CONFIG=absent WEIR_ENVOY_OPTIONS=shadow", "serve --policy weir.yaml", "serving"},
		{"WEIR_POLICY=absent.yaml WEIR_DATA=weir.yaml WEIR_UPSTREAM=no", "serve --envoy-config " + envoy, "serving"},
	} {
		t.Run(c.variables+" "+c.line, func(t *testing.T) {
			for variable := range strings.FieldsSeq(c.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			if code, stdout, stderr := run(t, c.line); code == exitWrongCall || !strings.Contains(stdout+stderr, c.want) {
				t.Errorf("exit code %d, stdout %q, stderr %q", code, stdout, stderr)
			}
		})
	}

	t.Setenv("WEIR_LIMIT", "1/s")
	t.Setenv("WEIR_POLICY", "weir.yaml")
	wantRun(t, "replay access.log", 2, `WEIR_LIMIT and WEIR_POLICY both set the limits`)
}

func TestSpaceAroundAVariableIsDropped(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "weir.yaml", "limits: {api: {rate: 1/s}}")
	for name, value := range map[string]string{
		"WEIR_POLICY": "weir.yaml", "WEIR_STORE": redistest.Start(t).URL(), "WEIR_STORE_TIMEOUT": "1s",
		"WEIR_LISTEN": "127.0.0.1:0", "WEIR_ADMIN": "127.0.0.1:0", "WEIR_TOKEN": "s3cret",
	} {
		t.Setenv(name, " "+value+" \r\n")
	}
	wantRun(t, "check", 0, ``)
	t.Setenv("WEIR_TOKEN", "\n")
	wantRun(t, "check", 2, `WEIR_TOKEN: want printable`)
}

func TestSpaceThatMeansSomethingIsKept(t *testing.T) {
	for _, c := range []struct{ flag, value, want string }{
		{"store-prefix", "weir: ", "weir: "},
		{"store", " redis+sentinel://a/m?sentinel_password=b \n", "redis+sentinel://a/m?sentinel_password=b "},
		{"database", "postgres://a/b?password=c ", "postgres://a/b?password=c "},
		{"database", "postgres://a/b?password=c&sslmode=require ", "postgres://a/b?password=c&sslmode=require"},
	} {
		if got := trimVariable(c.flag, c.value); got != c.want {
			t.Errorf("%s %q: got %q", c.flag, c.value, got)
		}
	}
}

func TestFlagGivenTwice(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, flag := range map[string]string{
		"serve --limit 1/s --listen 127.0.0.1:0 --listen=127.0.0.1:0": "listen",
		"usage --token s3cret --token s3cret":                         "token",
		"tune -o a.yaml --output b.yaml access.log":                   "output",
		"init --abuse logins --abuse spikes":                          "abuse",
		"init --force --force=false":                                  "force",
		"audit --docs a.md --docs b.md":                               "docs",
	} {
		wantRun(t, line, 2, `^\|weir: --`+flag+` is given twice`)
	}

	walk(newRoot(), func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			err := checkRepeats(cmd.Flags(), []string{"--" + f.Name + "=a", "--" + f.Name + "=b"})
			if mayRepeat := strings.Contains(f.Usage, "repeat"); mayRepeat != (err == nil) {
				t.Errorf("%s --%s, which is %q: %v", cmd.CommandPath(), f.Name, f.Usage, err)
			}
		})
	})
}

func TestEveryCallOfTheAdminAPIReadsItsVariables(t *testing.T) {
	walk(newRoot(), func(cmd *cobra.Command) {
		isClient := cmd.Flags().Lookup("admin") != nil && cmd.Flags().Lookup("token") != nil
		if isClient && (variableOf(cmd, "admin") == "" || variableOf(cmd, "token") == "") {
			t.Errorf("%s ignores WEIR_ADMIN or WEIR_TOKEN", cmd.CommandPath())
		}
	})
}
