package redis

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/redis/conn"
)

const (
	// keepParcelRecord is how long an instance can be stopped, and still not apply a saved parcel twice.
	keepParcelRecord = 7 * 24 * time.Hour
	// senders is how many parcels are in flight at once. A Cluster needs one for each slot.
	senders = 4
	// maxRefused is how many parcels Redis may refuse before later debts are left unsealed, where they merge.
	maxRefused = 64
)

// slotOn returns a function that gives the slot of a key, and reports whether server has it.
func (s *Store) slotOn(server *server) func(key string) (int, bool) {
	return func(key string) (int, bool) {
		if !s.conn.IsCluster() {
			return noSlot, true
		}
		slot := conn.Slot([]byte(key))
		owner, err := s.conn.Owner(slot)
		return slot, err == nil && owner == server.node
	}
}

// deliver sends server what it is owed. It does not wait for what is owed from now on.
func (s *Store) deliver(ctx context.Context, server *server) error {
	server.delivering.Lock()
	defer server.delivering.Unlock()
	slotOf := s.slotOn(server)
	// What became of unanswered batches is found out first, so that no request counts twice even for a moment.
	earlier := s.sendParcels(ctx, s.outbox.sealed(slotOf))
	if earlier != nil && (!conn.NeverRan(earlier) || len(s.outbox.sealed(slotOf)) >= maxRefused) {
		return earlier
	}
	s.outbox.seal(slotOf)
	return s.sendParcels(ctx, s.outbox.sealed(slotOf))
}

func (s *Store) sendParcels(ctx context.Context, parcels []*parcel) error {
	if len(parcels) == 0 {
		return nil
	}
	s.saveOutbox() // first, so that after a crash they go again under the same ids
	defer s.saveOutbox()
	return inParallel(parcels, func(p *parcel) error { return s.sendParcel(ctx, p) })
}

// inParallel returns an error if there is any. It goes on past a refusal, which may be of one slot alone.
func inParallel[T any](items []T, send func(T) error) error {
	var group sync.WaitGroup
	var next atomic.Int64
	var failure atomic.Pointer[error]
	var silent atomic.Bool
	for range min(senders, len(items)) {
		group.Go(func() {
			for i := next.Add(1); i <= int64(len(items)) && !silent.Load(); i = next.Add(1) {
				if err := send(items[i-1]); err != nil {
					failure.Store(&err)
					_, refused := errors.AsType[*rueidis.RedisError](err)
					silent.CompareAndSwap(false, !refused)
				}
			}
		})
	}
	group.Wait()
	return *cmp.Or(failure.Load(), new(error))
}

func (s *Store) sendParcel(ctx context.Context, p *parcel) error {
	if p.Unanswered {
		reply, err := s.sendWrites(ctx, p.ID, nil)
		if err == nil {
			s.outbox.answered(p, p.aftermath(reply))
		}
		return err
	}
	// A charge on a key that Redis has lost would hide the loss, so what is known of each goes first.
	keys := make([]string, len(p.Writes))
	for i, w := range p.Writes {
		keys[i] = w.Key
	}
	_, err := s.sendWrites(ctx, p.ID, append(s.known.restorationsOf(keys), p.Writes...))
	if conn.IsCrossSlot(err) && p.ID.Slot == noSlot {
		return s.unpack(ctx, p)
	}
	if err == nil {
		s.outbox.answered(p, nil)
	}
	return err
}

// unpack has a parcel from before the server was sharded packed again by slot, unless an earlier sending was applied.
func (s *Store) unpack(ctx context.Context, p *parcel) error {
	reply, err := s.sendWrites(ctx, p.ID, nil)
	if err != nil {
		return err
	}
	var unapplied []write
	if len(reply) < resultBytes { // it is the empty batch's own
		unapplied = p.Writes
	}
	s.outbox.answered(p, unapplied)
	return nil
}

// putBack sends restorations to the server that has their keys, and leaves out those of any other.
func (s *Store) putBack(ctx context.Context, server *server, restorations []write) error {
	slotOf := s.slotOn(server)
	bySlot := map[int][]write{}
	for _, w := range restorations {
		if slot, ok := slotOf(w.Key); ok {
			bySlot[slot] = append(bySlot[slot], w)
		}
	}
	var batches [][]write
	for _, writes := range bySlot {
		batches = slices.AppendSeq(batches, slices.Chunk(writes, maxBatch))
	}
	return inParallel(batches, func(writes []write) error {
		_, err := s.sendWrites(ctx, batchID{}, writes) // it can be repeated, so it needs no number
		return err
	})
}

// sendWrites carries out writes, each as a call of its own, and learns from the reply.
func (s *Store) sendWrites(ctx context.Context, id batchID, writes []write) (string, error) {
	r := run{args: []string{"", string(appendNumbers(nil, id.Number, int64(keepParcelRecord.Seconds())))}}
	var program []byte
	for i, w := range writes {
		key := slices.Index(r.keys, w.Key)
		if key < 0 {
			key = len(r.keys)
			r.keys = append(r.keys, w.Key)
		}
		last := !slices.ContainsFunc(writes[i+1:], func(later write) bool { return later.Key == w.Key })
		program = append(program, byte(key+1), byte(i+1), 1, flag(last))
		r.args = append(r.args, string(w.Params))
		rule := &algo.Rule{
			Kind: w.kind(), Amount: w.number(paramAmount), Window: w.number(paramWindow), Size: w.number(paramSize),
		}
		st := step{Op: count.Op{Rule: rule}, verb: w.verb(), now: w.number(paramNow)}
		st.Regional = w.Params[paramFlags]&2 != 0
		if st.verb == raise { // its time is that of the last use, and the key's lifetime counts from now
			st.now = s.known.now() + w.number(paramMark) - w.number(paramLease)
		}
		r.steps = append(r.steps, st)
	}
	r.args[0] = string(program)
	if id.Number > 0 {
		r.keys = append(r.keys, string(id.appendKey(nil, s.prefix)))
	}

	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	reply, err := s.runScript(ctx, &r).ToString()
	// The reply to an earlier sending may have had other restorations in it, and is then no use here.
	if err != nil || len(reply) != len(writes)*resultBytes+timeBytes {
		return reply, err
	}
	if fresh := number(reply[len(reply)-timeBytes:], 0) > s.known.now()-second; fresh || id.Number == 0 {
		s.learn(&r, reply)
		s.noteRestored(reply[:len(reply)-timeBytes])
	}
	return reply, nil
}

// noteRestored counts the standings that Redis turned out to have lost.
func (s *Store) noteRestored(results string) {
	var restored int64
	for i := 0; i < len(results); i += resultBytes {
		if results[i] == verdictRestored {
			restored++
		}
	}
	if restored == 0 {
		return
	}
	s.restored.Add(restored)
	s.noteLoss()
	s.lossLog.Warn(func() []slog.Attr { return []slog.Attr{slog.Int64("counts", restored)} })
}

// noteLoss takes losses within a few seconds of each other to be one.
func (s *Store) noteLoss() {
	now := time.Now()
	if last := s.lastLoss.Swap(&now); last == nil || now.Sub(*last) > aliveFor {
		s.losses.Add(1)
	}
}
