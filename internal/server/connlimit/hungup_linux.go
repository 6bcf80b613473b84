package connlimit

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// SeesHangUps is true where [Conn.HungUp] can tell.
const SeesHangUps = true

// HungUp reports whether the other side has closed the connection, even if what it sent before is still unread.
// net/http notices only once it has read all of that, and then a moment later.
func (c *Conn) HungUp() (closed bool) {
	socket, ok := c.Conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		events := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
		n, err := unix.Poll(events[:], 0)
		closed = err == nil && n > 0
	})
	return closed || err != nil
}
