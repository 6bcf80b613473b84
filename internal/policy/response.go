package policy

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/wire"
)

// Response is what callers are told.
type Response struct {
	Format      wire.Format
	Body        *Envelope // nil if not set
	CORSOrigins []string  // in lower case; "*" is any
}

// AllowsOrigin reports whether pages from origin may read the answers, and whether it is listed by name.
func (r *Response) AllowsOrigin(origin string) (allowed, listed bool) {
	if origin == "" {
		return false, false
	}
	listed = origin != "*" && slices.ContainsFunc(r.CORSOrigins, func(o string) bool { return strings.EqualFold(o, origin) })
	return listed || slices.Contains(r.CORSOrigins, "*"), listed
}
