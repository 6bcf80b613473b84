package gate_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/gate"
)

func TestObserverSeesEachLimitOfEachRequest(t *testing.T) {
	events := make(chan gate.Event, 10)
	a := start(t, byKey+`
routes: {search: /search}
capacity: {max_in_flight: 5}
limits:
  api: {quota: 2/day, cost: 2}
  trial: {rate: 0/s, per: user, mode: shadow}`, gate.WithObserver(func(e gate.Event) { events <- e }))
	a.allows(1, "GET /search", ann)
	close(events)
	var got []gate.Event
	for e := range events {
		if e.Plan != "free" || e.Route != "search" || e.Took <= 0 {
			t.Errorf("got %+v", e)
		}
		e.Plan, e.Route, e.Took = "", "", 0
		got = append(got, e)
	}
	want := []gate.Event{
		{Limit: "api", Key: "tenant=acme", Cost: 2, Allowed: true},
		{Limit: "trial", Key: "user=ann", Cost: 1, Allowed: true, Reason: weir.Blocked, Shadow: true},
		{Limit: "capacity", Allowed: true},
		{Limit: "api", Key: "tenant=acme", Cost: 2, Reason: weir.QuotaExceeded, RetryAfter: 12 * time.Hour},
		{Limit: "trial", Key: "user=ann", Cost: 1, Reason: weir.Blocked, Shadow: true},
	}
	if !slices.Equal(got, want) {
		t.Errorf(" got %+v\nwant %+v", got, want)
	}
}
