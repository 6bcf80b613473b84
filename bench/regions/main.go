// Command regions runs three regions on real Redis servers, 80 ms apart, in real time. It prints how closely they
// keep one limit and what that costs, as Markdown, and exits with 1 if a target is missed.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"

	"github.com/weir/weir/bench/internal/runner"
)

// row is one figure. One without a target is only reported.
type row struct {
	name, measured, target string
	met                    bool
}

var parts = []struct {
	name    string
	measure func(*runner.Runner) []row
}{
	{"rates", measureRates},
	{"quota", measureQuota},
	{"partition", measurePartition},
	{"latency", measureLatency},
	{"traffic", measureTraffic},
	{"redis", measureRedis},
}

func main() {
	pattern := flag.String("run", "", "a regular expression for parts: rates, quota, partition, latency, traffic, redis")
	flag.Parse()
	chosen, err := regexp.Compile(*pattern)
	if err != nil || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "regions: -run must be a regular expression, and there are no arguments but flags")
		os.Exit(2)
	}
	fmt.Printf("Three regions with a round trip of %v. %s, %d cores.\n\n", roundTrip, runtime.Version(), runtime.NumCPU())
	fmt.Println("| | Measured | Target | Met |\n|---|--:|---|---|")
	code := 0
	for _, part := range parts {
		if !chosen.MatchString(part.name) {
			continue
		}
		r := &runner.Runner{Name: "regions"}
		for _, row := range part.measure(r) {
			verdict := ""
			switch {
			case row.met:
				verdict = "yes"
			case row.target != "":
				verdict = "**no**"
				code = 1
			}
			fmt.Printf("| %s | %s | %s | %s |\n", row.name, row.measured, row.target, verdict)
		}
		r.End()
	}
	os.Exit(code)
}
