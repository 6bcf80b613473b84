package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// report prints a row for each app, and reports whether Weir's three limits add no more than the peer's.
// The first app is the bare one, and each of Weir's comes before the peer's with as many limits.
func report(w io.Writer, f framework, apps []*app) (met bool) {
	bare := apps[0]
	zero := make([]time.Duration, len(bare.medians))
	fmt.Fprintf(w, "| %s | none: the whole request | %.0f | %.0f | | |\n",
		f.name, median(added(bare.medians, zero)), median(added(bare.p99s, zero)))
	met = true
	var weirs []float64
	for _, a := range apps[1:] {
		medians := added(a.medians, bare.medians)
		ratio := ""
		verdict := ""
		if a.limiter == weir {
			weirs = medians
		} else {
			ratios := make([]float64, len(medians))
			for round := range ratios {
				ratios[round] = medians[round] / max(weirs[round], 1)
			}
			ratio = fmt.Sprintf("%.2fx (%.2f–%.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
			switch {
			case a.limits == 1 || a.limiter == silent:
			case median(ratios) >= 1:
				verdict = "yes"
			default:
				verdict = "**no**"
				met = false
			}
		}
		fmt.Fprintf(w, "| | %s | %.0f | %.0f | %s | %s |\n",
			a.describe(f.peer), median(medians), median(added(a.p99s, bare.p99s)), ratio, verdict)
	}
	return met
}

func (s setup) describe(peer string) string {
	return map[setup]string{
		{weir, 1}:   "Weir, one limit",
		{inTurn, 1}: peer + ", one",
		{weir, 3}:   "Weir, three limits",
		{inTurn, 3}: peer + ", three in turn",
		{atOnce, 3}: peer + ", three at once",
		{silent, 3}: "the same, with no headers",
	}[s]
}

// added returns, for each round, the microseconds by which a time is longer than the bare app's.
func added(times, bare []time.Duration) []float64 {
	micros := make([]float64, len(times))
	for round := range times {
		micros[round] = (times[round] - bare[round]).Seconds() * 1e6
	}
	return micros
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
