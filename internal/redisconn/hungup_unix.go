//go:build unix && !aix

package redisconn

import (
	"errors"
	"syscall"
)

func hungUp(raw syscall.RawConn) (closed bool) {
	_ = raw.Control(func(fd uintptr) { // if it fails, so does the write
		var next [1]byte
		n, _, err := syscall.Recvfrom(int(fd), next[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		closed = err == nil && n == 0 || errors.Is(err, syscall.ECONNRESET)
	})
	return closed
}
