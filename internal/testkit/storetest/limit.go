package storetest

import (
	"time"
	_ "time/tzdata" // the same zones on every machine

	"github.com/weir/weir/internal/count/algo"
)

const (
	µs     = time.Microsecond
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
	day    = 24 * hour
)

// limit is an op as a test writes it. Limits of one name and shape share their counters.
type limit struct {
	algo.Spec
	name, key string
	cost      int64
	lease     time.Duration
	shadow    bool
}

func per(kind algo.Kind, amount int64, window time.Duration) limit {
	return limit{Spec: algo.Spec{Kind: kind, Amount: amount, Window: window}, cost: 1}
}

func sliding(amount int64, window time.Duration) limit {
	return per(algo.SlidingWindow, amount, window)
}

func logged(amount int64, window time.Duration) limit { return per(algo.SlidingLog, amount, window) }

func fixed(amount int64, window time.Duration) limit { return per(algo.FixedWindow, amount, window) }

func anchored(amount int64, window time.Duration) limit {
	return per(algo.AnchoredWindow, amount, window)
}

func penalty(window time.Duration) limit { return per(algo.Penalty, 1, window).costing(0) }

func bucket(amount int64, window time.Duration, burst int64) limit {
	l := per(algo.TokenBucket, amount, window)
	l.Burst = burst
	return l
}

func leaky(amount int64, window, maxWait time.Duration) limit {
	l := per(algo.LeakyBucket, amount, window)
	l.MaxWait = maxWait
	return l
}

func quota(amount int64, period algo.Period, zone string, startDay int) limit {
	location, err := time.LoadLocation(zone)
	if err != nil {
		panic(err)
	}
	l := per(algo.Quota, amount, 0)
	l.Calendar = algo.Calendar{Period: period, Zone: location, StartDay: startDay}
	return l
}

// billedOn is a quota of one a month, from the caller's own day.
func billedOn(startDay int) limit {
	l := quota(1, algo.Month, "UTC", startDay)
	l.Calendar.MayChange = true
	return l
}

func concurrency(amount int64, lease time.Duration) limit {
	l := per(algo.Concurrency, amount, 0)
	l.lease = lease
	return l
}

// everyKind returns a limit of each counting algorithm that admits n at once.
func everyKind(n int64) []limit {
	return []limit{
		sliding(n, hour), bucket(n, hour, n), logged(n, hour), fixed(n, hour), anchored(n, hour),
		leaky(n, time.Duration(max(n, 1))*hour, time.Duration(max(n-1, 0))*hour),
		quota(n, algo.Day, "UTC", 0), concurrency(n, hour),
	}
}

func (l limit) named(name string) limit  { l.name = name; return l }
func (l limit) by(key string) limit      { l.key = key; return l }
func (l limit) costing(cost int64) limit { l.cost = cost; return l }
func (l limit) above(floor int64) limit  { l.Floor = floor; return l }
func (l limit) inShadow() limit          { l.shadow = true; return l }
