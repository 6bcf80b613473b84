package weirclient_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestDocsQuoteTheExamples(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Join(strings.Fields(string(text)), " ")
	}
	examples := read("example_test.go")
	blocks := regexp.MustCompile("```go (.*?) ```").FindAllStringSubmatch(read("../docs/client.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("found no Go in the page")
	}
	for _, block := range blocks {
		if !strings.Contains(examples, block[1]) {
			t.Errorf("no example runs %s", block[1])
		}
	}
}
