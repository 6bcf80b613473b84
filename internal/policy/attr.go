package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Attr names something that is known of a request.
type Attr struct {
	Kind AttrKind
	Name string // only for AttrCustom and the kinds after it
}

// AttrKind says where an attribute's value comes from.
type AttrKind uint8

// The kinds.
const (
	AttrCaller AttrKind = iota // the first present of tenant, user, key and ip
	AttrTenant
	AttrUser
	AttrKey
	AttrIP
	AttrPlan
	AttrRoute
	AttrMethod
	AttrHost
	AttrEndpoint // the method, and the path less its ids
	AttrModel    // that a call to an LLM names, in lower case
	AttrCustom   // attr.NAME, with the name in lower case
	AttrHeader   // with the name in canonical form
	AttrQuery
	AttrPath
	AttrBody
)

var attrKinds = []string{
	"caller", "tenant", "user", "key", "ip", "plan", "route", "method", "host", "endpoint", "model",
	"attr", "header", "query", "path", "body",
}

// String returns the name that a policy file uses. Stored keys are derived from it.
func (a Attr) String() string {
	if a.Kind < AttrCustom {
		return attrKinds[a.Kind]
	}
	return attrKinds[a.Kind] + "." + a.Name
}

// NeedsBody reports whether the value is read from the request's body.
func (a Attr) NeedsBody() bool { return a.Kind == AttrBody || a.Kind == AttrModel }

var (
	// fieldName leaves out the signs that divide the parts of a key.
	fieldName = regexp.MustCompile(`^[^\pC\pZ,=.]+(?:\.[^\pC\pZ,=.]+)*$`)
	// identityKinds are what an identity source can fill.
	identityKinds = []AttrKind{AttrKey, AttrUser, AttrTenant, AttrPlan, AttrCustom}
)

// ParseAttr reads a name such as tenant, attr.mode or header.X-Region.
func ParseAttr(text string) (Attr, error) {
	kind, name, dotted := strings.Cut(text, ".")
	i := slices.Index(attrKinds, strings.ToLower(kind))
	if i < 0 {
		if meant, near := nearest(strings.ToLower(kind), attrKinds); near {
			return Attr{}, fmt.Errorf("unknown attribute %s; did you mean %s?", quote(text), quote(meant+text[len(kind):]))
		}
		return Attr{}, fmt.Errorf("unknown attribute %s; the attributes are %s, %s.NAME", quote(text),
			strings.Join(attrKinds[:AttrCustom], ", "), strings.Join(attrKinds[AttrCustom:], ".NAME, "))
	}
	a := Attr{AttrKind(i), name}
	kind = attrKinds[i]
	switch {
	case a.Kind < AttrCustom && dotted:
		return Attr{}, fmt.Errorf("%s is not an attribute: %s takes no name after it", quote(text), kind)
	case a.Kind < AttrCustom:
	case name == "":
		return Attr{}, fmt.Errorf("%s needs a name, as in %s.NAME", kind, kind)
	// An attr's name becomes part of a header's name for the upstream.
	case !fieldName.MatchString(name), a.Kind == AttrCustom && !plainWord.MatchString(name):
		return Attr{}, fmt.Errorf("%s cannot follow %s.; use letters, digits, _ and -, with dots between words",
			quote(name), kind)
	case a.Kind == AttrHeader && strings.EqualFold(name, "Host"):
		return Attr{}, fmt.Errorf("%s would always be missing, since servers keep Host apart; write host", quote(text))
	case a.Kind == AttrHeader:
		header, err := parseHeader(name)
		return Attr{AttrHeader, header}, err
	case a.Kind == AttrCustom:
		a.Name = strings.ToLower(name)
	}
	return a, nil
}

// attrOn is ParseAttr for a limit that covers these routes.
func (r *reader) attrOn(routes []*Route, text string) (Attr, error) {
	a, err := ParseAttr(text)
	if err == nil && a.Kind == AttrPath {
		err = r.checkWildcard(a.Name, routes)
	}
	return a, err
}

const (
	global = "global"
	maxPer = 16
)

// readPer reads the attributes that form a key, which are none for global.
func readPer(r *reader, d *draft, e entry) {
	var per []Attr
	filledList(r, e, func(text string) (Attr, error) {
		meant, near := nearest(strings.ToLower(text), []string{global})
		switch isGlobal := strings.EqualFold(text, global); {
		case isGlobal && len(e.Value.Items) > 1:
			return Attr{}, errors.New("global is one count for everyone, so it stands alone")
		case isGlobal:
			return Attr{}, nil
		case near:
			return Attr{}, fmt.Errorf("unknown attribute %s; did you mean %q?", quote(text), meant)
		case strings.Contains(text, ","):
			return Attr{}, errors.New("put several attributes in brackets, as in [tenant, user]")
		}
		a, err := r.attrOn(d.Routes, text)
		switch {
		case err != nil:
		case len(per) == maxPer:
			err = fmt.Errorf("a key has at most %d attributes", maxPer)
		case slices.Contains(per, a):
			err = fmt.Errorf("%s is there twice; remove one", quote(text))
		default:
			per = append(per, a)
		}
		return a, err
	})
	d.per = per
}

// scope writes per as text. Stored keys are derived from it, so its form must not change.
func scope(per []Attr) string { return cmp.Or(strings.Join(convert(per, Attr.String), ","), global) }

// NamesCaller reports whether the attribute is one of those that tell callers apart.
func (a Attr) NamesCaller() bool { return a.Kind <= AttrIP }
