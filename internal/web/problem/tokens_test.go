package problem

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func writeTokens(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func openTokens(t *testing.T, text string) (*TokenFile, error) {
	return OpenTokenFile(writeTokens(t, filepath.Join(t.TempDir(), "tokens"), text), slog.New(slog.DiscardHandler))
}

// act returns the status, and the error or else who acted.
func act(g Guard, method, token, by string) string {
	r := httptest.NewRequest(method, "http://localhost/", nil)
	r.Header.Set("Authorization", "Bearer "+token)
	w := httptest.NewRecorder()
	g.Direct(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, Actor(r.Context(), by))
	})).ServeHTTP(w, r)
	return fmt.Sprint(w.Code, " ", w.Body)
}

func TestScopesAndActors(t *testing.T) {
	file, err := openTokens(t, fmt.Sprintf("\uFEFF# tokens\r\nedge check edge-0123456789ab # a note\r\n\r\n"+
		"desk\tread\tsha256:%X\r\nops admin ops-0123456789abc", sha256.Sum256([]byte("desk"))))
	if err != nil {
		t.Fatal(err)
	}
	plain, _ := NewGuard("all")
	admin := plain.WithFile(file)
	check := admin.For(ScopeCheck)
	for _, c := range []struct {
		guard                   Guard
		method, token, by, want string
	}{
		{check, "POST", "edge-0123456789ab", "", `^200`},
		{check, "GET", "desk", "", `^403 .*scope \\"check\\", which the token \\"desk\\".*insufficient_scope`},
		{check, "POST", "ops-0123456789abc", "", `^403`},
		{check, "POST", "all", "", `^200`},
		{admin, "GET", "edge-0123456789ab", "", `^403 .*scope \\"read`},
		{admin, "GET", "desk", "", `^200`},
		{admin, "DELETE", "desk", "", `^403 .*scope \\"admin`},
		{admin, "PATCH", "desk", "", `^403`},
		{admin, "GET", fmt.Sprintf("sha256:%X", sha256.Sum256([]byte("desk"))), "", `^401`},
		{admin, "GET", "", "", `^401`},
		{admin, "GET", "ops-0123456789abc", "", `^200`},
		{admin, "PUT", "ops-0123456789abc", "", `^200 \[ops\]$`},
		{admin, "POST", "ops-0123456789abc", "[desk] ann", `^200 \[ops\] \[desk\] ann$`},
		{admin, "POST", "all", "ops", `^200 \[--token\] ops$`},
		{plain, "POST", "all", "ann", `^200 ann$`},
		{plain, "POST", "all", "[ops] ann", `^200 \[-\] \[ops\] ann$`},
		{Guard{}, "POST", "", " [ops]", `^200 \[-\]`},
	} {
		if got := act(c.guard, c.method, c.token, c.by); !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("%s with %q: got %s, want %s", c.method, c.token, got, c.want)
		}
	}
}

func TestTokensRotate(t *testing.T) {
	const old, fresh = "old-0123456789abc", "new-0123456789abc"
	file, _ := openTokens(t, "ops admin "+old)
	guard := Guard{}.WithFile(file)
	for _, step := range [][2]string{
		{"ops admin " + old + "\nops admin " + fresh, "200 200"},
		{"ops admin " + fresh, "401 200"},
		{"ops admin " + old + "\nbroken", "401 200"},
		{"", "401 401"},
	} {
		writeTokens(t, file.path, step[0])
		file.Reload()
		if got := act(guard, "GET", old, "")[:4] + act(guard, "GET", fresh, "")[:3]; got != step[1] {
			t.Errorf("after %q: got %s, want %s", step[0], got, step[1])
		}
	}
}

func TestAWrongTokenFileNamesTheLineAndNoSecret(t *testing.T) {
	const secret = "s3cret-0123456789"
	for line, want := range map[string]string{
		secret:                                                 "want a name",
		"ops read, admin " + secret:                            "want a name",
		"ops " + secret + " admin":                             "any of check, read and admin",
		secret + " admin ops":                                  "at least 16",
		"[ops] admin " + secret:                                "a name starts",
		"ops admin sha256:" + secret:                           "64 hexadecimal",
		"ops admin first-0123456789":                           "first has the same token",
		strings.Repeat("é", 65) + " admin " + secret:           "up to 64",
		fmt.Sprintf("ops admin sha256:%x", sha256.Sum256(nil)): "empty token",
	} {
		_, err := openTokens(t, "first read first-0123456789\n"+line)
		got := fmt.Sprint(err)
		if !strings.Contains(got, "tokens:2: ") || !strings.Contains(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("%q: got %s, want %s", line, got, want)
		}
	}
}
