//go:build !linux

package connlimit

// SeesHangUps is true where [Conn.HungUp] can tell.
const SeesHangUps = false

// HungUp is false here, since only Linux tells of a close that follows unread data.
func (c *Conn) HungUp() bool { return false }
