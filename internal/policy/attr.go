package policy

import (
	"fmt"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
)

// Attr names something that is known of a request.
type Attr struct {
	Kind AttrKind
	Name string // from AttrCustom on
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
	AttrCustom // attr.NAME, with the name in lower case
	AttrHeader // with the name in canonical form
	AttrQuery
	AttrPath
	AttrBody
)

var attrKinds = []string{
	"caller", "tenant", "user", "key", "ip", "plan", "route", "method", "host", "attr", "header", "query", "path", "body",
}

// String returns the name that a policy file uses. Stored keys are derived from it.
func (a Attr) String() string {
	if a.Kind < AttrCustom {
		return attrKinds[a.Kind]
	}
	return attrKinds[a.Kind] + "." + a.Name
}

// attrName leaves out the signs that divide the parts of a key.
var attrName = regexp.MustCompile(`^[\pL\pN_$@\[\]-]+(?:[.:][\pL\pN_$@\[\]-]+)*$`)

// ParseAttr reads a name such as tenant, attr.mode or header.X-Region.
func ParseAttr(text string) (Attr, error) {
	word, name, dotted := strings.Cut(text, ".")
	word = strings.ToLower(word)
	i := slices.Index(attrKinds, word)
	if i < 0 {
		if meant, near := nearest(word, attrKinds); near {
			return Attr{}, fmt.Errorf("unknown attribute %s; did you mean %s?", quote(text), quote(meant+text[len(text)-len(name)-strings.Count(text[:len(text)-len(name)], "."):]))
		}
		return Attr{}, fmt.Errorf("unknown attribute %s; write %s, or a name after %s., as in attr.mode",
			quote(text), strings.Join(attrKinds[:AttrCustom], ", "), strings.Join(attrKinds[AttrCustom:], "., "))
	}
	a := Attr{AttrKind(i), name}
	switch {
	case a.Kind < AttrCustom && dotted:
		return Attr{}, fmt.Errorf("%s takes no name after it, so %s is not an attribute", word, quote(text))
	case a.Kind < AttrCustom:
	case name == "":
		return Attr{}, fmt.Errorf("%s needs a name, as in %s.NAME", word, word)
	case a.Kind == AttrHeader:
		a.Name = textproto.CanonicalMIMEHeaderKey(name)
	case a.Kind == AttrCustom:
		a.Name = strings.ToLower(name)
	}
	return a, nil
}
