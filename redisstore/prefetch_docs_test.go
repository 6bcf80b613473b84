package redisstore_test

import (
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/internal/policy"
)

func TestPrefetchExampleIsAPolicy(t *testing.T) {
	page, err := os.ReadFile("../docs/prefetch.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```yaml")
	example, _, _ = strings.Cut(example, "```")
	if _, err := policy.Parse("weir.yaml", []byte(example)); err != nil {
		t.Error(err)
	}
}
