package main

import (
	"strings"
	"testing"
)

func healthy() findings {
	rest := func() sample { return sample{of: map[string]float64{goroutines: 20, files: 10, badReloads: 3}} }
	f := findings{
		restBefore: rest(), restAfter: rest(),
		versions: map[string]bool{"a": true, "b": true},
		outcomes: map[string]int{"200": 9, "429": 3, hungUp: 1},
	}
	for step := range steps {
		f.samples = append(f.samples, sample{of: map[string]float64{
			heapGoal: 1e7, resident: 4e7, roundTrips: float64(step), degraded: float64(min(step, recovery)),
		}})
	}
	return f
}

func TestJudgeSeesEachFault(t *testing.T) {
	every := func(metric string, value func(step int) float64) func(*findings) {
		return func(f *findings) {
			for step, s := range f.samples {
				s.of[metric] = value(step)
			}
		}
	}
	for _, c := range []struct {
		missed string
		spoil  func(*findings)
	}{
		{"", func(f *findings) { f.samples[steps-1].of[heapGoal] *= 3 }},
		{"Heap goal", every(heapGoal, func(step int) float64 { return 1e7 + 7e3*float64(step) })},
		{"Resident memory", every(resident, func(int) float64 { return 0 })},
		{"Goroutines at rest", func(f *findings) { f.restAfter.of[goroutines]++ }},
		{"Open files at rest", func(f *findings) { f.restAfter.of[files]++ }},
		{"Requests", func(f *findings) { f.outcomes["502"]++ }},
		{"Reloads", func(f *findings) { delete(f.versions, "b") }},
		{"Redis restart", every(roundTrips, func(step int) float64 { return float64(min(step, outage)) })},
		{"Exit code on SIGTERM", func(f *findings) { f.exitCode = 2 }},
	} {
		f, missed := healthy(), ""
		c.spoil(&f)
		for _, row := range f.judge() {
			if title, _, _ := strings.Cut(row.name, ","); !row.met {
				missed += title
			}
		}
		if missed != c.missed {
			t.Errorf("the missed targets are %q, want %q", missed, c.missed)
		}
	}
}
