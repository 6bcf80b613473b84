package caller

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/caller/keyfile"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/textfile"
	"github.com/weir/weir/internal/web/request"
)

const (
	maxLookupReply = 64 << 10
	// longSecret is the length from which a secret is not part of a value by chance.
	longSecret = 16
)

// lookupService is the user's service that says who holds a credential.
type lookupService struct {
	*remote
	config  policy.Lookup
	headers atomic.Pointer[http.Header] // the policy's, with their secrets
}

func openLookupService(config policy.Lookup) (*lookupService, error) {
	server, err := newRemote(config.URL, config.Timeout, maxLookupReply)
	if err != nil {
		return nil, fmt.Errorf("the lookup's url: %w", err)
	}
	s := &lookupService{remote: server, config: config}
	return s, s.readHeaders()
}

func (s *lookupService) readHeaders() error {
	headers := http.Header{}
	for _, header := range s.config.Headers {
		value, err := valueOf(header)
		if err != nil {
			return fmt.Errorf("the lookup's header %s: %w", header.Name, err)
		}
		headers.Set(header.Name, value)
	}
	s.headers.Store(&headers)
	return nil
}

// valueOf never quotes the value in its errors.
func valueOf(header policy.LookupHeader) (value string, err error) {
	place := header.File
	switch {
	case header.Env != "":
		place = "the environment variable " + header.Env
		value = os.Getenv(header.Env)
	case header.File != "":
		value, err = textfile.Read(header.File, keyfile.MaxKey)
	default:
		return header.Text, nil
	}
	value = strings.TrimSpace(value) // a secret that was kept in a file often ends in a newline
	switch {
	case err != nil:
		return "", err
	case value == "" && header.Env != "":
		return "", unsetError{header.Env}
	case value == "":
		return "", fmt.Errorf("%s has no value", place)
	case !httpguts.ValidHeaderFieldValue(value):
		return "", fmt.Errorf("%s must hold one line of text", place)
	}
	return value, nil
}

// ask returns no caller and no error for a credential that the service rejects.
func (s *lookupService) ask(q *question) (*request.Caller, error) {
	header := s.headers.Load().Clone()
	header.Set(s.config.Header, q.secret)
	if q.bearer {
		header.Set(s.config.Header, "Bearer "+q.secret)
	}
	status, body, err := s.get(header)
	switch {
	case err != nil:
		return nil, err
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound:
		return nil, nil
	case status != http.StatusOK:
		return nil, unexpectedStatus(status)
	}
	return s.parseReply(body, q.secret)
}

func (s *lookupService) parseReply(body []byte, secret string) (*request.Caller, error) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if !json.Valid(body) || decoder.Decode(&fields) != nil || fields == nil {
		return nil, errors.New("the reply is not a JSON object")
	}
	caller := &request.Caller{Source: "lookup"}
	bare := bareKey(secret)
	id := KeyID(bare)
	user, password, _ := basic(afterScheme(secret))
	token := withoutScheme(secret)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value := scalar(fields[name])
		switch { // services often repeat the credential
		case value == "":
		case value == secret || value == token || value == bare || holdsLong(value, token) || holdsLong(value, bare):
			value = id
		case keyfile.AttrName(name) == "key" && (value == user || value == password):
			value = KeyID(value)
		}
		if !s.holdsOwnSecret(value) {
			caller.Set(keyfile.AttrName(name), value)
		}
	}
	if caller.Nameless() {
		caller.Key = id
	}
	return caller, nil
}

// holdsOwnSecret finds a field in which the service repeats a secret header.
func (s *lookupService) holdsOwnSecret(value string) bool {
	return slices.ContainsFunc(s.config.Headers, func(header policy.LookupHeader) bool {
		return (header.Text == "" || header.Secret) && holdsLong(value, withoutScheme(s.headers.Load().Get(header.Name)))
	})
}

func holdsLong(value, secret string) bool {
	return len(secret) >= longSecret && strings.Contains(value, secret)
}

// withoutScheme takes off a first word such as Token.
func withoutScheme(secret string) string { return secret[strings.LastIndexByte(secret, ' ')+1:] }
