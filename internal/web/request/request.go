// Package request is the one form in which every front hands a request to the core.
//
// A front that holds the request itself calls [FromHTTP]. One that is only told
// of it, by a gateway or another program, fills in a [Description] and builds
// that. Either way the front then says what it [Can] do, and the core works out
// from that which limits it can enforce.
package request

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/readahead"
	"github.com/weir/weir/internal/web/route"
)

// Request is what a front knows of one request. It is for one goroutine.
type Request struct {
	Method string
	Host   string
	Path   string // as it was sent, with its escapes
	Query  string // without the question mark
	Header http.Header
	Peer   Peer

	Caller *Caller          // if set, it is believed, and the policy's sources are not asked
	Costs  map[string]int64 // by a limit's name or unit, in place of the policy's cost
	// ChecksFirst makes a 0 in Costs a check that something is left. What was used is then told in another request.
	ChecksFirst bool

	Can Can
	// Lease is set when the end will be told later, perhaps to another process.
	// Slots then last this long, and are not renewed.
	Lease time.Duration

	// body points at the reader that the handler will get, so that what is read here can be put back.
	body       *io.ReadCloser
	bodyLength int64
	withheld   bool
	ahead      *readahead.Body // nil until the body is first read
	origin     *http.Request   // set by FromHTTP
}

// Can is a set of things that a front is able to do with a request.
type Can uint8

const (
	// ReadBody is needed by limits that look into the body, and to price a GraphQL query.
	ReadBody Can = 1 << iota
	// SeeEnd is needed to release a slot, to judge a status and to correct a cost.
	SeeEnd
	// Wait lets the core hold the request until its turn. Without it, the delay is only reported.
	Wait

	// Everything is what a front can do when the request passes through it.
	Everything = ReadBody | SeeEnd | Wait
)

// Do reports whether the set has all of these.
func (c Can) Do(these Can) bool { return c&these == these }

// Peer is where a request came from. The policy's trusted proxies decide which address is the caller's.
type Peer struct {
	Addr string // the far end of the connection, in the form of [http.Request.RemoteAddr]
	TLS  *tls.ConnectionState

	Gateway string     // if a gateway tells of the request, its own address; Addr is then the one that it saw
	Client  netip.Addr // if valid, the caller's address, believed

	MayBeName bool // Addr is from a log, and if it is no address, it is a host's name and stands for one
}

// FromHTTP returns the request that a net/http server is holding. If the body is read, r gets an equal one.
func FromHTTP(r *http.Request) (Request, *problem.Error) {
	req := Request{
		Method: r.Method, Host: r.Host, Path: route.SentPath(r.URL), Query: r.URL.RawQuery, Header: r.Header,
		Peer: Peer{Addr: r.RemoteAddr, TLS: r.TLS}, Can: Everything,
		body: &r.Body, bodyLength: r.ContentLength, origin: r,
	}
	if r.URL.Opaque != "" { // such as x:http://host/login, which has no path here, and has one once it is passed on
		return req, problem.Invalid("The request's target must be a path that starts with a slash, or a whole URL.")
	}
	return req, nil
}

// HTTP returns the request in net/http's form, for a program's own function that tells who calls.
func (r *Request) HTTP(ctx context.Context) *http.Request {
	if r.origin != nil {
		return r.origin
	}
	path, _ := url.PathUnescape(r.Path) // it was parsed when the request was built
	target := &url.URL{Path: path, RawPath: r.Path, RawQuery: r.Query}
	built := (&http.Request{
		Method: r.Method, URL: target, RequestURI: target.RequestURI(), Host: r.Host, Header: r.Header,
		RemoteAddr: r.Peer.Addr, TLS: r.Peer.TLS, Body: http.NoBody, ContentLength: r.bodyLength,
	}).WithContext(ctx)
	if r.body != nil {
		built.Body = *r.body
		r.body = &built.Body
	}
	return built
}

// IsRead is true of GET and HEAD.
func (r *Request) IsRead() bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }
