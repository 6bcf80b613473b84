package main

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestALimitThatMissedARequestIsFound(t *testing.T) {
	h := http.Header{"Ratelimit": {`"first";r=999998;t=1, "second";r=999999;t=1`}}
	for _, name := range quotaHeaders {
		h.Set(name, "1")
	}
	if err := checkCounts(h, limitNames[:1], 2); err != nil {
		t.Error(err)
	}
	if checkCounts(h, limitNames[:2], 2) == nil {
		t.Error("the second limit counted one request of two, and passed")
	}
}

func TestReportComparesAddedTime(t *testing.T) {
	took := func(s setup, micros int) *app {
		times := []time.Duration{time.Duration(micros) * time.Microsecond}
		return &app{setup: s, medians: times, p99s: times}
	}
	var out strings.Builder
	met := report(&out, framework{name: "App", peer: "peer"}, []*app{
		took(setup{none, 0}, 100), took(setup{weir, 3}, 300), took(setup{inTurn, 3}, 400), took(setup{atOnce, 3}, 200),
	})
	const want = `| App | none: the whole request | 100 | 100 | | |
| | Weir, three limits | 200 | 200 |  |  |
| | peer, three in turn | 300 | 300 | 1.50x (1.50–1.50) | yes |
| | peer, three at once | 100 | 100 | 0.50x (0.50–0.50) | **no** |
`
	if met || out.String() != want {
		t.Errorf("got %v and\n%s", met, out.String())
	}
}
