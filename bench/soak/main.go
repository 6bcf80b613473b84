// Command soak keeps the real binary under load for ten minutes, with reloads and a restart of Redis. It prints what
// the process's own metrics showed, as Markdown, and exits with 1 if memory grew or a goroutine or file leaked.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"
)

func main() {
	length := flag.Duration("time", 10*time.Minute, "how long the load lasts")
	rate := flag.Int("rate", 200, "requests a second")
	program := flag.String("weir", "", "the binary to run; without it, the checkout is built")
	flag.Parse()
	if *length < 30*time.Second || *rate < 1 || *rate > 100_000 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "soak: want -time of 30s or more, -rate from 1 to 100000, and no arguments but flags")
		os.Exit(2)
	}
	r := &runner{}
	found := soak(r, *program, *length, *rate)
	fmt.Printf("%v at %d requests a second. %s/%s, %d cores.\n\n",
		*length, *rate, runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	fmt.Println("| | Measured | Target | Met |\n|---|---|---|---|")
	code := 0
	for _, row := range found.judge() {
		verdict := "yes"
		if !row.met {
			verdict, code = "**no**", 1
		}
		fmt.Printf("| %s | %s | %s | %s |\n", row.name, row.measured, row.target, verdict)
	}
	r.exit(code)
}

// runner fails and cleans up as a test does, so the tests' support packages can start programs for it.
type runner struct{ cleanups []func() }

func (r *runner) Helper() {}

func (r *runner) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *runner) Fatalf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "soak:", fmt.Sprintf(format, args...))
	r.exit(2)
}

func (r *runner) Skipf(format string, args ...any) { r.Fatalf(format, args...) }

func (r *runner) TempDir() string {
	dir, err := os.MkdirTemp("", "weir-soak")
	r.check(err)
	r.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (r *runner) check(err error) {
	if err != nil {
		r.Fatalf("%v", err)
	}
}

func (r *runner) exit(code int) {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	os.Exit(code)
}
