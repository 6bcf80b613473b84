//go:build !race

package memory

import (
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/internal/count/algo"
)

// The race detector makes this flood of one goroutine many times slower, so make test-slow runs it without.
func TestTenMillionKeysStayUnderTheCapAndFreeNobody(t *testing.T) {
	const maxKeys, rounds, keysPerRound = 10_000, 100, 100_000
	// At a limit of 1, each key of the flood has used as large a share as the caller, and is newer.
	l := newLimit(t, New(maxKeys), algo.FixedWindow, 1, time.Hour)
	if !l.allows("caller") || l.allows("caller") {
		t.Fatal("the caller is not limited to 1")
	}
	for round := range rounds {
		l.now += time.Second
		l.flood(strconv.Itoa(round)+".", keysPerRound)
		if keys := l.Health().Keys; keys > maxKeys {
			t.Fatalf("%d keys are kept after round %d, with a cap of %d", keys, round, maxKeys)
		}
	}
	if stats := l.Health(); stats.Keys+int(stats.Evicted) != rounds*keysPerRound+1 {
		t.Errorf("got %+v, want every key either kept or counted as evicted", stats)
	}
	if got, want := algo.Duration(l.take("caller", 1).RetryAfter), time.Hour-l.now; got != want {
		t.Errorf("after the flood the caller must wait %v, want %v", got, want)
	}
}
