//go:build unix

// Command replay runs the weir binary over a made-up access log, and over one ten times as long from the same callers.
// It prints lines a second and peak memory as Markdown, and exits with 1 if a target is missed.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	targetRate = 500_000 // lines a second
	// Ten times the lines may take this much more time and memory, which leaves room for noise.
	maxLonger, maxLarger = 12.0, 1.1
)

const policy = `
routes:
  health: {match: GET /healthz, exempt: true}
  search: {match: GET /search}
  items: {match: "/v1/items/{id}"}
limits:
  api: {rate: 100/min, burst: 20, cost: {routes: {search: 2}}}
  search: {routes: [search], rate: 30/min}
`

type settings struct {
	weir          string
	lines, rounds int
}

func main() {
	var s settings
	flag.StringVar(&s.weir, "weir", "", "the binary to run; by default it is built from ..")
	flag.IntVar(&s.lines, "lines", 1_000_000, "the lines of the shorter log")
	flag.IntVar(&s.rounds, "rounds", 3, "how often each log is replayed; the quickest counts")
	flag.Parse()
	met, err := s.run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(2)
	}
	if !met {
		os.Exit(1)
	}
}

func (s *settings) run() (met bool, err error) {
	if s.lines < 1 || s.rounds < 1 || flag.NArg() > 0 {
		return false, errors.New("-lines and -rounds must be at least 1, and there are no arguments but flags")
	}
	dir, err := os.MkdirTemp("", "weir-replay-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(dir)
	if s.weir == "" {
		s.weir = filepath.Join(dir, "weir")
		if output, err := exec.Command("go", "-C", "..", "build", "-o", s.weir, "./cmd/weir").CombinedOutput(); err != nil {
			return false, fmt.Errorf("cannot build weir; run this in bench, or give -weir: %w\n%s", err, output)
		}
	}
	policyFile, log := filepath.Join(dir, "weir.yaml"), filepath.Join(dir, "access.log")
	if err := os.WriteFile(policyFile, []byte(policy), 0o600); err != nil {
		return false, err
	}
	cases := []scenario{
		{name: "`--limit 100/min`", limits: "--limit=100/min"},
		{name: "three routes, two limits", limits: "--policy=" + policyFile},
	}
	for _, lines := range []int{s.lines, 10 * s.lines} {
		if err := writeLog(log, lines); err != nil {
			return false, err
		}
		for i := range cases {
			r, err := s.measure(cases[i].limits, log, lines)
			if err != nil {
				return false, err
			}
			cases[i].results = append(cases[i].results, r)
		}
	}
	return report(cases), nil
}

type scenario struct {
	name, limits string
	results      []result // of the shorter log, then the longer
}

type result struct {
	Requests  int
	cpu, wall time.Duration
	peak      int64 // bytes
}

func (r result) rate() float64 { return float64(r.Requests) / r.cpu.Seconds() }

func (s *settings) measure(limits, log string, lines int) (best result, err error) {
	for range s.rounds {
		cmd := exec.Command(s.weir, "replay", limits, "--json", log)
		var complaints strings.Builder
		cmd.Stderr = &complaints
		began := time.Now()
		output, err := cmd.Output()
		if err != nil {
			return best, fmt.Errorf("%w\n%s", err, &complaints)
		}
		state := cmd.ProcessState
		r := result{cpu: state.UserTime() + state.SystemTime(), wall: time.Since(began), peak: peakMemory(state)}
		if err := json.Unmarshal(output, &r); err != nil {
			return best, err
		}
		if r.Requests != lines {
			return best, fmt.Errorf("weir replayed %d of %d lines", r.Requests, lines)
		}
		if best.cpu == 0 || r.cpu < best.cpu {
			best = r
		}
	}
	return best, nil
}

// peakMemory returns the most bytes that the process had resident.
func peakMemory(state *os.ProcessState) int64 {
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	return int64(peak)
}

func report(cases []scenario) (allMet bool) {
	fmt.Printf("A combined log from %d callers. %s, %d cores.\n\n", callers, runtime.Version(), runtime.NumCPU())
	fmt.Println("| Limits | Lines | CPU time | Wall time | Lines a CPU second | Peak memory |\n|---|--:|--:|--:|--:|--:|")
	for _, c := range cases {
		for _, r := range c.results {
			fmt.Printf("| %s | %d | %.2f s | %.2f s | %.0f | %.1f MB |\n",
				c.name, r.Requests, r.cpu.Seconds(), r.wall.Seconds(), r.rate(), float64(r.peak)/1e6)
		}
	}
	fmt.Println("\n| Limits | Target | Measured | Met |\n|---|---|--:|---|")
	allMet = true
	for _, c := range cases {
		row := func(target, format string, measured float64, met bool) {
			verdict := "yes"
			if !met {
				verdict, allMet = "**no**", false
			}
			fmt.Printf("| %s | %s | "+format+" | %s |\n", c.name, target, measured, verdict)
		}
		short, long := c.results[0], c.results[1]
		rate := min(short.rate(), long.rate())
		longer, larger := long.cpu.Seconds()/short.cpu.Seconds(), float64(long.peak)/float64(short.peak)
		row(fmt.Sprintf("at least %d lines a CPU second", targetRate), "%.0f", rate, rate >= targetRate)
		row(fmt.Sprintf("10x the lines in at most %.0fx the time", maxLonger), "%.1fx", longer, longer <= maxLonger)
		row(fmt.Sprintf("and %.1fx the memory", maxLarger), "%.2fx", larger, larger <= maxLarger)
	}
	return allMet
}
