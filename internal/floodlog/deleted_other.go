//go:build !unix

package floodlog

import "os"

// isDeleted is false, since Windows deletes no file that is open.
func isDeleted(*os.File) bool { return false }
