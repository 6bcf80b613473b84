package request

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/web/route"
)

// SampleIP is the address of a [Sample] that gives none.
const SampleIP = "192.0.2.1"

// Sample is a request that a person describes: to weir explain, or in a policy's examples. Any part may be left out.
// No error about one repeats its text, which may hold a credential.
type Sample struct {
	Method, Host string
	IP           string // that the connection comes from
	URL          *url.URL
	Header       http.Header
	Body         []byte  // nil for none
	Caller       *Caller // in place of a credential
}

// Complete fills in what follows from the rest. A body makes the request a POST, as in curl, and is JSON by default.
func (s *Sample) Complete() {
	header := http.Header{}
	if s.Header != nil {
		header = s.Header.Clone()
	}
	s.Header = header
	s.Host = cmp.Or(s.Host, header.Get("Host"))
	header.Del("Host") // as a server does
	if s.Body != nil {
		s.Method = cmp.Or(s.Method, http.MethodPost)
		header.Set("Content-Type", cmp.Or(header.Get("Content-Type"), "application/json"))
	}
	s.Method = cmp.Or(s.Method, http.MethodGet)
}

// Build returns the request of a sample that is complete.
func (s *Sample) Build(can Can) (*Request, error) {
	target := cmp.Or(s.URL, &url.URL{})
	d := Description{
		Method: s.Method, Target: cmp.Or(route.SentPath(target), "/"), Host: cmp.Or(s.Host, target.Host),
		Header: s.Header.Clone(), Peer: cmp.Or(s.IP, SampleIP),
	}
	r, fault := d.Build(can)
	if fault != nil {
		return nil, fmt.Errorf("the %s %s", fault.Part, fault.Want)
	}
	r.Query = target.RawQuery
	r.Caller = s.Caller
	r.SetBody(bytes.NewReader(s.Body), int64(len(s.Body)))
	return r, nil
}

// ParseMethod reads a sample's method.
func ParseMethod(text string) (string, error) {
	if !httpguts.ValidHeaderFieldName(text) { // both are tokens
		return "", errors.New("want a method, such as GET or POST")
	}
	return strings.ToUpper(text), nil
}

// ParseURL reads a sample's path, or its whole URL.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.ParseRequestURI(text)
	if err != nil || u.Opaque != "" {
		return nil, errors.New("the path must start with / or be a whole URL, and each % must start an escape such as %20")
	}
	return u, nil
}

// ParseIP reads a sample's address.
func ParseIP(text string) (string, error) {
	if _, err := netip.ParseAddr(text); err != nil {
		return "", errors.New("want an IP address, such as 192.0.2.1 or 2001:db8::1")
	}
	return text, nil
}
