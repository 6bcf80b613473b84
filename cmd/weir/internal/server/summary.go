package server

import (
	"log/slog"
	"strings"
	"sync"
	"time"
)

const summaryInterval = 10 * time.Second

// summary logs one kind of error: the first at once, and while more follow,
// a line for each interval with their count and the latest.
type summary struct {
	log     *slog.Logger
	message string

	mu     sync.Mutex
	timer  *time.Timer // nil while all is quiet
	count  int
	latest string
}

func newSummary(log *slog.Logger, message string) *summary {
	return &summary{log: log, message: message}
}

func (s *summary) add(cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	s.latest = cause
	if s.timer == nil {
		s.flushLocked()
		s.timer = time.AfterFunc(summaryInterval, s.tick)
	}
}

// Write adds a line from a log.Logger, which is what net/http reports to.
func (s *summary) Write(line []byte) (int, error) {
	s.add(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (s *summary) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count == 0 {
		s.timer = nil
		return
	}
	s.flushLocked()
	s.timer = time.AfterFunc(summaryInterval, s.tick)
}

// close logs what is pending.
func (s *summary) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.count > 0 {
		s.flushLocked()
	}
}

func (s *summary) flushLocked() {
	s.log.Error(s.message, "count", s.count, "error", s.latest)
	s.count = 0
}
