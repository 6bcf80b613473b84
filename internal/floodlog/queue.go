package floodlog

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A line that finds any of these reached is dropped.
	maxQueuedLines = 16384
	maxQueuedBytes = 4 << 20
	maxStall       = 2 * time.Second // of one write, so that a stalled log shows in the count soon
	// closeTimeout is how long Close waits for the last lines.
	closeTimeout = time.Second
	// warningGap is the least time between warnings of lost lines.
	warningGap = time.Minute
)

var errBehind = errors.New("it does not take them as fast as they come")

// Queue is a log's writer that never blocks and never fails. It takes each write for one line, and passes it on in
// the background. Lines that find no room, or that the destination refuses, are counted. It is safe for concurrent use.
type Queue struct {
	lines   chan []byte
	queued  atomic.Int64 // bytes
	dropped atomic.Int64
	writing atomic.Pointer[time.Time] // when the write that is under way began
	done    chan struct{}
	logger  *slog.Logger

	mu     sync.Mutex
	closed bool
	warned time.Time
}

// NewQueue returns a queue of lines for w. Close it to write the last of them.
// The logger is told when lines are lost. It is nil for the main log, which has nowhere to say so.
func NewQueue(w io.Writer, logger *slog.Logger) *Queue {
	q := &Queue{lines: make(chan []byte, maxQueuedLines), done: make(chan struct{}), logger: logger}
	go q.drain(w)
	return q
}

func (q *Queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		q.dropped.Add(1)
	case q.full():
		q.drop(errBehind)
	default:
		q.queued.Add(int64(len(line)))
		q.lines <- bytes.Clone(line)
	}
	return len(line), nil
}

// drop needs mu. It logs on another goroutine, since a Go program's own logger may block for good.
func (q *Queue) drop(cause error) {
	dropped := q.dropped.Add(1)
	if q.logger != nil && time.Since(q.warned) >= warningGap {
		q.warned = time.Now()
		go q.logger.Warn("a log is losing lines; this is logged at most once a minute", "lost", dropped, "error", cause)
	}
}

func (q *Queue) full() bool {
	began := q.writing.Load()
	stalled := began != nil && time.Since(*began) >= maxStall
	return stalled || len(q.lines) == maxQueuedLines || q.queued.Load() >= maxQueuedBytes
}

func (q *Queue) drain(w io.Writer) {
	defer close(q.done)
	for line := range q.lines {
		q.writing.Store(new(time.Now()))
		if _, err := w.Write(line); err != nil {
			q.mu.Lock()
			q.drop(err)
			q.mu.Unlock()
		}
		q.writing.Store(nil)
		q.queued.Add(-int64(len(line)))
	}
}

// Dropped returns how many lines have been lost.
func (q *Queue) Dropped() int64 { return q.dropped.Load() }

// Close waits for the lines that are queued, and reports false if the destination is stalled. Call it once.
func (q *Queue) Close() bool {
	q.mu.Lock()
	q.closed = true
	close(q.lines)
	q.mu.Unlock()
	select {
	case <-q.done:
		return true
	case <-time.After(closeTimeout):
		return false
	}
}
