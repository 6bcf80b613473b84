//go:build unix

package floodlog

import (
	"os"
	"syscall"
)

func isDeleted(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 0
}
