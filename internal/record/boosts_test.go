package record_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/weir/weir/internal/count/redis"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/testkit/dbtest"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/testenv"
)

func TestAMonthsBoostsAreRebuilt(t *testing.T) {
	const policy = `limits: {api: {per: tenant, rate: 3/min, boost: {rate: 2x, lasts: 1h, per_month: 2}}}`
	server := redistest.Start(t)
	postgres := dbtest.StartPostgres(t)
	logger := slog.New(slog.DiscardHandler)
	// boostOn starts an instance on an empty Redis, and returns the code with which it refuses a boost, or "".
	boostOn := func(day int) string {
		server.Do("FLUSHALL")
		now := time.Date(2030, time.January, day, 12, 0, 0, 0, time.UTC)
		store, err := redis.Open(t.Context(), server.URL(), redis.Config{Timeout: time.Minute, Logger: logger})
		must(t, err)
		defer store.Close()
		config := enforce.Config{Shared: store, Logger: logger, Clock: func() time.Time { return now }}
		r, err := record.Open(t.Context(), record.Config{URL: postgres.URL()}, &config)
		must(t, err)
		defer r.Close()
		e, err := enforce.Parse([]byte(policy), config)
		must(t, err)
		defer e.Close()
		testenv.Eventually(t, "readiness", r.Ready)
		query := enforce.Query{Subject: enforce.Subject{Tenant: "acme"}}
		if _, wrong := e.Boosts(t.Context(), query, &enforce.BoostStart{By: "ann"}); wrong != nil {
			return wrong.Code
		}
		return ""
	}
	for i, want := range []string{"", "", "boosts_used_up", ""} {
		if got := boostOn(29 + i); got != want {
			t.Errorf("boost %d gave %q, want %q", i+1, got, want)
		}
	}
}
