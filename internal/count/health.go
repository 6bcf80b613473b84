package count

import (
	"slices"
	"sync/atomic"
	"time"
)

// Health is how a store has fared since it was opened.
type Health struct {
	Available bool  // false while any of its servers is taken to be down
	Degraded  int64 // decisions made without its servers

	// Keys counts what is kept in this process: for a shared store, what an outage starts from and adds.
	Keys    int
	Evicted int64 // keys that were dropped at the cap before they had recovered

	// The rest is about a shared store.
	Instances  int   // that share what remains in an outage
	CatchingUp bool  // from the start of an outage until every instance has written what it served
	Owed       int   // writes that wait for a server
	Dropped    int64 // writes that found no room to wait
	Forgotten  int64 // standings that found no room to be remembered
	Losses     int64 // times that a server was found to have lost or evicted data
	Restored   int64 // counts that were put back
	Rebuilds   int64 // times that this instance rebuilt a server from the record
	LastLoss   time.Time

	Calls
	BreakerOpen map[string]bool // by server

	Region  string         // this store's, or "" if it has none
	Regions []RegionHealth // its peers, in the order in which they were given
}

// RegionHealth is the link to another region, as this one sees it.
type RegionHealth struct {
	Name string
	// Lag is the age of the latest news from it. It grows while the peer is silent.
	Lag     time.Duration
	Silent  bool  // it has not been heard for so long that this region keeps to its share
	Drained bool  // its share has gone to the others
	Waiting int64 // counters whose changes it has not acknowledged
	// SentBytes is what this instance has sent it. One instance of a region sends at a time.
	SentBytes int64
}

// LatencyBounds are the upper bounds of Calls.ByLatency.
var LatencyBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, time.Second,
}

// Calls counts round trips. One may carry many decisions.
type Calls struct {
	Answered, TimedOut, Failed int64
	Took                       time.Duration                 // by those answered, in all
	ByLatency                  [len(LatencyBounds) + 1]int64 // the last is for those past every bound
}

// CallCounter adds up Calls. It is safe for concurrent use.
type CallCounter struct {
	timedOut, failed, took atomic.Int64
	byLatency              [len(LatencyBounds) + 1]atomic.Int64
}

// Answer counts a call that was answered.
func (c *CallCounter) Answer(took time.Duration) {
	bucket, _ := slices.BinarySearch(LatencyBounds[:], took)
	c.byLatency[bucket].Add(1)
	c.took.Add(int64(took))
}

// Fail counts one that was not.
func (c *CallCounter) Fail(timedOut bool) {
	if timedOut {
		c.timedOut.Add(1)
	} else {
		c.failed.Add(1)
	}
}

// Calls returns the counts so far.
func (c *CallCounter) Calls() Calls {
	calls := Calls{TimedOut: c.timedOut.Load(), Failed: c.failed.Load(), Took: time.Duration(c.took.Load())}
	for i := range c.byLatency {
		calls.ByLatency[i] = c.byLatency[i].Load()
		calls.Answered += calls.ByLatency[i]
	}
	return calls
}
