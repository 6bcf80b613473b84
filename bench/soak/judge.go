package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// The collector sets its goal from the live heap, so the goal has none of the heap's sawtooth.
	heapGoal   = "go_memstats_next_gc_bytes"
	resident   = "process_resident_memory_bytes"
	goroutines = "go_goroutines"
	files      = "process_open_fds"
	localKeys  = "weir_memory_keys"
	degraded   = "weir_degraded_decisions_total"
	roundTrips = "weir_store_duration_seconds"
	badReloads = "weir_policy_reload_failures_total"

	tolerance = 0.10
)

type findings struct {
	samples               []sample // one for each step
	restBefore, restAfter sample
	versions              map[string]bool
	outcomes              map[string]int
	exitCode              int
}

type row struct {
	name, measured, target string
	met                    bool
}

// judge also checks that the reloads and the outage took place, since without them flat memory says little.
func (f findings) judge() []row {
	rise := func(name string, from, to int) float64 { return f.samples[to].of[name] - f.samples[from].of[name] }
	without, again := rise(degraded, outage-1, recovery), rise(roundTrips, lateStart, steps-1)
	refused := f.restAfter.of[badReloads]
	return []row{
		f.flat("Heap goal", heapGoal),
		f.flat("Resident memory", resident),
		f.level("Goroutines at rest", goroutines),
		f.level("Open files at rest", files),
		f.answers(),
		{
			"Reloads", fmt.Sprintf("%d policies in force, %.0f reloads refused", len(f.versions), refused),
			"some of each", len(f.versions) > 1 && refused > 0,
		},
		{
			"Redis restart", fmt.Sprintf("%.0f decisions without it, %.0f round trips at the end", without, again),
			"some of each", without > 0 && again > 0,
		},
		{"Exit code on SIGTERM", fmt.Sprint(f.exitCode), "0", f.exitCode == 0},
	}
}

func (f findings) flat(title, metric string) row {
	early, late := median(f.samples[earlyStart:earlyEnd], metric), median(f.samples[lateStart:], metric)
	return row{
		title + ", median before and after the restart",
		fmt.Sprintf("%s, then %s (%+.1f%%)", mebibytes(early), mebibytes(late), 100*(late/early-1)),
		fmt.Sprintf("at most +%.0f%%", 100*tolerance), early > 0 && late <= early*(1+tolerance),
	}
}

func (f findings) level(title, metric string) row {
	before, after := f.restBefore.of[metric], f.restAfter.of[metric]
	return row{
		title + ", early and at the end",
		fmt.Sprintf("%.0f, then %.0f", before, after), "no more", before > 0 && after <= before,
	}
}

func (f findings) answers() row {
	var counts []string
	met := f.outcomes["200"] > 0 && f.outcomes["429"] > 0
	for _, outcome := range slices.Sorted(maps.Keys(f.outcomes)) {
		counts = append(counts, fmt.Sprintf("%s: %d", outcome, f.outcomes[outcome]))
		met = met && (outcome == "200" || outcome == "429" || outcome == hungUp)
	}
	return row{"Requests", strings.Join(counts, ", "), "200 and 429, unless the caller hung up", met}
}

func median(samples []sample, metric string) float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = s.of[metric]
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func mebibytes(bytes float64) string { return fmt.Sprintf("%.1f MiB", bytes/(1<<20)) }
