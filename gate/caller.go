package gate

import (
	"context"
	"net/http"
	"strings"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/web/request"
)

// Caller is a verified caller, in the attributes that a policy names. Any may be empty.
type Caller struct {
	Tenant string
	User   string
	Key    string // an id for the credential, which is logged and stored; never the credential itself
	Plan   string
	Attrs  map[string]string // attr.NAME, by NAME
}

// WithCaller has identify say who is calling, such as from what earlier middleware
// has verified. When it returns false, the policy's own sources are asked.
func WithCaller(identify func(*http.Request) (Caller, bool)) Option {
	if identify == nil {
		return invalid("the function given to WithCaller is nil")
	}
	return func(c *config) {
		c.Caller = func(r *http.Request) *request.Caller {
			if caller, known := identify(r); known {
				return caller.believed()
			}
			return nil
		}
	}
}

func (c *Caller) believed() *request.Caller {
	caller := &request.Caller{
		Tenant: c.Tenant, User: c.User, Key: c.Key, Plan: strings.ToLower(c.Plan), Source: "the program",
	}
	for name, value := range c.Attrs {
		caller.Attrs = append(caller.Attrs, request.Attr{Name: strings.ToLower(name), Value: value})
	}
	return caller
}

// CallerFrom returns the caller of a request that [Gate.Handler] passed on, or of a [Permit.Context].
// It reports false for an anonymous caller, and on an exempt route, where callers are not identified.
func CallerFrom(ctx context.Context) (Caller, bool) {
	id := enforce.CallerFrom(ctx)
	if id == nil {
		return Caller{}, false
	}
	caller := Caller{Tenant: id.Tenant, User: id.User, Key: id.Key, Plan: id.Plan}
	if len(id.Attrs) > 0 {
		caller.Attrs = make(map[string]string, len(id.Attrs))
	}
	for _, attr := range id.Attrs {
		caller.Attrs[attr.Name] = attr.Value
	}
	return caller, true
}
