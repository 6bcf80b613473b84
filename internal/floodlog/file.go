package floodlog

import (
	"log/slog"
	"os"
	"sync/atomic"
	"time"
)

// checkGap is how often a file that is being written is checked for having been deleted.
const checkGap = time.Second

// File is a log's file, which can be rotated or deleted. Write is for one goroutine, such as that of a [Queue].
type File struct {
	path    string
	logger  *slog.Logger
	file    atomic.Pointer[os.File]
	stale   atomic.Bool
	torn    bool // the latest write left part of a line, as on a full disk
	checked time.Time
	missing error // why no file could be made in place of one that was deleted
}

// OpenFile opens path to append to it. The logger is told if it cannot be opened again.
func OpenFile(path string, logger *slog.Logger) (*File, error) {
	f := &File{path: path, logger: logger}
	if err := f.open(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) open() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if old := f.file.Swap(file); old != nil {
		_ = old.Close() // nothing is buffered
	}
	f.missing = nil
	return nil
}

// Reopen has the next line go to whichever file is then at the path. It does not wait, as opening a pipe might.
func (f *File) Reopen() { f.stale.Store(true) }

func (f *File) Write(line []byte) (int, error) {
	if f.stale.Swap(false) {
		if err := f.open(); err != nil {
			f.logger.Warn("a log cannot be opened again, so its lines go to the old file", "error", err)
		}
	}
	if time.Since(f.checked) >= checkGap {
		f.checked = time.Now()
		// Nobody could read a deleted file, and it would keep its room on the disk.
		if isDeleted(f.file.Load()) {
			f.missing = f.open()
		}
	}
	if f.missing != nil {
		return 0, f.missing
	}
	file := f.file.Load()
	if f.torn {
		if _, err := file.WriteString("\n"); err != nil {
			return 0, err
		}
	}
	n, err := file.Write(line)
	f.torn = n > 0 && n < len(line)
	return n, err
}

// Close closes the file.
func (f *File) Close() error { return f.file.Load().Close() }
