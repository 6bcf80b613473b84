// Package runner fails and cleans up as a test does, so that a benchmark can start programs with the tests' own
// support packages.
package runner

import (
	"fmt"
	"os"
	"slices"
)

// Runner is a testenv.TB outside go test. A failure cleans up, and ends the program with the code 2.
type Runner struct {
	Name     string // of the command
	cleanups []func()
}

// Helper does nothing.
func (r *Runner) Helper() {}

// Cleanup keeps f for [Runner.End].
func (r *Runner) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

// Fatalf reports a failure, and ends the program.
func (r *Runner) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", r.Name, fmt.Sprintf(format, args...))
	r.Exit(2)
}

// Skipf is Fatalf, since a benchmark has nothing to go on to.
func (r *Runner) Skipf(format string, args ...any) { r.Fatalf(format, args...) }

// Check fails if err is not nil.
func (r *Runner) Check(err error) {
	if err != nil {
		r.Fatalf("%v", err)
	}
}

// TempDir returns a new directory, which [Runner.End] removes.
func (r *Runner) TempDir() string {
	dir, err := os.MkdirTemp("", "weir-"+r.Name)
	r.Check(err)
	r.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// End runs the cleanups, the last first.
func (r *Runner) End() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	r.cleanups = nil
}

// Exit cleans up, and ends the program.
func (r *Runner) Exit(code int) {
	r.End()
	os.Exit(code)
}
