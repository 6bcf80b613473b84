package check

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/state"
)

// How long a receipt lasts.
const (
	defaultHold = time.Minute
	maxHold     = time.Hour
)

// maxClockSkew is how far the instances' clocks may differ, with a receipt still counting once.
const maxClockSkew = 30 * time.Second

// lateWindow is how long after its hold a settlement that waited for Redis can still be made.
// Redis remembers a settled receipt until then, and afterwards could not tell a repeat.
const lateWindow = 5 * time.Minute

// retryWindow is how long an instance remembers a settlement that Redis remembers too, whatever its hold.
const retryWindow = time.Minute

// What can be wrong with a receipt. Any other error is the store's.
var (
	errMalformed = errors.New("the text is not a receipt that this version of Weir can read")
	errForeign   = errors.New("the receipt was changed, or was not issued by this fleet in this region")
	errExpired   = errors.New("the receipt's hold is over")
	errElsewhere = errors.New("the receipt was issued without Redis, and settles only in the process that issued it")
)

// Why the store could not settle a receipt.
var (
	errUnclaimed   = errors.New("the receipt could not be claimed")
	errBacklogFull = errors.New("too many settlements are waiting for Redis")
)

// receipt is what one admitted request was charged. It carries the charges themselves, so nothing is
// stored until it is settled, and an instance that did not admit the request can settle it.
type receipt struct {
	charges []enforce.Charge

	issuer  uint64
	serial  int64
	expires int64 // milliseconds since the Unix epoch
}

// receipts issues and settles the receipts of one instance. It is safe for concurrent use.
type receipts struct {
	enforcer *enforce.Enforcer
	fleet    *state.Fleet
	redis    *redis.Store // nil if the counts are in memory
	id       uint64
	issued   atomic.Int64
	backlog  backlog
}

func newReceipts(enforcer *enforce.Enforcer) *receipts {
	rs := &receipts{enforcer: enforcer, fleet: enforcer.Fleet(), id: rand.Uint64()}
	rs.redis, _ = enforcer.Engine().Store.(*redis.Store)
	rs.backlog.receipts = rs
	return rs
}

// issue returns a receipt that lasts for hold. It needs no store.
func (rs *receipts) issue(ctx context.Context, charges []enforce.Charge, hold time.Duration) string {
	expires := rs.enforcer.Now().Add(hold)
	r := receipt{charges: charges, issuer: rs.id, serial: rs.issued.Add(1), expires: expires.UnixMilli()}
	if !rs.fleet.Agreed() && slices.ContainsFunc(charges, isShared) {
		_ = rs.fleet.SyncSecret(ctx) // Redis has just come back; at worst the receipt settles only here
	}
	return r.encode(rs.fleet.Secrets()[0])
}

func isShared(c enforce.Charge) bool { return c.Op.Charge.Made && !c.Op.Charge.Local }
func isLocal(c enforce.Charge) bool  { return c.Op.Charge.Made && c.Op.Charge.Local }

// read returns the receipt that text stands for, if the fleet issued it.
func (rs *receipts) read(ctx context.Context, text string) (*receipt, error) {
	r, err := decode(text, rs.fleet.Secrets())
	if !errors.Is(err, errForeign) {
		return r, err
	}
	// The fleet may have a secret that has not reached this instance yet.
	if err := rs.fleet.SyncSecret(ctx); err != nil {
		return nil, fmt.Errorf("reading the fleet's secret: %w", err)
	}
	return decode(text, rs.fleet.Secrets())
}

// settle corrects the charges to the outcome, unless that was done before. While Redis is away, it puts that off.
func (rs *receipts) settle(ctx context.Context, r *receipt, outcome enforce.Outcome) (repeated bool, err error) {
	// A data directory keeps the secret across a restart, and not the record of what was settled.
	local := !rs.enforcer.Engine().Store.Shared() || slices.ContainsFunc(r.charges, isLocal)
	switch {
	case rs.timeLeft(r) <= 0:
		return false, errExpired
	case !dependOn(r.charges, outcome):
		return false, nil
	case local && r.issuer != rs.id:
		return false, errElsewhere
	case !local && rs.backlog.full():
		return false, errBacklogFull
	}
	// A caller who hangs up must not leave the receipt claimed and unsettled.
	ctx = context.WithoutCancel(ctx)
	// Every receipt is claimed in this process first, which can tell a repeat with or without Redis.
	remembered := rs.timeLeft(r)
	if !local {
		remembered = min(remembered, retryWindow)
	}
	repeated, err = rs.claimHere(ctx, r, remembered)
	switch {
	case repeated || err != nil:
		return repeated, err
	case local:
		return false, rs.enforcer.Settle(ctx, r.charges, outcome)
	}
	repeated, err = rs.settleShared(ctx, r, outcome)
	if errors.Is(err, errUnclaimed) {
		rs.foresee(r, outcome)
		rs.backlog.add(r, outcome)
		return false, nil
	}
	return repeated, err
}

// foresee frees the receipt's slots and corrects its costs for the decisions that are made without Redis.
func (rs *receipts) foresee(r *receipt, outcome enforce.Outcome) {
	if now, err := rs.enforcer.Engine().Now(); err == nil && rs.redis != nil {
		rs.redis.Foresee(now, rs.enforcer.Due(r.charges, outcome))
	}
}

// settleShared settles what Redis charged, if no other instance has.
func (rs *receipts) settleShared(ctx context.Context, r *receipt, outcome enforce.Outcome) (repeated bool, err error) {
	left := rs.timeLeft(r) + lateWindow
	if left <= 0 {
		return false, errExpired
	}
	repeated, err = rs.claimInRedis(ctx, r, left)
	if repeated || err != nil {
		return repeated, err
	}
	return false, rs.enforcer.Settle(ctx, r.charges, outcome)
}

func (rs *receipts) timeLeft(r *receipt) time.Duration {
	return time.UnixMilli(r.expires).Sub(rs.enforcer.Now())
}

// dependOn reports whether settling has a slot to release, a status to judge or a cost to correct.
func dependOn(charges []enforce.Charge, outcome enforce.Outcome) bool {
	return slices.ContainsFunc(charges, func(c enforce.Charge) bool {
		judgesStatus := c.CountStatus != nil || c.Estimated
		return c.Counts() && (c.Op.Rule.Kind == algo.Concurrency || judgesStatus || len(outcome.Costs) > 0)
	})
}
