// Command soak keeps the real binary under load for ten minutes, with reloads and a restart of Redis. It prints what
// the process's own metrics showed, as Markdown, and exits with 1 if memory grew or a goroutine or file leaked.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/weir/weir/bench/internal/runner"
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
	r := &runner.Runner{Name: "soak"}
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
	r.Exit(code)
}
