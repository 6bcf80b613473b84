package proxy

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/fastpath"
	"github.com/weir/weir/internal/front/proxy/upstream"
)

const (
	// With fewer idle connections than concurrent requests, most requests would dial.
	maxIdleConnections  = 1024
	upstreamIdleTimeout = 90 * time.Second
	// abandonedTimeout is how long a request keeps its slots after its caller has left.
	abandonedTimeout = 30 * time.Second
	// responseWindow is how much of a gRPC response is held for a caller who is slow to read it.
	responseWindow = 256 << 10
)

// transport sends requests to the upstream.
//
// Most servers go on with a request whose connection has closed. If a hang-up freed its slots, a caller could have any
// number of requests at work. So a request that holds a slot waits for the upstream's answer, even with nobody to
// give it to. Other requests are cancelled as their callers leave.
type transport struct {
	http1            http.Transport
	http2            http.Transport      // for gRPC
	fast             *fastpath.Transport // before http1
	open             atomic.Int64        // connections, of all three
	maxOpen          int64
	key              *Key // or nil
	abandonedTimeout time.Duration
	closed           chan struct{} // ends the waits of abandoned requests
}

func newTransport(c Config) *transport {
	t := &transport{maxOpen: int64(c.MaxConnections), abandonedTimeout: abandonedTimeout, closed: make(chan struct{})}
	t.key = c.Key
	for _, each := range []*http.Transport{&t.http1, &t.http2} {
		*each = http.Transport{
			DialContext:           t.dial,
			TLSClientConfig:       c.Pools.TLSConfig(),
			TLSHandshakeTimeout:   upstream.ConnectTimeout,
			ResponseHeaderTimeout: c.Timeout,
			ExpectContinueTimeout: time.Second,
			MaxConnsPerHost:       c.MaxConnections,
			MaxIdleConns:          c.MaxConnections,
			MaxIdleConnsPerHost:   maxIdleConnections,
			IdleConnTimeout:       upstreamIdleTimeout,
			DisableCompression:    true,
			Protocols:             new(http.Protocols),
		}
	}
	t.http1.Protocols.SetHTTP1(true)
	t.http2.Protocols.SetHTTP2(true)
	t.http2.Protocols.SetUnencryptedHTTP2(true)
	t.http2.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: responseWindow}
	t.fast = fastpath.NewTransport(&t.http1)
	return t
}

func (t *transport) closeIdle() {
	t.fast.CloseIdleConnections()
	t.http2.CloseIdleConnections()
}

func (t *transport) RoundTrip(r *http.Request) (response *http.Response, err error) {
	j := enforce.JudgementFrom(r.Context())
	if j != nil && j.LLM != nil && j.LLM.Asked {
		response, err = t.sendAsking(r, j)
	} else {
		response, err = t.sendHolding(r)
	}
	if err == nil && j != nil && j.Lent != nil && j.Lent.Signs != 0 {
		t.key.signIDs(response, j)
	}
	return response, err
}

// sendHolding keeps a request that holds a slot going after its caller has left.
func (t *transport) sendHolding(r *http.Request) (*http.Response, error) {
	caller := r.Context()
	if caller.Err() != nil || !enforce.JudgementFrom(caller).TakesSlot() {
		return t.send(r)
	}
	answered := make(chan struct{})
	defer close(answered)
	detached, cancel := context.WithCancel(context.WithoutCancel(caller))
	// The caller's context ends with the handler at the latest. Once the answer has begun, a hang-up ends it at once.
	context.AfterFunc(caller, func() {
		t.await(answered, nil)
		cancel()
	})
	r = r.WithContext(detached)
	trip := tripOf(r)
	if r.Body != nil && !trip.grpc { // a call shares its connection, and can only be reset
		r.Body = &heldBody{ReadCloser: r.Body, transport: t, trip: trip, answered: answered}
	}
	response, err := t.send(r)
	if err != nil {
		return nil, err
	}
	if trip.body.broken.Load() {
		_ = response.Body.Close() // an answer to part of a request must not earn a refund
		return nil, io.ErrUnexpectedEOF
	}
	if conn, ok := response.Body.(halfCloser); ok {
		response.Body = heldUpgrade{conn, t.abandonedTimeout}
	}
	return response, nil
}

// await waits until the upstream has answered or has dropped the connection, for abandonedTimeout at most.
func (t *transport) await(answered, dropped <-chan struct{}) {
	select {
	case <-answered:
	case <-dropped:
	case <-t.closed:
	case <-time.After(t.abandonedTimeout):
	}
}

// heldBody is the body of a request that holds a slot. It holds back an error, on which net/http would give up
// the request while the upstream may be at work on the part that it has.
type heldBody struct {
	io.ReadCloser
	transport *transport
	trip      *trip
	answered  <-chan struct{}
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if !b.trip.body.broken.Load() {
		return n, err
	}
	conn := dialled(b.trip.conn)
	_ = conn.CloseWrite() // or an upstream that reads the body would wait for the rest
	b.transport.await(b.answered, conn.closed.Done())
	return n, err
}

// halfCloser is the body of a 101 response: the connection itself.
type halfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// heldUpgrade is an upgraded connection that holds a slot. It ends even if the upstream ignores the caller's leaving.
type heldUpgrade struct {
	halfCloser
	timeout time.Duration
}

func (u heldUpgrade) CloseWrite() error {
	time.AfterFunc(u.timeout, func() { _ = u.Close() })
	return u.halfCloser.CloseWrite()
}
