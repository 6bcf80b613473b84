package floodlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/testkit/testenv"
)

func TestQueueLosesNothingToAReaderThatKeepsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got, want testenv.Buffer
		q := NewQueue(&got, nil)
		for i := range 3 * maxQueuedLines {
			if i%maxQueuedLines == 0 {
				synctest.Wait()
			}
			fmt.Fprintf(io.MultiWriter(q, &want), "%200d\n", i)
		}
		if !q.Close() || q.Dropped() != 0 || got.String() != want.String() {
			t.Errorf("dropped %d, and wrote %d of %d bytes", q.Dropped(), len(got.String()), len(want.String()))
		}
	})
}

func TestStalledQueueIsBoundedAndCountsWhatItDrops(t *testing.T) {
	for size, kept := range map[int]int64{10: 1 + maxQueuedLines, 1 << 20: 4} {
		synctest.Test(t, func(t *testing.T) {
			reader, writer := io.Pipe()
			q := NewQueue(writer, nil)
			line := make([]byte, size)
			_, _ = q.Write(line)
			synctest.Wait()
			for range 19999 {
				_, _ = q.Write(line)
			}
			if q.Close() || q.Dropped() != 20000-kept {
				t.Errorf("dropped %d lines of %d bytes, want %d", q.Dropped(), size, 20000-kept)
			}
			_ = reader.Close()
			synctest.Wait()
			_, _ = q.Write(line)
			if q.Dropped() != 20001 {
				t.Errorf("dropped %d once closed, want all", q.Dropped())
			}
		})
	}
}

func TestQueueDropsOnlyWhileAStallLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		q := NewQueue(writer, nil)
		fmt.Fprint(q, "a")
		time.Sleep(maxStall / 2)
		fmt.Fprint(q, "b")
		time.Sleep(maxStall / 2)
		fmt.Fprint(q, "c")
		var got testenv.Buffer
		go func() { _, _ = io.Copy(&got, reader) }()
		synctest.Wait()
		fmt.Fprint(q, "d")
		q.Close()
		_ = writer.Close()
		synctest.Wait()
		if got.String() != "abd" || q.Dropped() != 1 {
			t.Errorf("wrote %q, and dropped %d", got.String(), q.Dropped())
		}
	})
}

func TestLostLinesAreLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testenv.Buffer
		reader, writer := io.Pipe()
		q := NewQueue(writer, slog.New(slog.NewTextHandler(&log, nil)))
		defer q.Close()
		writeFor := func(d time.Duration) {
			for range d / time.Second {
				fmt.Fprint(q, "a")
				time.Sleep(time.Second)
			}
		}
		writeFor(warningGap)
		reader.CloseWithError(errors.New("no space left"))
		writeFor(warningGap)
		got := log.String()
		if strings.Count(got, "\n") != 2 || !strings.Contains(got, errBehind.Error()) || !strings.Contains(got, "no space") {
			t.Errorf("the log is\n%s", got)
		}
	})
}

func TestStalledLoggerHoldsUpOneEventBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log := New(slog.New(slog.NewTextHandler(writer, nil)), "event")
		var waited time.Duration
		for range 100 {
			start := time.Now()
			log.Error(strings.Repeat("x", 60<<10))
			waited += time.Since(start)
			time.Sleep(time.Second)
		}
		if waited != patience {
			t.Errorf("events waited %v in all", waited)
		}
		lines := bufio.NewReader(reader)
		first, _ := lines.ReadString('\n')
		summary, _ := lines.ReadString('\n')
		if len(first) > maxText+100 || !strings.HasSuffix(summary, "more=99\n") {
			t.Errorf("after the stall came %d bytes, and then %q", len(first), summary)
		}
	})
}
