package policy

import (
	"fmt"
	"path"
	"regexp"
)

// Endpoints are the paths that Weir answers itself. An empty one is not answered.
type Endpoints struct {
	Usage string
}

var endpointKeys = keys[Endpoints]{
	{"usage", func(r *reader, to *Endpoints, e entry) { to.Usage = scalar(r, e, parseEndpoint) }},
}

var plainPath = regexp.MustCompile(`^/[A-Za-z0-9_.~/-]+$`)

func parseEndpoint(text string) (string, error) {
	if !plainPath.MatchString(text) || path.Clean(text) != text {
		return "", fmt.Errorf("%s is not a plain path; write one such as /rate_limit", quote(text))
	}
	return text, nil
}
