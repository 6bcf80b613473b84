package weir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir"
)

func Example() {
	// 100 requests an hour for each key, of which 2 may come at once.
	lim, err := weir.New(weir.TokenBucket(weir.Per(100, time.Hour), 2))
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		d, err := lim.Allow(context.Background(), "alice")
		if err != nil {
			log.Fatal(err)
		}
		if d.Allowed {
			fmt.Println("allowed, with", d.Remaining, "left")
		} else {
			fmt.Println("refused:", d.Reason)
		}
	}
	// Output:
	// allowed, with 1 left
	// allowed, with 0 left
	// refused: rate_limit_exceeded
}

func ExampleAlso() {
	ctx := context.Background()
	perUser := weir.SlidingLog(weir.Per(2, time.Hour)).Named("user")
	perTenant := weir.SlidingLog(weir.Per(3, time.Hour)).Named("tenant")
	lim, _ := weir.New(perUser)

	// Alice's refused request costs her tenant nothing.
	for _, user := range []string{"alice", "alice", "alice", "bob", "bob"} {
		if d, _ := lim.Allow(ctx, user, weir.Also(perTenant, "acme", 1)); d.Allowed {
			fmt.Println(user, "passes")
		} else {
			fmt.Println(user, "is over the", d.Name, "limit")
		}
	}
	// Output:
	// alice passes
	// alice passes
	// alice is over the user limit
	// bob passes
	// bob is over the tenant limit
}

func ExampleUsing() {
	ctx := context.Background()
	free, pro := weir.SlidingLog(weir.Per(10, time.Hour)), weir.SlidingLog(weir.Per(1000, time.Hour))
	lim, _ := weir.New(free)

	d, _ := lim.Allow(ctx, "alice", weir.Cost(10))
	fmt.Println(d.Remaining, "of", d.Limit)

	// An upgrade applies at once, and what was used still counts.
	d, _ = lim.Allow(ctx, "alice", weir.Using(pro))
	fmt.Println(d.Remaining, "of", d.Limit)
	// Output:
	// 0 of 10
	// 989 of 1000
}

func ExampleLimiter_Wait() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	lim, _ := weir.New(weir.LeakyBucket(weir.Per(1, time.Hour)))

	fmt.Println(lim.Wait(ctx, "crawler"))

	// The next turn is after the deadline, so Wait does not sleep in vain.
	fmt.Println(errors.Is(lim.Wait(ctx, "crawler"), context.DeadlineExceeded))
	// Output:
	// <nil>
	// true
}

func ExampleLimiter_Acquire() {
	ctx := context.Background()
	lim, _ := weir.New(weir.Concurrency(1))

	first, _ := lim.Acquire(ctx, "exports")
	second, _ := lim.Acquire(ctx, "exports")
	fmt.Println(first.Allowed, second.Allowed)

	first.Release()
	third, _ := lim.Acquire(ctx, "exports")
	defer third.Release()
	fmt.Println(third.Allowed)
	// Output:
	// true false
	// true
}

func ExamplePermit_Settle() {
	ctx := context.Background()
	lim, _ := weir.New(weir.SlidingLog(weir.Per(10_000, time.Hour)))

	// Charge the most that the work can cost, and correct it afterwards.
	permit, _ := lim.Acquire(ctx, "alice", weir.Cost(4000))
	fmt.Println(permit.Remaining)
	if err := permit.Settle(250); err != nil {
		log.Fatal(err)
	}

	d, _ := lim.Peek(ctx, "alice")
	fmt.Println(d.Remaining)
	// Output:
	// 6000
	// 9750
}

func ExampleWithClock() {
	ctx := context.Background()
	now := time.Date(2030, time.January, 31, 22, 30, 0, 0, time.UTC)
	lim, _ := weir.New(weir.Quota(1000, weir.Month, time.UTC), weir.WithClock(func() time.Time { return now }))

	d, _ := lim.Allow(ctx, "alice", weir.Cost(1000))
	fmt.Println(d.Remaining, "left for", d.ResetAfter)

	now = now.Add(d.ResetAfter)
	d, _ = lim.Allow(ctx, "alice")
	fmt.Println(d.Remaining, "left for", d.ResetAfter)
	// Output:
	// 0 left for 1h30m0s
	// 999 left for 672h0m0s
}

func ExampleWithObserver() {
	logins := weir.SlidingLog(weir.Per(1, time.Hour)).Named("logins")
	lim, _ := weir.New(logins, weir.WithObserver(func(e weir.Event) {
		fmt.Println(e.Name, e.Key, e.Reason)
	}))
	for range 2 {
		_, _ = lim.Allow(context.Background(), "alice")
	}
	// Output:
	// logins alice allowed
	// logins alice rate_limit_exceeded
}

func ExampleLimiter_Describe() {
	lim, _ := weir.New(weir.TokenBucket(weir.Per(100, time.Minute), 20).Named("api"))

	d := lim.Describe()
	fmt.Println(d.Name, "admits", d.Limit, "at once")
	// Output: api admits 20 at once
}
