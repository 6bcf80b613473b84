package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir/internal/web/wire"
)

func setVariables(t *testing.T, pairs ...string) {
	t.Helper()
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

func faultsOf(t *testing.T, text string) string {
	t.Helper()
	_, err := Parse("p.yaml", []byte(text))
	if err == nil {
		t.Fatalf("no fault in\n%s", text)
	}
	return err.Error()
}

func TestVariablesGiveEveryKindOfValue(t *testing.T) {
	setVariables(t, "RATE=7/min", "N=50", "ON=true", "EMPTY=", "TEXT=a: [b, ${N}] #c\nd: e")
	p := mustParse(t, `
name: ${TEXT}
routes: {root: "/{$}"}
limits:
  api:
    rate: ${RATE}
    burst: ${EMPTY:-3}
    secondary: ${ON}
    description: $5 $$ $${N} $$${N} ${EMPTY:-}${N:-1}
  slow: {rate: "${N}/s", max_wait: "${EMPTY:-2s}"}
  budget: {quota: "$${N}/month", cost: $1}
response: {body: {a: "${limit} ${LIMIT} ${N}"}}`)
	api := p.Limits[0]
	same(t, p.Name, os.Getenv("TEXT"))
	same(t, api.Description, "$5 $$ ${N} $50 50")
	same(t, []int64{api.Own.Rule.Amount, api.Own.Rule.Size, p.Limits[2].Own.Rule.Amount}, []int64{7, 3, 50e9})
	same(t, api.Secondary, true)
	same(t, p.Limits[1].Own.Rule.MaxWait, (2 * time.Second).Microseconds())
	same(t, string(p.Response.Body.Render(&wire.Refusal{Resource: "api"}, "")), `{"a":"$api $api 50"}`+"\n")
}

func TestFileThatIsValidAsWrittenKeepsItsText(t *testing.T) {
	setVariables(t, "A=set")
	const text = `
name: ${A} $${A} ${UNSET} ${
identify: {sources: {jwt: {jwks: "https://a.example/${A}", issuer: "${A}", audience: a}}}
limits: {api: {rate: 1/s, when: {header.x: "${A}"}}}
response: {body: {a: "${limit} ${A:-b}"}}`
	for _, version := range []string{"", "version: 1"} {
		p := mustParse(t, version+text)
		same(t, p.Name, "${A} $${A} ${UNSET} ${")
		same(t, p.Identify.Sources[0].JWT.Issuers, []string{"${A}"})
		same(t, p.Limits[0].When[0].Values, []string{"${A}"})
		same(t, string(p.Response.Body.Render(&wire.Refusal{Resource: "api"}, "")), `{"a":"$api ${A:-b}"}`+"\n")
		same(t, len(p.Variables.Unexpanded), 4)
	}
	same(t, mustParse(t, "version: 2\nname: ${A}\nlimits: {api: {rate: 1/s}}").Name, "set")
}

func TestPathIsAVariableUnlessAFileHasThatName(t *testing.T) {
	t.Chdir(t.TempDir())
	setVariables(t, "KEYS=keys.csv")
	text := identify(`api_key: {file: "${KEYS}"}`)
	same(t, filepath.Base(mustParse(t, text).Identify.Sources[0].APIKey.File), "keys.csv")
	if err := os.WriteFile("${KEYS}", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	p, err := Parse("p.yaml", []byte(text))
	if err != nil || p.Identify.Sources[0].APIKey.File != "${KEYS}" {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestFaultsOfVariables(t *testing.T) {
	setVariables(t, "EMPTY=", "BAD=\xff", "BIG="+strings.Repeat("x", 100_000), "MAP={rate: 1/s}")
	for text, want := range map[string]string{
		"limits:\n  a:\n    rate: ${EMPTY}":                           "p.yaml:3:11: the variable EMPTY is empty",
		"limits: {a: {rate: ${RATE}}}":                                `put a value that has a variable in quotes`,
		"limits: {a: {rate: 1/s, per: [${P}]}}":                       `put a value that has a variable in quotes`,
		`limits: {a: {rate: "${A:?no}"}}`:                             "p.yaml:1:20: a variable is written ${NAME} or",
		`limits: {a: {rate: "${A:-${B}}"}}`:                           "p.yaml:1:20: a variable is written ${NAME} or",
		`limits: {a: {rate: "${A"}}`:                                  "p.yaml:1:20: a variable is written ${NAME} or",
		`limits: {a: {rate: "${BAD}"}}`:                               "p.yaml:1:20: the variable BAD is not UTF-8",
		`limits: {a: {quota: "${EMPTY}", cost: $1}}`:                  "the variable EMPTY is empty",
		`limits: {a: "${MAP}"}`:                                       "not a single value",
		`limits: {a: {rate: "` + strings.Repeat("${BIG}", 20) + `"}}`: "more than the limit of 1 MiB",
	} {
		if got := faultsOf(t, text); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

// withEachValue calls try with the policy's text, once for each of its values, with that one replaced.
func withEachValue(t *testing.T, text, replacement string, try func(text string)) {
	t.Helper()
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	var visit func(n *yaml.Node)
	visit = func(n *yaml.Node) {
		for i, child := range n.Content {
			if n.Kind != yaml.MappingNode || i%2 == 1 && n.Content[i-1].Value != "version" {
				visit(child)
			}
		}
		if n.Kind != yaml.ScalarNode || n.Value == "null" {
			return
		}
		before := *n
		*n = yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: replacement, Anchor: n.Anchor}
		changed, err := yaml.Marshal(&document)
		if err != nil {
			t.Fatal(err)
		}
		try(string(changed))
		*n = before
	}
	spellOutNulls(&document)
	visit(&document)
}

// spellOutNulls keeps the library from writing a value that was left out as empty text.
func spellOutNulls(n *yaml.Node) {
	if n.ShortTag() == "!!null" {
		n.Value = "null"
	}
	for _, child := range n.Content {
		spellOutNulls(child)
	}
}

func TestNoFaultShowsAVariablesValue(t *testing.T) {
	for _, secret := range []string{"5/Hunter2x", "GET /{Hunter2x\"" + strings.Repeat("y", 200)} {
		t.Setenv("SECRET", secret)
		for _, text := range validExamples(t) {
			withEachValue(t, text, "${SECRET}", func(text string) {
				_, err := Parse("p.yaml", []byte(text))
				if strings.Contains(strings.ToLower(fmt.Sprint(err)), "hunter") {
					t.Error(err)
				}
			})
		}
	}
	want := `p.yaml:1:31: mode: unknown value "${SECRET}"; did you mean "shadow"? ` +
		"(the variable was read, and its value is not shown)"
	t.Setenv("SECRET", "shadw")
	same(t, faultsOf(t, `limits: {a: {rate: 1/s, mode: "${SECRET}"}}`), want)
}

func TestSchemaTakesAVariableForEveryValue(t *testing.T) {
	schema := compile(t, "")
	for _, text := range validExamples(t) {
		withEachValue(t, text, "${NAME:-1}", func(text string) {
			if err := validate(t, schema, text); err != nil {
				t.Errorf("%s\n%v", text, err)
			}
		})
	}
}

func TestSecretsFromVariablesAreNotShown(t *testing.T) {
	setVariables(t, "HOOK=https://hooks.example/T0/Hunter2x", "HOST=hooks.example", "TOKEN=Hunter2x")
	p := mustParse(t, `
routes: {feed: "/feed/{token}"}
limits: {a: {rate: 1/s, routes: feed, when: {path.token: "${TOKEN}"}}}
webhooks: [{url: "${HOOK}", secret_file: s}, {url: "https://${HOST}/weir", secret_file: s}]`)
	same(t, p.Limits[0].When[0].Describe(), "path.token is ${TOKEN}")
	same(t, p.Webhooks[1].Redacted(), "https://hooks.example/weir")
	if shown := p.Webhooks[0].Redacted(); !strings.HasPrefix(shown, "https://hooks.example/...") {
		t.Error(shown)
	}
}

func TestDigestFollowsTheVariables(t *testing.T) {
	digest := func(pairs ...string) string {
		setVariables(t, pairs...)
		return mustParse(t, `limits: {a: {rate: "${A}${B}/s"}}`).Digest
	}
	first := digest("A=1", "B=23")
	same(t, digest("OTHER=1"), first)
	if digest("B=24") == first {
		t.Error("another value has the same digest")
	}
}

func FuzzReferences(f *testing.F) {
	for _, seed := range []string{"${A}", "$${A}", "$$${A:-b}c", "${", "${A:-${B}}", "$5 {$} ${limit}", "$${a${B}"} {
		f.Add(seed, uint8(0))
	}
	escape := func(text string) string {
		for i := len(text) - 1; i >= 0; i-- {
			if text[i] == '$' && strings.HasPrefix(strings.TrimLeft(text[i:], "$"), "{") {
				text = text[:i] + "$" + text[i:]
			}
		}
		return text
	}
	f.Fuzz(func(t *testing.T, text string, kind uint8) {
		segments, err := cutReferences(text, valueKind(kind%3))
		if !strings.Contains(text, "${") && (err != nil || len(segments) != 1 || segments[0].text != text) {
			t.Fatalf("%q has no reference, and became %+v, %v", text, segments, err)
		}
		for i, s := range segments {
			if isLast := i == len(segments)-1; isLast == variableName.MatchString(s.name) {
				t.Fatalf("%q has the segment %+v", text, s)
			}
		}
		segments, err = cutReferences(escape(text), plainValue)
		if err != nil || len(segments) != 1 || segments[0].text != text {
			t.Fatalf("%q with escapes became %+v, %v", text, segments, err)
		}
	})
}

func TestVariableGivesAnyNumberOfNetworks(t *testing.T) {
	setVariables(t, "TWO=10.0.0.0/8, 2001:db8::/32", "WRONG=10.0.0.0/8 hunter2")
	p := mustParse(t, `
identify: {trusted_proxies: [192.0.2.1, "${TWO}"]}
exempt_networks: ${ABSENT:-}
limits: {api: {rate: 1/s, when: {ip: "${TWO}"}}}`)
	same(t, fmt.Sprint(p.Identify.Client.TrustedProxies), "[192.0.2.1/32 10.0.0.0/8 2001:db8::/32]")
	same(t, len(p.Exempt), 0)
	same(t, p.Limits[0].When[0].Values, []string{"10.0.0.0/8", "2001:db8::/32"})
	for networks, want := range map[string]string{"${WRONG}": `"${WRONG}" is not an IP`, "${ABSENT:-}": "ip is empty"} {
		if got := faultsOf(t, `limits: {api: {rate: 1/s, when: {ip: "`+networks+`"}}}`); !strings.Contains(got, want) {
			t.Errorf("%s: %s", networks, got)
		}
	}
}

func TestFaultsBesideAVariableKeepTheirWords(t *testing.T) {
	setVariables(t, "RATE=100/min")
	for text, want := range map[string]string{
		`limits: {a: {rate: "${RATE}", Brust: 1}}`:          `unknown key "brust"; did you mean "burst"?`,
		"limits:\n  a: {rate: \"${RATE}\"}\n  b: {per: ip}": "such as rate: 100/min",
		"limits: {a: {rate: $RATE}}":                        "rate: a variable is written ${NAME}, with its braces",
		"limits: {a: {quota: $(N)/month}}":                  "quota: a variable is written ${NAME}, with its braces",
		"limits: {a: {rate: 1/s, burst: $N}}":               "burst: a variable is written ${NAME}, with its braces",
	} {
		if got := faultsOf(t, text); !strings.HasSuffix(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}
