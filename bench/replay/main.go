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
	"syscall"
	"time"
)

const (
	targetRate   = 500_000 // lines a second
	timeMargin   = 1.2     // over ten times as long
	memoryMargin = 1.1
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
	if err := os.WriteFile(filepath.Join(dir, "weir.yaml"), []byte(policy), 0o600); err != nil {
		return false, err
	}
	short, err := s.measure(dir, s.lines)
	if err != nil {
		return false, err
	}
	long, err := s.measure(dir, 10*s.lines)
	if err != nil {
		return false, err
	}
	return report(short, long), nil
}

type result struct {
	Requests, Refused int
	cpu, wall         time.Duration
	peak              int64 // bytes
}

func (r result) rate() float64 { return float64(r.Requests) / r.cpu.Seconds() }

func (s *settings) measure(dir string, lines int) (best result, err error) {
	log := filepath.Join(dir, "access.log")
	if err := writeLog(log, lines); err != nil {
		return best, err
	}
	for range s.rounds {
		cmd := exec.Command(s.weir, "replay", "--policy", filepath.Join(dir, "weir.yaml"), "--json", log)
		cmd.Stderr = os.Stderr
		began := time.Now()
		output, err := cmd.Output()
		if err != nil {
			return best, err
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

func report(short, long result) (allMet bool) {
	fmt.Printf("A combined log from %d callers, with three routes and two limits. %s, %d cores.\n\n",
		callers, runtime.Version(), runtime.NumCPU())
	fmt.Println("| Lines | Refused | CPU time | Wall time | Lines a CPU second | Peak memory |\n|--:|--:|--:|--:|--:|--:|")
	for _, r := range []result{short, long} {
		fmt.Printf("| %d | %d | %.2f s | %.2f s | %.0f | %.1f MB |\n",
			r.Requests, r.Refused, r.cpu.Seconds(), r.wall.Seconds(), r.rate(), float64(r.peak)/1e6)
	}
	fmt.Println("\n| | Measured | Target | Met |\n|---|--:|---|---|")
	allMet = true
	row := func(name, measured, target string, met bool) {
		verdict := "yes"
		if !met {
			verdict, allMet = "**no**", false
		}
		fmt.Printf("| %s | %s | %s | %s |\n", name, measured, target, verdict)
	}
	rate := min(short.rate(), long.rate())
	longer, larger := long.cpu.Seconds()/short.cpu.Seconds(), float64(long.peak)/float64(short.peak)
	row("Lines a CPU second", fmt.Sprintf("%.0f", rate), fmt.Sprint("at least ", targetRate), rate >= targetRate)
	row("Time for ten times the lines", fmt.Sprintf("%.1fx", longer), fmt.Sprintf("at most %.0fx", 10*timeMargin),
		longer <= 10*timeMargin)
	row("Memory for ten times the lines", fmt.Sprintf("%.2fx", larger), fmt.Sprintf("at most %.1fx", memoryMargin),
		larger <= memoryMargin)
	return allMet
}
