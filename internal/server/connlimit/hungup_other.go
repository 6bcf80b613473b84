//go:build !linux

package connlimit

// HungUp is false here, since only Linux tells of a close that follows unread data.
func (c *Conn) HungUp() bool { return false }
