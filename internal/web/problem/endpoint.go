package problem

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/web/bodymem"
)

// Endpoint either answers, or returns what is wrong.
type Endpoint func(http.ResponseWriter, *http.Request) *Error

func (e Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := e(w, r); err != nil {
		err.Write(w)
	}
}

// Methods are the endpoints of one path.
type Methods map[string]Endpoint

func (m Methods) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if endpoint := m[r.Method]; endpoint != nil {
		endpoint.ServeHTTP(w, r)
		return
	}
	allowed := strings.Join(slices.Sorted(maps.Keys(m)), ", ")
	w.Header().Set("Allow", allowed)
	New(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s.", r.URL.Path, allowed).Write(w)
}

// API is a service's handlers by path. It also serves Weir's description, at /v1/openapi.yaml.
type API struct {
	// A segment such as {tenant} matches any, and is read with PathValue. No two such paths may match the same one.
	Paths    map[string]http.Handler
	OpenAPI  []byte
	NotFound string // tells who asks for any other path what this service is
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch handler := a.handlerFor(r); {
	case handler != nil:
		handler.ServeHTTP(w, r)
	case r.URL.Path == "/v1/openapi.yaml":
		Methods{http.MethodGet: a.describe, http.MethodHead: a.describe}.ServeHTTP(w, r)
	default:
		New(http.StatusNotFound, "not_found", "%s", a.NotFound).Write(w)
	}
}

func (a *API) describe(w http.ResponseWriter, _ *http.Request) *Error {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(a.OpenAPI) // a caller who has gone cannot be told
	return nil
}

// WriteJSON sends an answer that no cache may keep.
func WriteJSON[T any](w http.ResponseWriter, answer T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(answer) // a caller who has gone cannot be told
}

// ReadBody returns a body of at most maxSize bytes, less any byte-order mark and the space around it.
// Its memory counts against the sender's address until the request's context ends.
func ReadBody(w http.ResponseWriter, r *http.Request, maxSize int64) ([]byte, *Error) {
	if r.ContentLength <= maxSize {
		text, err := readClaimed(w, r, maxSize)
		if err == nil {
			return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))), nil
		}
		if errors.Is(err, bodymem.ErrNoRoom) {
			return nil, NoRoom()
		}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); !tooLarge {
			return nil, Incomplete()
		}
	}
	return nil, New(http.StatusRequestEntityTooLarge, "request_too_large",
		"The body may be at most %s.", strings.Replace(humanize.IBytes(uint64(maxSize)), ".0", "", 1))
}

func readClaimed(w http.ResponseWriter, r *http.Request, maxSize int64) ([]byte, error) {
	if r.ContentLength > 0 {
		maxSize = r.ContentLength
	}
	claim := bodymem.Requests.Claim(bodymem.Sender(r))
	text, err := claim.ReadAll(http.MaxBytesReader(w, r.Body, maxSize), int(maxSize))
	if cap(text) > bodymem.Small {
		context.AfterFunc(r.Context(), new(claim).Release)
	}
	return text, err
}

// Object is a JSON object whose members are read one by one, so that each error can name its own.
type Object map[string]json.RawMessage

// ReadObject reads a body that is a JSON object with no members but those named. An empty body has none.
func ReadObject(w http.ResponseWriter, r *http.Request, maxSize int64, names ...string) (Object, *Error) {
	text, wrong := ReadBody(w, r, maxSize)
	if len(text) == 0 {
		return nil, wrong
	}
	var object Object
	err := json.Unmarshal(text, &object)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, Invalid("The body is not JSON: %v, at byte %d.", syntax, syntax.Offset)
	}
	if err != nil || object == nil {
		return nil, Invalid("The body must be a JSON object.")
	}
	return object, CheckNames(object, names)
}

// CheckNames returns an error if there is a field with none of the names.
func CheckNames[V any](fields map[string]V, names []string) *Error {
	for name := range fields {
		if !slices.Contains(names, name) {
			return Invalid("There is no field %.80q; choose from %s.", name, strings.Join(names, ", "))
		}
	}
	return nil
}
