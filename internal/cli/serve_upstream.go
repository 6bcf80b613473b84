package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/weir/weir/internal/front/proxy"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/certs"
	"github.com/weir/weir/internal/xslices"
)

// llmTimeout is how long the providers' SDKs wait. A model that does not stream sends nothing until it has finished.
const llmTimeout = 10 * time.Minute

// readUpstreamCA reads the authorities that vouch for the upstreams.
func (c *serveCommand) readUpstreamCA() (err error) {
	s := &c.server
	for _, flag := range []string{"upstream-ca", "upstream-health"} {
		if hasValue(c.flags, flag) && !s.IsProxy() {
			return fmt.Errorf("%s needs --upstream", origin(c.flags, flag))
		}
	}
	if c.upstreamCA != "" {
		s.Upstream.Roots, err = certs.ReadRoots(c.upstreamCA)
	}
	return blame(c.flags, "upstream-ca", err)
}

// readUpstreamKey reads the provider's key.
func (c *serveCommand) readUpstreamKey() (err error) {
	s := &c.server
	flag := "upstream-key"
	switch {
	case c.upstreamKey != "":
		s.UpstreamKey, err = proxy.NewKey(c.upstreamKey)
	case c.upstreamKeyFile != "":
		flag = "upstream-key-file"
		s.UpstreamKey, err = proxy.OpenKey(c.upstreamKeyFile, s.Log)
	default:
		return nil
	}
	if !s.IsProxy() {
		err = errors.New("only the proxy sends a key; give --upstream too")
	}
	return blame(c.flags, flag, err)
}

// upstreamsFlag is --upstream. A value may have several URLs with spaces between, since a variable cannot be repeated.
type upstreamsFlag []*url.URL

func (*upstreamsFlag) Type() string { return "URL" }

func (f *upstreamsFlag) String() string { return strings.Join(xslices.Map(*f, (*url.URL).String), " ") }

func (f *upstreamsFlag) Set(text string) error {
	for word := range strings.FieldsSeq(text) {
		u, err := policy.ParseUpstream(word)
		if err != nil {
			return err
		}
		*f = append(*f, u)
	}
	return policy.CheckPool(*f)
}

// checkLoops refuses an upstream that is one of Weir's own listeners. The policy is nil if there is none.
func (c *serveCommand) checkLoops(p *policy.Policy, public, admin net.Addr) error {
	s := &c.server
	if !s.IsProxy() {
		return nil
	}
	check := func(urls []*url.URL) error {
		for _, u := range urls {
			if pointsAt(u, public) || pointsAt(u, admin) {
				return fmt.Errorf("%s is where Weir itself listens; give the API's address, or move --listen or --admin", u.Host)
			}
		}
		return nil
	}
	for _, route := range cmp.Or(p, &policy.Policy{}).Routes {
		if err := check(route.Upstreams); err != nil {
			return blame(c.flags, "policy", fmt.Errorf("the upstream of the route %s: %w", route.Name, err))
		}
	}
	return blame(c.flags, "upstream", check(s.Upstream.URLs))
}
