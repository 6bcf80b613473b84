package server

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/weir/weir/internal/front/fastpath"
	"github.com/weir/weir/internal/server/connlimit"
)

// stallListener gives each write to a caller its own deadline. That drops a caller
// who stops reading, and never a stream that is only long or quiet.
type stallListener struct {
	net.Listener
	timeout time.Duration
}

func (l stallListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &stallConn{conn, l.timeout}, nil
}

type stallConn struct {
	net.Conn
	timeout time.Duration
}

func (c *stallConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// CloseWrite lets net/http end a response without resetting a caller who is still sending.
func (c *stallConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

// SyscallConn lets [connlimit.Conn.HungUp] ask about the socket.
func (c *stallConn) SyscallConn() (syscall.RawConn, error) {
	if socket, ok := c.Conn.(syscall.Conn); ok {
		return socket.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}

// limitBodyStalls gives each read of a request body its own deadline, and on HTTP/2 each write too.
func limitBodyStalls(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			serveStream(next, w, r, timeout)
			return
		}
		if r.ContentLength != 0 && !fastpath.Took(r.Context()) {
			body := &stallBody{ReadCloser: r.Body, conn: http.NewResponseController(w), timeout: timeout}
			body.capped = connlimit.ConnFrom(r.Context())
			body.extend() // net/http itself reads the body of a refused request
			defer body.finish()
			wrapped := *r // net/http goes on looking at the original's body
			wrapped.Body = body
			r = &wrapped
		}
		next.ServeHTTP(w, r)
	})
}

type stallBody struct {
	io.ReadCloser
	timeout time.Duration
	capped  *connlimit.Conn // or nil

	mu sync.Mutex
	// conn is nil after the body's end or the handler's. net/http clears the deadline at the
	// body's end, and one set by a later read would cut this response or the next.
	conn *http.ResponseController
}

func (b *stallBody) Read(p []byte) (n int, err error) {
	b.extend()
	if b.capped != nil {
		n, err = b.capped.ReadBody(b.ReadCloser, p)
	} else {
		n, err = b.ReadCloser.Read(p)
	}
	if err != nil {
		b.finish()
	}
	return n, err
}

func (b *stallBody) extend() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conn != nil {
		_ = b.conn.SetReadDeadline(time.Now().Add(b.timeout)) // on a closed connection the read fails too
	}
}

func (b *stallBody) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conn = nil
}
