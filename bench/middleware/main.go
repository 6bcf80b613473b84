// Command middleware measures the time that the Node and Python middlewares add to a request, beside
// rate-limiter-flexible and limits on the same Redis. It installs what it needs, prints Markdown, and exits with 1 if
// a target is missed.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/weir/weir/bench/internal/runner"
)

type settings struct {
	rounds, callers int
	span            time.Duration
}

func main() {
	var s settings
	pattern := flag.String("run", "", "a regular expression for frameworks: Express, Fastify, Hono, FastAPI")
	program := flag.String("weir", "", "the binary to run; without it, the checkout is built")
	flag.IntVar(&s.rounds, "rounds", 7, "how many times each app is measured")
	flag.DurationVar(&s.span, "time", 500*time.Millisecond, "how long each measurement lasts")
	flag.IntVar(&s.callers, "callers", 1, "how many requests are in flight")
	flag.Parse()
	r := &runner.Runner{Name: "middleware"}
	names, err := regexp.Compile("(?i)" + *pattern)
	r.Check(err)
	chosen := slices.DeleteFunc(frameworks(), func(f framework) bool { return !names.MatchString(f.name) })
	if len(chosen) == 0 || s.rounds < 1 || s.span <= 0 || s.callers < 1 || flag.NArg() > 0 {
		r.Fatalf("want a -run that names a framework, other flags above 0, and no arguments but flags")
	}
	install(r, chosen)
	backends := startBackends(r, *program)

	fmt.Printf("%d rounds of %v, with %d in flight. %d cores.\n\n", s.rounds, s.span, s.callers, runtime.NumCPU())
	fmt.Println("| App | Limiter | Adds at the median, µs | At p99, µs | Ratio to Weir | Target met |")
	fmt.Println("|---|---|--:|--:|---|---|")
	code := 0
	for _, f := range chosen {
		fmt.Fprintln(os.Stderr, "measuring", f.name)
		apps := f.start(r, backends)
		r.Check(measure(apps, s))
		for _, a := range apps {
			a.process.Kill()
		}
		if !report(os.Stdout, f, apps) {
			code = 1
		}
	}
	r.Exit(code)
}
