// Package fastpath serves plain HTTP/1.1 requests on one goroutine each, from the caller's socket to the upstream's
// and back. net/http passes a proxied request between four. The decision service uses it too, with no upstream.
//
// A [Server] stands before an [http.Server], and calls the same handler, so that no rule of the proxy is written twice.
// It takes only the requests that it can serve exactly as net/http would. At the first that it cannot, it hands the
// connection over for good, with that request's bytes untouched. A [Transport] sends the requests that it took.
package fastpath

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long a wait may last before it is treated as a long one, which costs more to set up.
const patience = 10 * time.Millisecond

// Server is used in place of the http.Server that it wraps, whose methods it shares.
type Server struct {
	standard *http.Server
	connect  func(context.Context, net.Conn) context.Context
	closing  atomic.Bool

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// NewServer wraps a server that has a BaseContext, a ConnContext, a ReadHeaderTimeout, an IdleTimeout and an ErrorLog.
// Its handler must not hijack a request that asks for no upgrade.
func NewServer(standard *http.Server) *Server {
	s := &Server{standard: standard, connect: standard.ConnContext, conns: map[*conn]struct{}{}}
	standard.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return s.connect(ctx, original(c)) }
	return s
}

// Serve accepts connections until the listener fails or the server is stopped.
func (s *Server) Serve(inner net.Listener) error {
	l := &listener{Listener: inner, handed: make(chan accepted), closed: make(chan struct{})}
	go s.accept(context.WithValue(s.standard.BaseContext(inner), http.ServerContextKey, s.standard), l)
	return s.standard.Serve(l)
}

func (s *Server) accept(base context.Context, l *listener) {
	for {
		socket, err := l.Listener.Accept()
		if err != nil {
			if !l.hand(accepted{err: err}) { // net/http pauses after an error that may pass, and closes l after any other
				return
			}
			continue
		}
		c := &conn{server: s, listener: l, socket: socket, due: time.Now().Add(s.standard.ReadHeaderTimeout)}
		c.ctx = s.connect(context.WithValue(base, http.LocalAddrContextKey, socket.LocalAddr()), socket)
		s.mu.Lock()
		s.conns[c] = struct{}{}
		s.mu.Unlock()
		go c.start()
	}
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

// Shutdown closes the listener and the idle connections, and waits for the others to finish their requests.
func (s *Server) Shutdown(ctx context.Context) error {
	s.closing.Store(true)
	s.closeConns(false)
	err := s.standard.Shutdown(ctx)
	for s.closeConns(false) > 0 {
		select {
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		case <-time.After(patience):
		}
	}
	return err
}

// Close closes the listener and every connection.
func (s *Server) Close() error {
	s.closing.Store(true)
	s.closeConns(true)
	return s.standard.Close()
}

// closeConns returns how many connections are still being served.
func (s *Server) closeConns(evenBusy bool) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		if evenBusy || !c.busy.Load() {
			go c.socket.Close() // TLS may wait to say goodbye, and nobody is left to tell
		}
	}
	return len(s.conns)
}
