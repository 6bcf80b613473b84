package check

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/enforce"
)

const (
	// maxBacklog is generous: only a request that was running when Redis went away has a settlement to put off.
	maxBacklog = 100_000
	retryEvery = time.Second
)

// backlog keeps the settlements whose receipts could not be claimed in Redis, and makes them when it is back.
// The store's own outbox cannot take them, since it would write a receipt once for each instance that was sent it.
type backlog struct {
	receipts *receipts
	draining sync.Mutex // comes before mu

	mu      sync.Mutex
	waiting []settlement
	retry   *time.Timer // nil while nothing waits
}

type settlement struct {
	receipt *receipt
	outcome enforce.Outcome
}

func (b *backlog) full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting) >= maxBacklog
}

func (b *backlog) add(r *receipt, outcome enforce.Outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, settlement{r, outcome})
	if b.retry == nil {
		b.retry = time.AfterFunc(retryEvery, b.tick)
	}
}

func (b *backlog) tick() {
	// A claim that got no answer may have been made. The store takes it back with the rest of what it owes,
	// and until then the receipt would seem to be settled.
	if health := b.receipts.enforcer.Engine().Store.Health(); health.Available && health.Owed == 0 {
		b.drain()
	}
	b.dropLate()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) > 0 {
		b.retry.Reset(retryEvery)
	} else {
		b.retry = nil
	}
}

// drain settles in order, as far as Redis answers.
func (b *backlog) drain() {
	b.draining.Lock()
	defer b.draining.Unlock()
	b.mu.Lock()
	due := b.waiting
	b.mu.Unlock()
	done := 0
	late := 0
	for _, s := range due {
		_, err := b.receipts.settleShared(context.Background(), s.receipt, s.outcome)
		if errors.Is(err, errUnclaimed) {
			break
		}
		if errors.Is(err, errExpired) { // any other error means that the store is closed
			late++
		}
		done++
	}
	b.logLate(late)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = slices.Clone(b.waiting[done:])
}

// dropLate makes room in a long outage.
func (b *backlog) dropLate() {
	b.draining.Lock()
	defer b.draining.Unlock()
	b.mu.Lock()
	before := len(b.waiting)
	b.waiting = slices.DeleteFunc(b.waiting, func(s settlement) bool {
		return b.receipts.timeLeft(s.receipt)+lateWindow <= 0
	})
	late := before - len(b.waiting)
	b.mu.Unlock()
	b.logLate(late)
}

func (b *backlog) logLate(receipts int) {
	if receipts > 0 {
		b.receipts.enforcer.Logger().Error("Redis was away too long to settle some receipts, so their charges stand",
			"receipts", receipts)
	}
}

func (b *backlog) close() {
	b.drain()
	b.draining.Lock()
	defer b.draining.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) > 0 {
		b.receipts.enforcer.Logger().Error("stopping while Redis is away, so some receipts are never settled",
			"receipts", len(b.waiting))
	}
	b.waiting = nil
}
