package redis

import (
	"cmp"
	"context"
	"encoding/json"
)

// When Redis loses its data and stays up, nothing fails, so each instance finds out at a different time.
// One that is spending its share must not find the others spending all that remains in Redis. So:
//
//   - While a count is missing, any call on it leads to [Store.noticeLoss].
//   - Before an instance puts the counts back, it tells the others, who then keep to their shares.

// noticeLoss begins an outage if a server has lost this instance's heartbeat, and then returns an error.
//
// It comes before a count is put back and charged. Another instance may be spending its share, or know of later
// charges, which it could no longer put back once the count had been charged.
func (s *Store) noticeLoss(ctx context.Context, server *server) error {
	r := server.roster.Load()
	if r == nil || !s.fleetHasLost(ctx, r) {
		return nil
	}
	server.breaker.fail(errHeartbeatLost, true)
	return errHeartbeatLost
}

// fleetHasLost reports whether there are other instances, and Redis has lost this one's latest heartbeat.
// It is false if Redis does not answer: what follows meets the same error, and deals with it.
func (s *Store) fleetHasLost(ctx context.Context, r *roster) bool {
	if s.instances() == 1 {
		return false
	}
	reply, err := s.runRoster(ctx, r, "checking", r.latestHeartbeat())
	return err == nil && reply[0] == "lost"
}

// announceLoss tells the other instances if the server has lost data, and waits until Redis has passed that on.
func (s *Store) announceLoss(ctx context.Context, server *server, r *roster) {
	heartbeat := r.latestHeartbeat()
	if r.announced.Load() == heartbeat || !s.fleetHasLost(ctx, r) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	text, _ := json.Marshal(message{From: s.id, Lost: r.key}) // it has only text
	node := cmp.Or(server.node, s.conn.Primary())
	if node != nil && node.Publish(ctx, s.channel(), string(text)) == nil { // or else their heartbeats tell them
		r.announced.Store(heartbeat)
	}
}

// hearOfLoss keeps this instance to its share of a server's counts, until the fleet has caught up.
// Its next heartbeat shows whether it has anything to put back.
func (s *Store) hearOfLoss(rosterKey string) {
	for _, server := range s.servers() {
		if r := server.roster.Load(); r != nil && r.key == rosterKey {
			r.interrupted()
			s.outageOf(server)
		}
	}
	signal(s.wake)
}
