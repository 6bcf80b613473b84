package enforce

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir/internal/caller"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/web/clientip"
	"github.com/weir/weir/internal/web/problem"
)

const maxSubject = 1024

// Subject is whom an operator means.
type Subject struct {
	Tenant, User, Key, IP string
	// rest is any other attributes, such as body.email, as String writes them.
	rest string
}

// ParseSubject reads attributes such as tenant=acme,user=7. In a value, a comma is %2C and a percent sign %25.
func ParseSubject(text string) (Subject, error) {
	if len(text) > maxSubject {
		return Subject{}, fmt.Errorf("a subject has at most %d bytes", maxSubject)
	}
	values, err := parseAttributes(text)
	if err != nil {
		return Subject{}, err
	}
	var s Subject
	var rest []string
	for attr, value := range values {
		switch attr.Kind {
		case policy.AttrTenant:
			s.Tenant = value
		case policy.AttrUser:
			s.User = value
		case policy.AttrKey:
			s.Key = value
		case policy.AttrIP:
			if s.IP, err = parseNetwork(value); err != nil {
				return Subject{}, err
			}
		case policy.AttrCaller:
			return Subject{}, errors.New("a caller can be known in four ways; write tenant, user, key or ip")
		default:
			rest = append(rest, attr.String()+"="+keyEscaper.Replace(value))
		}
	}
	slices.Sort(rest)
	s.rest = strings.Join(rest, ",")
	return s, nil
}

func parseAttributes(text string) (map[policy.Attr]string, error) {
	values := map[policy.Attr]string{}
	for part := range strings.SplitSeq(text, ",") {
		name, escaped, _ := strings.Cut(part, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if err != nil || value == "" {
			return nil, errors.New("write a subject as tenant=acme, user=7, tenant=acme,user=7, key=ID or ip=192.0.2.1; " +
				"in a value, a comma is %2C and a percent sign %25")
		}
		attr, err := policy.ParseAttr(strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		if values[attr] != "" {
			return nil, fmt.Errorf("the subject has %v twice; remove one", attr)
		}
		if markedDigest.MatchString(value) {
			values[attr] = value
			continue
		}
		switch attr.Kind { // as a request's values are folded
		case policy.AttrBody, policy.AttrPath, policy.AttrHost, policy.AttrPlan, policy.AttrModel:
			value = strings.ToLower(value)
		case policy.AttrMethod:
			value = strings.ToUpper(value)
		}
		values[attr] = value
	}
	return values, nil
}

// parseNetwork reads an address, or a network.
func parseNetwork(text string) (string, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return clientip.Canonical(addr).String(), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return "", fmt.Errorf("%.64q is not one IP address, such as 192.0.2.1, or a network, such as 192.0.2.0/24", text)
	}
	if inner := clientip.Canonical(prefix.Addr()); inner.Is4() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(inner, prefix.Bits()-96)
	}
	return prefix.Masked().String(), nil
}

// String returns text that ParseSubject reads, and that is equal for equal subjects.
func (s Subject) String() string {
	var parts []string
	for _, part := range [...][2]string{{"tenant", s.Tenant}, {"user", s.User}, {"key", s.Key}, {"ip", s.IP}} {
		if part[1] != "" {
			parts = append(parts, part[0]+"="+keyEscaper.Replace(part[1]))
		}
	}
	if s.rest != "" {
		parts = append(parts, s.rest)
	}
	return strings.Join(parts, ",")
}

// resolve gives the subject its address as keys have it. It refuses an API key, which would be stored and logged.
func (v *version) resolve(s Subject) (Subject, *problem.Error) {
	if id := caller.KeyID(s.Key); s.Key != "" && v.identifier.Find("", "", id) != nil {
		return s, problem.Invalid("The subject has the API key itself; name it by its id, as key=%s.", id)
	}
	if addr, err := netip.ParseAddr(s.IP); err == nil {
		s.IP = v.resolver.Key(addr)
	} else if prefix, err := netip.ParsePrefix(s.IP); err == nil && v.resolver.Key(prefix.Addr()) != s.IP {
		return s, problem.Invalid("%s is not one caller, as %s is.", s.IP, v.resolver.Key(prefix.Addr()))
	}
	return s, nil
}

// attrSet is a set of the attributes that tell callers apart.
type attrSet uint8

func setOf(kind policy.AttrKind) attrSet {
	if kind > policy.AttrIP {
		return 0
	}
	return 1 << kind
}

// owns reports whether a counter whose key has these attributes counts nobody but the subject.
func (s Subject) owns(attrs attrSet) bool {
	owned := setOf(policy.AttrKey)
	switch {
	case s.Key != "":
	case s.User != "":
		owned |= setOf(policy.AttrUser)
	case s.Tenant != "":
		owned |= setOf(policy.AttrUser) | setOf(policy.AttrTenant)
	default:
		owned = setOf(policy.AttrIP)
	}
	return attrs&owned != 0
}

// keyAttrs returns the attributes that this request's key has.
func (j *Judgement) keyAttrs(per []policy.Attr) (attrs attrSet) {
	caller := j.caller()
	for _, attr := range per {
		kind := attr.Kind
		if kind == policy.AttrCaller || kind == policy.AttrTenant && caller.Tenant == "" ||
			kind == policy.AttrUser && caller.User == "" || kind == policy.AttrKey && caller.Key == "" {
			kind, _ = j.callerAttr()
		}
		attrs |= setOf(kind)
	}
	return attrs
}

// ResolveSubject gives a subject its address as callers are known by it, and refuses one that holds an API key.
func (e *Enforcer) ResolveSubject(s Subject) (Subject, *problem.Error) {
	return e.current.Load().resolve(s)
}

// IsCaller reports whether the subject has a tenant, a user or a key, and not only an address or a request's values.
func (s Subject) IsCaller() bool { return s.Tenant != "" || s.User != "" || s.Key != "" }

func (s Subject) callerName() string {
	if s.Key != "" {
		return state.CallerName("", "", s.Key)
	}
	return state.CallerName(s.Tenant, s.User, "")
}

// covers reports whether other has the tenant, the user and the key that s names.
func (s Subject) covers(other Subject) bool {
	return (s.Tenant == "" || s.Tenant == other.Tenant) && (s.User == "" || s.User == other.User) &&
		(s.Key == "" || s.Key == other.Key)
}
