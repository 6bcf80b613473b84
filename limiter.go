package weir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/count/memory"
)

// stackOps is how many limits a call can have before it allocates.
const stackOps = 8

// Limiter applies a limit to each key on its own. It is safe for concurrent use.
//
// Use [Limiter.Allow] to refuse what is over the limit, [Limiter.Wait] to slow it
// down, and [Limiter.Acquire] for what is released or corrected afterwards.
type Limiter struct {
	engine   count.Engine
	memory   *memory.Store // the engine's store, or nil if that is shared
	observer func(Event)
	name     string
	op       count.Op // the limit at a cost of 1, with no key
	shape    string
	// otherShapes has a *count.Space for each other shape that Using has brought.
	otherShapes sync.Map
	// direct is set when Allow can go straight to memory.Take: on the real clock, with no slots.
	direct bool
}

// New returns a limiter for limit. It starts no goroutine, and needs no closing.
func New(limit Limit, options ...Option) (*Limiter, error) {
	if err := limit.validate(); err != nil {
		return nil, err
	}
	c := config{maxKeys: memory.DefaultMaxKeys}
	for _, option := range options {
		option(&c)
	}
	if c.maxKeys < 1 || c.maxKeys > memory.MaxKeys {
		return nil, fmt.Errorf("weir: the cap on keys is %d, and must be from 1 to 10^9", c.maxKeys)
	}
	if c.onFailure > FailClosed {
		return nil, fmt.Errorf("weir: there is no failure mode %d", c.onFailure)
	}

	def := limit.def
	l := &Limiter{
		engine:   count.Engine{Clock: c.clock},
		observer: c.observer,
		name:     nameOf(def.space),
		op:       count.Op{Space: def.space, Rule: def.rule, Cost: 1, OnFailure: count.FailureMode(c.onFailure)},
		shape:    def.shape,
	}
	if c.store == nil {
		l.memory = memory.New(c.maxKeys)
		l.engine.Store = l.memory
		l.direct = c.clock == nil && !takesSlot(l.op)
		return l, nil
	}
	l.engine.Store = c.store.Counts()
	if l.engine.Store == nil {
		return nil, fmt.Errorf("weir: the %T given to WithStore is nil or was never opened", c.store)
	}
	return l, nil
}

// Now returns the time on the clock of [WithClock], or else the real time.
func (l *Limiter) Now() time.Time { return l.engine.Clock.Now() }

// Allow decides one request for key, and charges it if it passes. It never waits
// for the limit, and in memory it does not allocate.
func (l *Limiter) Allow(ctx context.Context, key string, terms ...Term) (d Decision, err error) {
	if !l.direct || len(terms) > 0 && !onlyCost(terms) {
		return l.decide(ctx, count.Take, key, terms)
	}
	op := &l.op
	if len(terms) > 0 {
		op = &count.Op{Space: op.Space, Rule: op.Rule, Cost: terms[0].cost}
	}
	// Each field is written once, in place: copying a Decision costs as much as making it.
	verdict, standing, delay := l.memory.Take(op, key, count.OwnClock)
	d.Allowed = verdict == algo.Allowed
	d.Reason = Reason(verdict)
	d.Name = l.name
	d.Limit = op.Rule.Size
	d.Remaining = standing.Remaining
	d.RetryAfter = algo.Duration(standing.RetryAfter)
	d.ResetAfter = algo.Duration(standing.Reset)
	d.Delay = algo.Duration(delay)
	if l.observer != nil {
		l.observer(Event{Key: key, Cost: op.Cost, Decision: d})
	}
	return d, nil
}

// Peek returns the decision that [Limiter.Allow] would make, and charges nothing.
// Remaining is what is left before the request.
func (l *Limiter) Peek(ctx context.Context, key string, terms ...Term) (Decision, error) {
	return l.decide(ctx, count.Peek, key, terms)
}

// Reset forgets what key has used. It fails while a shared store is down. A permit
// from before it can still be refunded to its window.
func (l *Limiter) Reset(ctx context.Context, key string, terms ...Term) error {
	_, err := l.decide(ctx, count.Reset, key, terms)
	return err
}

// ErrNeverAllowed is what [Limiter.Wait] returns for a request that is [Blocked] or [TooCostly].
var ErrNeverAllowed = errors.New("weir: the request can never pass")

// Wait blocks until the request is allowed and its turn has come. If that would be
// after the context's deadline, it returns [context.DeadlineExceeded] at once.
//
// Waiters pass in no particular order, except in a [LeakyQueue], where one that
// gives up after it was given a turn forfeits it.
func (l *Limiter) Wait(ctx context.Context, key string, terms ...Term) error {
	for ctx.Err() == nil {
		d, err := l.Allow(ctx, key, terms...)
		if err != nil {
			return err
		}
		if algo.Verdict(d.Reason).Final() {
			return fmt.Errorf("%w: limit %q: %v", ErrNeverAllowed, d.Name, d.Reason)
		}
		wait := d.RetryAfter + d.Delay
		if deadline, ok := ctx.Deadline(); ok && wait > 0 && wait > time.Until(deadline) {
			return fmt.Errorf("weir: limit %q needs a wait of %v: %w", d.Name, wait, context.DeadlineExceeded)
		}
		if err := count.Sleep(ctx, wait); err != nil || d.Allowed {
			return err
		}
	}
	return ctx.Err()
}

func (l *Limiter) decide(ctx context.Context, verb count.Verb, key string, terms []Term) (Decision, error) {
	ops, err := l.appendOps(make([]count.Op, 0, stackOps), key, terms)
	if err != nil {
		return Decision{}, err
	}
	if verb == count.Take && slices.ContainsFunc(ops, takesSlot) {
		return Decision{}, errNeedsAcquire
	}
	results := slices.Grow(make([]count.Result, 0, stackOps), len(ops))[:len(ops)]
	if err := l.apply(ctx, verb, ops, results); err != nil {
		return Decision{}, fmt.Errorf("weir: %w", err)
	}
	if verb == count.Take {
		l.observe(ops, results)
	}
	return summarise(ops, results), nil
}

// apply is Engine.Apply, without the copying that only an interface needs.
func (l *Limiter) apply(ctx context.Context, verb count.Verb, ops []count.Op, results []count.Result) error {
	if l.memory == nil {
		return l.engine.Apply(ctx, verb, ops, results)
	}
	now, err := l.engine.Now()
	if err != nil {
		return err
	}
	l.memory.Do(count.Call{Verb: verb, Now: now, Ops: ops}, results)
	return nil
}

func (l *Limiter) observe(ops []count.Op, results []count.Result) {
	if l.observer == nil {
		return
	}
	for i := range ops {
		op := &ops[i]
		l.observer(Event{Key: op.Key, Cost: op.Cost, Decision: decisionOf(nameOf(op.Space), &results[i])})
	}
}
