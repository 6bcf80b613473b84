package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/tool/probe"
	"github.com/weir/weir/internal/web/request"
)

const maxProbeBody = 1 << 20

// prepareProbe completes c.probe. It checks every flag, so that a wrong call sends nothing.
func (c *auditCommand) prepareProbe(cmd *cobra.Command) (err error) {
	flags := cmd.Flags()
	p := &c.probe
	r := &c.request
	if p.URL, p.Second, err = parseTargets(c.urls); err != nil {
		return blame(flags, "url", err)
	}
	r.URL = p.URL
	if err := r.complete(flags); err != nil {
		return err
	}
	if p.Method, err = request.ParseMethod(r.Method); err != nil {
		return blame(flags, "method", err)
	}
	p.Host = r.Host
	p.Header = r.Header
	p.Body = r.Body
	p.Waiting = func(wait time.Duration) { cmd.PrintErrf("waiting %v, as Retry-After says\n", wait) }
	switch {
	case p.MaxRequests < p.FewestRequests() || p.MaxRequests > probe.MostRequests:
		return fmt.Errorf("--max-requests: want from %d to %d", p.FewestRequests(), probe.MostRequests)
	case p.Concurrency < 1 || p.Concurrency > probe.MostConcurrency:
		return fmt.Errorf("--concurrency: want from 1 to %d", probe.MostConcurrency)
	case len(p.Body) > maxProbeBody:
		return errors.New("--body: the body is larger than 1 MiB")
	case hasValue(flags, "policy"):
		p.Expected, err = r.judge(cmd, time.Now())
	case flags.Changed("attribute") || flags.Changed("ip"):
		return errors.New("--attribute and --ip describe the caller to a policy, so give --policy too")
	}
	return err
}

func parseTargets(texts []string) (first, second *url.URL, err error) {
	if len(texts) > 2 {
		return nil, nil, errors.New("give one URL, or two that should share a count")
	}
	var targets [2]*url.URL
	for i, text := range texts {
		u, ok := parseWebURL(text)
		switch {
		case !ok:
			return nil, nil, errors.New("want an http:// or https:// URL, such as http://localhost:8080/search")
		case u.User != nil:
			return nil, nil, errors.New(`the URL cannot have a user or password; use -H "Authorization: …"`)
		}
		u.Path = cmp.Or(u.Path, "/")
		targets[i] = u
	}
	if targets[1] != nil && targets[0].String() == targets[1].String() {
		return nil, nil, errors.New("the two URLs are the same; give the address of each instance or region")
	}
	return targets[0], targets[1], nil
}
