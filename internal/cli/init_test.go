package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit/testenv"
	"github.com/weir/weir/internal/tool/lint"
)

func wantFileWith(t *testing.T, name string, texts ...string) {
	t.Helper()
	data, err := os.ReadFile(name)
	for _, text := range texts {
		if err != nil || !strings.Contains(string(data), text) {
			t.Errorf("%s lacks %q: %v\n%s", name, text, err, data)
		}
	}
}

func TestInitGuide(t *testing.T) {
	page := testenv.Manual(t, "guides/choosing-limits.md", "Write a first policy")
	followPolicyGuide(t, page, 2)
	for _, q := range new(lint.Answers).Questions() {
		for _, word := range append(q.Values(), "--"+q.Flag) {
			if !strings.Contains(page, "`"+word+"`") {
				t.Errorf("the page lacks %s", word)
			}
		}
	}
}

func TestInitsNextStepsWork(t *testing.T) {
	t.Chdir(t.TempDir())
	code, stdout, stderr := run(t, "init --api both --plans free,pro --abuse logins,spikes --noisy-neighbours yes")
	steps := strings.Split(stderr, "\n  weir ")[1:]
	if code != exitOK || stdout != "" || len(steps) != 3 {
		t.Fatalf("exit code %d, stdout %q, stderr %q", code, stdout, stderr)
	}
	for _, step := range append(steps, "lint weir.yaml") {
		if code, _, stderr := run(t, strings.Replace(step, "127.0.0.1:3000", takenAddress(t), 1)); code != exitOK {
			t.Errorf("weir %s: exit code %d, %s", step, code, stderr)
		}
	}
}

func TestInitLosesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "weir.yaml", "mine")
	writeFile(t, "keys.csv", "my keys")
	for line, want := range map[string]string{
		"init":                                   "weir.yaml exists",
		"init --force --api soap":                "not one of rest, graphql, both",
		"init --force --rate fast":               "--rate: ",
		"init --force --from-nginx absent.conf":  "absent.conf",
		"init --force --from-nginx a --api rest": "leave out --api",
		"init --force --from-nginx weir.yaml":    "is an input",
		"init --policy absent/weir.yaml":         "--policy: ",
	} {
		if code, stdout, stderr := run(t, line); code != exitWrongCall || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: want %q, got exit code %d and %q", line, want, code, stdout+stderr)
		}
	}
	wantFileWith(t, "weir.yaml", "mine")
	code, _, stderr := run(t, "init --force --plans free")
	if code != exitOK || !strings.Contains(stderr, "Kept keys.csv") {
		t.Errorf("exit code %d, %s", code, stderr)
	}
	wantFileWith(t, "weir.yaml", "plans: [free]")
	wantFileWith(t, "keys.csv", "my keys")
}
