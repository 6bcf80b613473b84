package policy

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func reference(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("../../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// An example is valid, unless a text block with its errors follows it.
func TestReferenceExamples(t *testing.T) {
	examples := regexp.MustCompile("```yaml\n([^`]*)```(?:\n\n```text\n([^`]*)\n```)?").
		FindAllStringSubmatch(reference(t), -1)
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range examples {
		got := ""
		if _, err := Parse("weir.yaml", []byte(example[1])); err != nil {
			got = err.Error()
		}
		if got != example[2] {
			t.Errorf("%s\n got %q\nwant %q", example[1], got, example[2])
		}
	}
}

func TestReferenceRates(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| `(\\d.*)` \\| `(.*)` \\|$").FindAllStringSubmatch(reference(t), -1)
	if len(rows) == 0 {
		t.Fatal("no rates")
	}
	for _, row := range rows {
		want, _ := ParseRate(row[2])
		for text := range strings.SplitSeq(row[1], "`, `") {
			if got, err := ParseRate(text); err != nil || got != want {
				t.Errorf("%s is %v, %v; want %s", text, got, err, row[2])
			}
		}
	}
}

func TestReferenceHasEveryKey(t *testing.T) {
	page := reference(t)
	for _, name := range slices.Concat(policyKeys.names(), limitKeys.names(), responseKeys.names(), algorithms.names()) {
		if !strings.Contains(page, fmt.Sprintf("\n| `%s` |", name)) {
			t.Errorf("no row describes %s", name)
		}
	}
}
