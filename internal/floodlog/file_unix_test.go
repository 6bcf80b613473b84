//go:build unix

package floodlog

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestDeletedFileIsMadeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		folder := t.TempDir()
		path := filepath.Join(folder, "access.log")
		f, err := OpenFile(path, slog.New(slog.DiscardHandler))
		must(err)
		defer f.Close()
		write := func(line string) error {
			time.Sleep(checkGap)
			_, err := fmt.Fprint(f, line)
			return err
		}
		want := func(path, text string) {
			t.Helper()
			if got, err := os.ReadFile(path); string(got) != text {
				t.Errorf("%s has %q (%v), want %q", path, got, err, text)
			}
		}

		must(os.Remove(path))
		must(write("a"))
		want(path, "a")

		must(os.Rename(path, path+".1")) // a rotation waits for its signal
		must(write("b"))
		want(path+".1", "ab")

		must(os.RemoveAll(folder))
		if write("c") == nil {
			t.Error("a line with no place to go was taken as written")
		}
		must(os.Mkdir(folder, 0o700))
		must(write("d"))
		want(path, "d")
	})
}
