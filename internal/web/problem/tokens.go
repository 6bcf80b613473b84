package problem

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/weir/weir/internal/textfile"
)

// Scope is a kind of call that a token may make.
type Scope string

// The scopes.
const (
	ScopeCheck Scope = "check" // the decision service, and Envoy's rate limit service
	ScopeRead  Scope = "read"  // the dashboard, and whatever in the admin API changes nothing
	ScopeAdmin Scope = "admin" // all of the admin API
)

var everyScope = []Scope{ScopeCheck, ScopeRead, ScopeAdmin}

const (
	maxTokenFile = 1 << 20
	// minFileToken keeps out what can be guessed, and catches a line whose name and token have changed places.
	minFileToken = 16
	hashPrefix   = "sha256:"
)

var tokenName = regexp.MustCompile(`^[\pL\pN][\pL\pN_.@-]*$`)

// tokenHash is what tokens are compared by, so that the time taken tells nothing of one, not even its length.
type tokenHash = [sha256.Size]byte

// Token is what is known of one token, apart from its secret.
type Token struct {
	name   string
	scopes []Scope
}

// Permit returns the answer to a call that needs a scope which the token lacks, or nil.
func (t *Token) Permit(needed Scope) *Error {
	if slices.Contains(t.scopes, needed) || needed == ScopeRead && slices.Contains(t.scopes, ScopeAdmin) {
		return nil
	}
	return New(http.StatusForbidden, "insufficient_scope",
		"This call needs the scope %q, which the token %q does not have.", needed, t.name)
}

// TokenFile is a file with a name, scopes and a token on each line. It is safe for concurrent use.
type TokenFile struct {
	path   string
	logger *slog.Logger
	tokens atomic.Pointer[map[tokenHash]*Token]

	mu    sync.Mutex
	stamp textfile.Stamp
}

// OpenTokenFile reads the file for the first time.
func OpenTokenFile(path string, logger *slog.Logger) (*TokenFile, error) {
	f := &TokenFile{path: path, logger: logger}
	if err := f.read(); err != nil {
		return nil, err
	}
	return f, nil
}

// Watch reloads the file whenever it changes, until stop is closed.
func (f *TokenFile) Watch(stop <-chan struct{}) {
	textfile.Watch(stop, func() []textfile.Stamp {
		f.mu.Lock()
		defer f.mu.Unlock()
		return []textfile.Stamp{f.stamp}
	}, f.Reload)
}

// Reload reads the file now, and logs the outcome.
func (f *TokenFile) Reload() {
	if err := f.read(); err != nil {
		f.logger.Error("the token file cannot be used, so the tokens stay as they were", "error", err)
		return
	}
	f.logger.Info("tokens reloaded", "file", f.path, "tokens", len(*f.tokens.Load()))
}

func (f *TokenFile) read() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stamp = textfile.StampOf(f.path)
	text, err := textfile.Read(f.path, maxTokenFile)
	if err != nil {
		return err
	}
	tokens := map[tokenHash]*Token{}
	for i, line := range strings.Split(text, "\n") {
		if err := addToken(tokens, strings.Fields(line)); err != nil {
			return fmt.Errorf("%s:%d: %w", f.path, i+1, err)
		}
	}
	f.tokens.Store(&tokens)
	return nil
}

// addToken reads one line. Its errors quote nothing, since any word may be a secret in the wrong place.
func addToken(tokens map[tokenHash]*Token, words []string) error {
	if len(words) == 0 || strings.HasPrefix(words[0], "#") {
		return nil
	}
	if len(words) < 3 || len(words) > 3 && !strings.HasPrefix(words[3], "#") {
		return errors.New(`want a name, scopes and a token with spaces between them, as in "deploy check,read TOKEN"`)
	}
	token := &Token{name: words[0]}
	if utf8.RuneCountInString(token.name) > 64 || !tokenName.MatchString(token.name) {
		return errors.New("a name starts with a letter or digit, and has up to 64 of those and of _ . @ -")
	}
	for scope := range strings.SplitSeq(words[1], ",") {
		if !slices.Contains(everyScope, Scope(scope)) {
			return errors.New("the second word must be any of check, read and admin, with commas and no spaces between them")
		}
		token.scopes = append(token.scopes, Scope(scope))
	}
	hash, err := hashOfFileToken(words[2])
	if err != nil {
		return err
	}
	if other := tokens[hash]; other != nil {
		return fmt.Errorf("%s has the same token on an earlier line; give each line its own", other.name)
	}
	tokens[hash] = token
	return nil
}

func hashOfFileToken(word string) (tokenHash, error) {
	digits, hashed := strings.CutPrefix(word, hashPrefix)
	if !hashed {
		if len(word) < minFileToken || !fitsHeader(word) {
			return tokenHash{}, fmt.Errorf("a token has at least %d characters of printable ASCII, "+
				"such as the output of openssl rand -hex 32", minFileToken)
		}
		return sha256.Sum256([]byte(word)), nil
	}
	sum, err := hex.DecodeString(digits)
	if err != nil || len(sum) != sha256.Size {
		return tokenHash{}, fmt.Errorf("want 64 hexadecimal digits after %q", hashPrefix)
	}
	if tokenHash(sum) == sha256.Sum256(nil) {
		return tokenHash{}, errors.New("this is the hash of an empty token")
	}
	return tokenHash(sum), nil
}

func fitsHeader(token string) bool {
	return !strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })
}
