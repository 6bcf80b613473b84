package redis

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/redis/conn"
)

const (
	// catchUpGap is how often a server is looked at while the fleet catches up with it.
	catchUpGap = 20 * time.Millisecond
	// checkedEachBeat is how many quotas and lockouts are looked for each second, to notice evictions while idle.
	checkedEachBeat = 32
)

// watch sends heartbeats, and whatever is owed, until the store is closed.
//
// After an outage an instance catches up in three steps. While its breaker is still open, it puts back
// what Redis has lost and writes what it has served. Then it asks Redis again, but keeps to its share
// as well, because Redis does not yet know what the others have served. Once they all say that
// they owe nothing, and any [Rebuilder] has done its work, Redis alone decides.
func (s *Store) watch() {
	ticks := time.NewTicker(heartbeatGap)
	defer ticks.Stop()
	var dropped int64
	for {
		tick := false
		select {
		case <-s.ctx.Done():
			return
		case <-s.wake:
		case <-ticks.C:
			tick = true
			s.known.sweep()
			s.outbox.sweep()
			if _, now := s.outbox.size(); now > dropped {
				s.logger.Error("no room for more of what is owed to Redis; it is never counted", "writes", now-dropped)
				dropped = now
			}
		}
		for _, server := range s.servers() {
			switch {
			case server.breaker.isOpen(): // its probe looks after it
			case server.tending.CompareAndSwap(false, true):
				// Each by itself, so that a silent server holds up no other.
				go func() {
					defer server.tending.Store(false)
					s.tend(server, tick)
				}()
			case !tick:
				signal(s.wake)
			}
		}
		s.followServers()
		s.saveOutboxIfDue()
		_ = count.Sleep(s.ctx, catchUpGap)
	}
}

// tend is one heartbeat to a server that is taken to be up.
func (s *Store) tend(server *server, check bool) {
	r := s.rosterOf(server)
	if r == nil {
		return
	}
	owed, _ := s.outbox.size()
	if owed > 0 && s.noticeLoss(s.ctx, server) != nil {
		return
	}
	outage := server.outage.Load()
	var debts int64
	if outage != nil {
		debts = outage.debts.Load()
	}
	state := s.clearNow()
	undelivered := s.deliver(s.ctx, server)
	if undelivered != nil {
		state = "owing" // the heartbeat shows whether the server is down, or only one slot is moving
	}
	sent := time.Now()
	if err := s.beat(s.ctx, r, state); conn.IsRedirect(err) {
		return
	} else if err != nil {
		if !errors.Is(err, errHeartbeatLost) {
			s.calls.Fail(errors.Is(err, context.DeadlineExceeded))
		}
		server.breaker.fail(err, true)
		return
	}
	s.noteRoundTrip(server, time.Since(sent))
	s.countInstances()
	if check || server.breaker.failing() != nil {
		s.checkDecisions(server, r.slot)
	}
	if check {
		_ = s.putBack(s.ctx, server, s.known.restorationsOf(s.known.sample(checkedEachBeat)))
	}
	refused := undelivered != nil && conn.NeverRan(undelivered) && !conn.IsRedirect(undelivered)
	if !server.refusing.Swap(refused) && refused {
		server.breaker.logger.Error("Redis refuses some of what is owed to it; Weir keeps trying", "error", undelivered)
	}

	switch {
	case outage == nil:
	case undelivered != nil:
		// What Redis refuses may be refused for good, and must not keep everyone to their shares.
		if refused && r.waitedLongEnough() {
			s.endOutage(server, outage)
		}
	case !outage.announced.Swap(true):
		s.known.announce(func(n *news) { n.back = true })
		signal(s.wake)
	case r.awaitsDelivery() || outage.debts.Load() != debts:
		signal(s.wake)
	case s.awaitsRebuild(server):
	default:
		s.endOutage(server, outage)
	}
}

// endOutage lets Redis alone decide, unless it has failed again.
func (s *Store) endOutage(server *server, o *outage) {
	if !server.breaker.isOpen() {
		s.slotOutages.end(o)
		server.outage.CompareAndSwap(o, nil)
		s.home.outage.CompareAndSwap(o, nil) // in a Cluster, it began there if a slot had no server
	}
}

// catchUp is the first step, which a breaker's probe takes once the server answers.
func (s *Store) catchUp(ctx context.Context, server *server) error {
	r := s.rosterOf(server)
	if r == nil {
		return nil
	}
	server.returns.Add(1)
	s.announceLoss(ctx, server, r)
	// A replica that has the latest heartbeat may still lack what came after it.
	previous := r.interrupted()
	if err := s.putBack(ctx, server, s.known.restorationsSince(previous, false)); err != nil {
		return err
	}
	err := s.beat(ctx, r, "owing")
	if owed, _ := s.outbox.size(); err == nil && previous == 0 && owed > 0 {
		// It started during the outage, so it cannot tell whether Redis has lost data. The others go first.
		err = count.Sleep(ctx, heartbeatGap)
	}
	if errors.Is(err, errHeartbeatLost) {
		s.noteLoss()
		server.breaker.logger.Error("Redis has lost data, as after a restart or a failover; " +
			"putting back the counts that this instance knows")
		if err := s.putBack(ctx, server, s.known.restorationsSince(0, true)); err != nil {
			return err
		}
		r.forgetHeartbeat()
		err = s.beat(ctx, r, "owing")
	}
	// A charge would make a key look recent, and the others could no longer put back more.
	for err == nil && r.awaitsRestoration() {
		if err = count.Sleep(ctx, catchUpGap); err == nil {
			err = s.beat(ctx, r, "owing")
		}
	}
	if err != nil {
		return err
	}
	r.restartWait() // the others have waited too, and only now write what they served
	s.countInstances()
	if err := s.deliver(ctx, server); err != nil && !conn.NeverRan(err) {
		return err // but what Redis refuses must not keep it out of use
	}
	return nil
}

// deliverAll is a last attempt to write what is owed, to the servers that are up.
func (s *Store) deliverAll() {
	ctx, cancel := context.WithTimeout(context.Background(), maxWaitForOthers)
	defer cancel()
	for _, server := range s.servers() {
		if !server.breaker.isOpen() {
			_ = s.deliver(ctx, server) // what is left is saved or reported
		}
	}
}

// leave tells the others that this instance needs no share.
func (s *Store) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), min(s.timeout(), time.Second))
	defer cancel()
	for _, server := range s.servers() {
		if r := s.rosterOf(server); r != nil && !server.breaker.isOpen() {
			_ = s.beat(ctx, r, "leaving") // or else they stop counting it after a few seconds
		}
	}
}
