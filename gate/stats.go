package gate

import "time"

// Stats is what happens to a gate apart from requests, whose events go to [WithObserver].
// A Redis store has Stats of its own.
type Stats struct {
	Version        string    // a hash of the text of the policy in force
	Loaded         time.Time // when it was read
	ReloadFailures int64     // reloads that left the old policy in force
	ReloadError    error     // of the latest attempt; nil once one succeeds

	// Ready is false until the overrides and the record have been read, as when Redis or the database is down at
	// the start. The gate would serve those whom an override blocks, so fail the program's readiness check.
	// A later outage leaves it true.
	Ready bool

	Overrides int   // those that have started and not expired, in the whole fleet
	Evicted   int64 // counts in memory that were dropped at the cap on keys, before they had recovered

	DroppedLogLines int64 // that the writer of [WithAccessLog] did not take
}

// Stats returns the gate's figures now. It makes no call to the store.
func (g *Gate) Stats() Stats {
	e := g.enforcer
	now := e.Now()
	reloads := e.Reloads()
	s := Stats{
		Version: e.Policy().Digest, Loaded: reloads.Loaded, ReloadFailures: reloads.Failed, ReloadError: reloads.Err,
		Ready: e.Fleet().Loaded() && g.record.Ready(), Evicted: e.Memory().Health().Evicted,
		DroppedLogLines: e.DroppedLines(),
	}
	for _, o := range e.Fleet().Overrides().All {
		if o.InForce(now) {
			s.Overrides++
		}
	}
	return s
}
