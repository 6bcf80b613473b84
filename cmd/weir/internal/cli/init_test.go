package cli

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/weir/weir/cmd/weir/internal/starter"
	"github.com/weir/weir/internal/testenv"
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
	page := followPolicyGuide(t, "init.md", 4)
	for _, q := range new(starter.Answers).Questions() {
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
	if code != exitOK || stdout != "" || len(steps) != 2 {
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

// keystrokes are typed once the screen shows a text.
type keystrokes struct{ shown, typed string }

func runInTerminal(t *testing.T, line string, script []keystrokes) (code int) {
	t.Helper()
	keyboard, terminal, err := pty.Open()
	if err != nil {
		t.Skipf("no terminal: %v", err)
	}
	stdin := os.Stdin
	os.Stdin = terminal
	// The terminal stays open, as standard input does: the form does not wait for its reader to end.
	t.Cleanup(func() { os.Stdin, _ = stdin, keyboard.Close() })
	t.Setenv("TERM", "xterm")
	if err := pty.Setsize(keyboard, &pty.Winsize{Rows: 24, Cols: 80}); err != nil {
		t.Fatal(err)
	}
	var screen testenv.Buffer
	go func() { _, _ = io.Copy(&screen, keyboard) }()
	exited := make(chan int, 1)
	go func() { exited <- Run(t.Context(), strings.Fields(line), terminal, terminal) }()
	for _, keys := range script {
		testenv.Eventually(t, keys.shown, func() bool { return strings.Contains(screen.String(), keys.shown) })
		if _, err := keyboard.WriteString(keys.typed); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Eventually(t, "the end of init", func() bool { return len(exited) > 0 })
	return <-exited
}

func TestInitAsksWhatNoFlagAnswers(t *testing.T) {
	t.Chdir(t.TempDir())
	const down, space, enter, erase = "j", " ", "\r", "\x15"
	code := runInTerminal(t, "init --api rest --noisy-neighbours no --gateway none --effort short", []keystrokes{
		{"1/4", down + down + enter},
		{"lowest plan", erase + "60/min" + enter},
		{"highest?", "pro, free" + enter},
		{"order;", erase + "free, pro" + enter},
		{"passwords", down + space + enter},
		{"alone", down + down + enter},
	})
	if code != exitOK {
		t.Errorf("exit code %d", code)
	}
	wantFileWith(t, "weir.yaml", "mode: shadow", "rate: 60/min", "plans: [free, pro]", "login_ip", "scope: region")
}

func TestInitWritesNothingAfterCtrlC(t *testing.T) {
	t.Chdir(t.TempDir())
	code := runInTerminal(t, "init", []keystrokes{{"1/8", "\x03"}})
	if files, _ := os.ReadDir("."); code != exitWrongCall || len(files) > 0 {
		t.Errorf("exit code %d, and the files %v", code, files)
	}
}
