package enforce

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/route"
)

const (
	maxLoggedPath = 1024
	// hiddenMark starts a digest in a path, where digestMark would end the path.
	hiddenMark = "~"
)

var (
	// longRun is long enough to be a credential, whatever its name.
	longRun = regexp.MustCompile(`[\w%+=~-]{16,}`)
	// words is a name such as payment_methods or generateContent, which a random text is most unlikely to be.
	words = regexp.MustCompile(`^[A-Z]?[a-z]{1,15}([-_][a-z]{1,15}|[A-Z][a-z]{2,15})*$`)
)

// PathForLog returns the request's path with a digest in place of whatever may be a credential: the value of a wildcard
// with a name such as token, and any long text that is not words. Equal values have equal digests, and what a matching
// route spells out stays, so that a replay of the log finds the same routes and counts.
func (j *Judgement) PathForLog() string {
	path := j.Request.Path
	if len(path) > maxLoggedPath { // whole segments, since a part of a secret would not be recognised
		path = path[:strings.LastIndexByte(path[:maxLoggedPath], '/')+1]
	}
	// A preflight, or a request to another of the server's names, is outside the route and carries the same secret.
	matches := j.Policy.Table.MatchPath(j.Request.Path)
	secrets := secretsIn(matches)
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if !slices.ContainsFunc(matches, func(m route.Match) bool { return m.HasLiteral(segment) }) {
			segments[i] = hideSecrets(segment, secrets)
		}
	}
	return strings.Join(segments, "/")
}

// secretsIn returns the values of the wildcards whose names say that they are secret, segment by segment.
func secretsIn(matches []route.Match) (secrets []string) {
	for _, m := range matches {
		for _, name := range m.Wildcards() {
			if mayBeSecret(policy.Attr{Kind: policy.AttrPath, Name: name}) {
				secrets = slices.AppendSeq(secrets, strings.FieldsFuncSeq(m.Value(name), func(r rune) bool { return r == '/' }))
			}
		}
	}
	return secrets
}

// hideSecrets keeps what is around a secret in its segment, such as the bot of /bot{token}.
func hideSecrets(segment string, secrets []string) string {
	plain, _ := url.PathUnescape(segment) // the path was parsed when the request was built
	plain = strings.ToLower(plain)        // as a wildcard's value is
	start := len(plain)
	end := 0
	for _, secret := range secrets {
		if first := strings.Index(plain, secret); first >= 0 {
			start = min(start, first)
			end = max(end, strings.LastIndex(plain, secret)+len(secret))
		}
	}
	if end == 0 {
		return hideLongRuns(segment)
	}
	before := hideLongRuns(url.PathEscape(plain[:start]))
	after := hideLongRuns(url.PathEscape(plain[end:]))
	return before + hiddenMark + digestOf(plain[start:end]) + after
}

func hideLongRuns(text string) string {
	return longRun.ReplaceAllStringFunc(text, func(run string) string {
		if words.MatchString(run) {
			return run
		}
		return hiddenMark + digestOf(strings.ToLower(run))
	})
}
