package main

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/weir/weir/bench/internal/runner"
	"github.com/weir/weir/internal/testkit/testenv"
)

// instance is a running weir serve.
type instance struct {
	r                  *runner.Runner
	process            *testenv.Process
	url, admin, policy string
}

func startWeir(r *runner.Runner, program, upstream, store string) *instance {
	dir := r.TempDir()
	if program == "" {
		program = filepath.Join(dir, "weir")
		out, err := exec.Command("go", "-C", testenv.Root(r), "build", "-o", program, "./cmd/weir").CombinedOutput()
		if err != nil {
			r.Fatalf("go build: %v\n%s", err, out)
		}
	}
	listen, admin := testenv.FreeAddr(r), testenv.FreeAddr(r)
	w := &instance{r: r, url: "http://" + listen, admin: "http://" + admin, policy: filepath.Join(dir, "weir.yaml")}
	w.write(policy(0))
	cmd := exec.Command(program, "serve", "--upstream", upstream, "--policy", w.policy, "--store", store,
		"--listen", listen, "--admin", admin)
	cmd.Env = []string{} // no WEIR_ or GOGC variable may change the case
	w.process = testenv.Start(r, cmd)
	r.Check(w.process.AwaitOutput("serving"))
	return w
}

func (w *instance) write(policy string) {
	w.r.Check(os.WriteFile(w.policy+".new", []byte(policy), 0o600))
	w.r.Check(os.Rename(w.policy+".new", w.policy))
}

func (w *instance) reload(policy string) {
	w.write(policy)
	w.process.Signal(syscall.SIGHUP)
}

func (w *instance) stop() (exitCode int) {
	w.process.Signal(syscall.SIGTERM)
	return w.process.Wait()
}

// sample is one scrape.
type sample struct {
	of      map[string]float64 // the sum of each metric's series; for a histogram, its count
	version string             // of the policy in force
}

var scraper = &http.Client{Timeout: testenv.Patience}

func (w *instance) scrape() sample {
	response, err := scraper.Get(w.admin + "/metrics")
	if err != nil {
		w.r.Fatalf("%v\n%s", err, w.process.Output())
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	w.r.Check(err)
	s := sample{of: map[string]float64{}}
	for name, family := range families {
		for _, m := range family.GetMetric() {
			s.of[name] += m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
			if name == "weir_policy_info" {
				s.version = m.String()
			}
		}
	}
	return s
}

// quietest returns the least goroutines and files over five seconds, which leaves out those that come and go.
func (w *instance) quietest() sample {
	least := w.scrape()
	for range 10 {
		time.Sleep(500 * time.Millisecond)
		s := w.scrape()
		for _, name := range []string{goroutines, files} {
			s.of[name] = min(s.of[name], least.of[name])
		}
		least = s
	}
	return least
}
