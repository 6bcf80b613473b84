package server

import (
	"context"
	"net"
	"net/http"

	"github.com/weir/weir/internal/front/fastpath"
	"github.com/weir/weir/internal/server/connlimit"
)

// httpServer is an http.Server, with or without the fast path before it.
type httpServer interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
	Close() error
}

func (s *Server) withFastPath(standard *http.Server) httpServer {
	// On the fast path, a request's context shows a hang-up only during a wait. So a check needs hasLeft to work.
	if fastpath.Supported && (s.IsProxy() || connlimit.SeesHangUps) {
		return fastpath.NewServer(standard)
	}
	return standard
}
