package cli

import (
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit/redistest"
)

func TestAnACLForAnotherPrefixIsExplained(t *testing.T) {
	server := redistest.Start(t)
	line := "serve --limit 1/s --store-prefix four: --store redis://weir:pw@" + server.Addr()
	for rules, named := range map[string]bool{"~weir:* +@all": true, "~four:* +@all -@scripting": false} {
		if err := server.Do(strings.Fields("ACL SETUSER weir reset on >pw " + rules)...).Error(); err != nil {
			t.Fatal(err)
		}
		code, _, stderr := run(t, line)
		if code != exitWrongCall || strings.Contains(stderr, `the prefix "four:", as ~four:* and &four:* do`) != named {
			t.Errorf("%s: exit code %d, stderr %q", rules, code, stderr)
		}
	}
}
