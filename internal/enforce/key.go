package enforce

import (
	"crypto/sha256"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
)

// maxKeyValue is the longest value that a key has in clear. It has room for any host name or email address.
const maxKeyValue = 256

// secretWords, in the name of a path's wildcard, say that it holds a credential.
var secretWords = []string{"token", "secret", "key", "pass", "sig", "session", "auth", "credential", "nonce", "otp"}

// mayBeSecret reports whether an attribute's value is hashed in a key. Most of a path is the id of
// something, which operators need to read. Stored keys are derived from this, so it is fixed.
func mayBeSecret(attr policy.Attr) bool {
	if attr.Kind != policy.AttrPath {
		return attr.Kind == policy.AttrHeader || attr.Kind == policy.AttrQuery || attr.Kind == policy.AttrBody
	}
	name := strings.ToLower(attr.Name)
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) })
}

// longPathValue is long enough to be a credential, whatever its name.
var longPathValue = regexp.MustCompile(`(path\.[^=,]+=[^,]{8})[^,]{8,}`)

// cutForLog returns a key with only the start of each long value from a path.
func cutForLog(key string) string { return longPathValue.ReplaceAllString(key, "$1…") }

// keyOf returns a key such as "tenant=acme,user=7", and the length of its first part.
func (ev *evaluation) keyOf(asker string, per []policy.Attr) (key string, tagLen int, err *problem.Error) {
	if len(per) == 0 {
		return "global", 0, nil
	}
	key, tagLen = ev.readyKey(per)
	if key != "" {
		return key, tagLen, nil
	}
	return ev.writeKey(asker, per)
}

func (ev *evaluation) writeKey(asker string, per []policy.Attr) (key string, tagLen int, err *problem.Error) {
	if ev.keys.Cap() == 0 {
		ev.keys.Grow(96)
	}
	start := ev.keys.Len()
	for i, attr := range per {
		if i > 0 {
			ev.keys.WriteByte(',')
		}
		if err := ev.writeKeyPart(asker, attr); err != nil {
			return "", 0, err
		}
		if i == 0 {
			tagLen = ev.keys.Len() - start
		}
	}
	return ev.keys.String()[start:], tagLen, nil
}

func (ev *evaluation) writeKeyPart(asker string, attr policy.Attr) (err *problem.Error) {
	name := attr.String()
	value := ""
	switch attr.Kind {
	case policy.AttrCaller:
	case policy.AttrIP:
		value = ev.Client.Key
	default:
		if value, err = ev.value(asker, attr); err != nil {
			return err
		}
	}
	switch {
	case value == "":
		name, value = ev.Subject()
	case ev.Request == nil && attr.Kind > policy.AttrPlan && markedDigest.MatchString(value):
		value = strings.TrimPrefix(value, digestMark)
	case mayBeSecret(attr):
		value = digestOf(value) // it may be a credential, and keys are stored and shown
	}
	if len(value) > maxKeyValue {
		value = digestOf(value)
	}
	ev.keys.WriteString(name)
	ev.keys.WriteByte('=')
	ev.keys.WriteString(keyEscaper.Replace(value))
	return nil
}

func digestOf(value string) string {
	sum := sha256.Sum256([]byte(value))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

var keyEscaper = strings.NewReplacer(",", "%2C", "%", "%25")
