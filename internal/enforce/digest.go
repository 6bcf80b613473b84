package enforce

import (
	"regexp"
	"strings"

	"github.com/weir/weir/internal/policy"
)

// A count's key has a digest in place of a value that may be secret. After this mark, a subject can give
// the digest and not the value, as in body.email=#Zm9vYmFyZm9vYmFyZm9vYg.
const digestMark = "#"

var markedDigest = regexp.MustCompile(`^` + digestMark + `[\w-]{22}$`)

// Concealed is String for the audit trail and the log, with a digest of each value that came from a request's text.
func (s Subject) Concealed() string {
	s.rest = mapValues(s.rest, func(attr policy.Attr, value string) string {
		if mayBeSecret(attr) && !markedDigest.MatchString(value) {
			return digestMark + digestOf(keyUnescaper.Replace(value))
		}
		return value
	})
	return s.String()
}

// MarkDigests returns a count's key as people are shown it, so that they can give it back as a subject.
func MarkDigests(key string) string {
	return mapValues(key, func(attr policy.Attr, value string) string {
		if mayBeSecret(attr) && markedDigest.MatchString(digestMark+value) {
			return digestMark + value
		}
		return value
	})
}

// SubjectOfKey returns the subject that picks out the count with this key. Where the key names
// no tenant, user, key or address, the subject has the caller's.
func SubjectOfKey(key string, caller Subject) Subject {
	s, err := ParseSubject(mapValues(key, func(attr policy.Attr, value string) string {
		if attr.Kind > policy.AttrPlan && markedDigest.MatchString(digestMark+value) {
			return digestMark + value
		}
		return value
	}))
	if err != nil {
		return caller
	}
	if !s.IsCaller() && s.IP == "" {
		caller.rest = s.rest
		return caller
	}
	return s
}

// mapValues rewrites each value of a key or a subject.
func mapValues(text string, rewrite func(attr policy.Attr, value string) string) string {
	parts := strings.Split(text, ",")
	for i, part := range parts {
		name, value, _ := strings.Cut(part, "=")
		if attr, err := policy.ParseAttr(name); err == nil {
			parts[i] = name + "=" + rewrite(attr, value)
		}
	}
	return strings.Join(parts, ",")
}

var keyUnescaper = strings.NewReplacer("%2C", ",", "%25", "%")
