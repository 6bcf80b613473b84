// Package weir limits the rate of requests, exactly, in one process or across a
// fleet that shares Redis.
//
// Describe a [Limit], make a [Limiter] for it, and ask about each request:
//
//	lim, err := weir.New(weir.TokenBucket(weir.Per(100, time.Minute), 20))
//	d, err := lim.Allow(ctx, "alice")
//	if !d.Allowed {
//		// Come back in d.RetryAfter.
//	}
//
// A refusal is a [Decision] and never an error. Errors are for wrong calls and
// ended contexts; even an outage of Redis is decided, as [WithFailureMode] says.
//
// Counts are kept in memory unless [WithStore] gives a store from package
// redisstore. Package httplimit turns a limiter into HTTP middleware.
package weir
