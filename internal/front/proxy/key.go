package proxy

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/textfile"
	"github.com/weir/weir/internal/web/request"
)

// maxKey is far above any provider's key or access token.
const maxKey = 16 << 10

// Key is an LLM provider's API key, which the proxy sends in place of each caller's own. No error or log line holds
// it. It is safe for concurrent use.
type Key struct {
	secret atomic.Pointer[string]
	path   string // "" unless it is from a file
	logger *slog.Logger

	mu    sync.Mutex
	stamp textfile.Stamp
}

// NewKey returns a key that never changes.
func NewKey(secret string) (*Key, error) {
	k := new(Key)
	return k, k.set(secret)
}

// OpenKey reads a file that holds only the key.
func OpenKey(path string, logger *slog.Logger) (*Key, error) {
	k := &Key{path: path, logger: logger}
	return k, k.read()
}

// Watch reads the key's file again whenever it changes, until stop is closed.
func (k *Key) Watch(stop <-chan struct{}) {
	stamps := func() []textfile.Stamp {
		k.mu.Lock()
		defer k.mu.Unlock()
		return []textfile.Stamp{k.stamp}
	}
	textfile.Watch(stop, stamps, func() {
		if err := k.read(); err != nil {
			k.logger.Error("the upstream's key file cannot be used, so the key stays as it was", "error", err)
			return
		}
		k.logger.Info("upstream key reloaded", "file", k.path)
	})
}

func (k *Key) read() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stamp = textfile.StampOf(k.path)
	text, err := textfile.Read(k.path, maxKey)
	if err != nil {
		return err
	}
	if err := k.set(text); err != nil {
		return fmt.Errorf("%s: %w", k.path, err)
	}
	return nil
}

func (k *Key) set(secret string) error {
	secret = strings.TrimSpace(secret)
	if secret == "" || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("want the provider's key alone, as one word with no Bearer before it")
	}
	k.secret.Store(&secret)
	return nil
}

// lend takes the caller's credentials out of a request, and puts the key where the provider reads it, if
// [Proxy.Screen] has allowed that.
func (k *Key) lend(out *http.Request, j *enforce.Judgement) {
	h := out.Header
	azure := h["Api-Key"] != nil
	// All but the cookies choose whose account pays.
	for _, name := range slices.Concat(request.ProviderKeyHeaders, j.Policy.Identify.CredentialHeaders(),
		[]string{"Cookie", "Openai-Organization", "Openai-Project", "X-Goog-User-Project", "Anthropic-Workspace-Id"}) {
		delete(h, name)
	}
	out.URL.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(out.URL.RawQuery, "&"), isKeyParameter), "&")
	if j.Lent == nil {
		return
	}
	signer := k.signerFor(j)
	out.URL.Path = signer.unsignPath(out.URL.Path)
	out.URL.RawPath = signer.unsignPath(out.URL.RawPath)
	if j.Lent.Signs != 0 {
		h.Set("Accept-Encoding", "identity") // no id can be signed in a compressed answer
	}
	secret := *k.secret.Load()
	api := llm.Detect(j.Request.Path, j.Request.Header)
	switch {
	case azure:
		h.Set("Api-Key", secret)
	case api == llm.Anthropic:
		h.Set("X-Api-Key", secret)
	case api == llm.Gemini, strings.HasPrefix(j.Request.Path, "/v1beta/models"):
		h.Set("X-Goog-Api-Key", secret)
	default:
		h.Set("Authorization", "Bearer "+secret)
	}
}

func isKeyParameter(parameter string) bool {
	name, _, _ := strings.Cut(parameter, "=")
	name, _ = url.QueryUnescape(name) // a malformed name is not the key's
	return name == request.ProviderKeyParameter
}
