// Package prom has every Prometheus series that Weir gives out.
//
// [Observe] counts an enforcer's decisions, and returns a collector of those counts and of the enforcer's state.
// Every label's values come from the policy or from a fixed list, and never from a request.
package prom

import (
	"cmp"
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
)

const noRoute = "(none)"

var (
	decisionBuckets = []float64{
		.00001, .000025, .00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 5,
	}
	waitBuckets = []float64{0, .001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10}
)

// metrics are the series that count decisions.
type metrics struct {
	retries *enforce.Retries

	requests, decisions, earlyRetries, shed *counters
	byFailureMode                           [count.FailClosed + 1]prometheus.Counter
	storeOverloaded                         prometheus.Counter
	allowed, delayed, refused, queueWait    prometheus.Observer
}

// Observe starts to count the decisions of e, and returns all of its series.
func Observe(e *enforce.Enforcer) prometheus.Collector {
	registry := prometheus.NewRegistry()
	registry.MustRegister(stateCollector{e})
	m := newMetrics(promauto.With(registry))
	e.Observe(enforce.Observer{Decided: m.decided, Failed: m.failed})
	return registry
}

func newMetrics(with promauto.Factory) *metrics {
	m := &metrics{
		retries: enforce.NewRetries(),
		requests: newCounters(with, "weir_requests_total",
			"Requests, by what the caller was answered.", "plan", "route", "outcome"),
		decisions: newCounters(with, "weir_decisions_total",
			"Each limit's own answer to each request.", "limit", "plan", "route", "outcome", "mode"),
		earlyRetries: newCounters(with, "weir_early_retries_total",
			"Requests that came before the Retry-After that this instance gave their caller.", "plan", "route"),
		shed: newCounters(with, "weir_shed_total",
			"Requests that passed their limits and got no turn at the upstream.", "priority", "reason"),
		queueWait: with.NewHistogram(prometheus.HistogramOpts{
			Name: "weir_queue_wait_seconds", Help: "How long admitted requests waited for a turn.", Buckets: waitBuckets,
		}),
	}

	took := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "weir_decision_duration_seconds", Help: "Time to decide a request, with any wait.", Buckets: decisionBuckets,
	}, []string{"outcome"})
	m.allowed = took.WithLabelValues("allowed")
	m.delayed = took.WithLabelValues("delayed")
	m.refused = took.WithLabelValues("refused")

	// These start at zero, or an alert would miss the first that happen.
	degraded := with.NewCounterVec(prometheus.CounterOpts{
		Name: "weir_degraded_decisions_total", Help: "Answers that enforced limits gave without Redis.",
	}, []string{"fallback"})
	for mode := range m.byFailureMode {
		m.byFailureMode[mode] = degraded.WithLabelValues(count.FailureMode(mode).String())
	}
	m.storeOverloaded = degraded.WithLabelValues(algo.Overloaded.String())
	return m
}

// Handler answers a scrape with [WithRuntime] of these series.
func Handler(series ...prometheus.Collector) http.Handler {
	return promhttp.HandlerFor(WithRuntime(series...), promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// WithRuntime gathers these series, and those of the Go runtime and the process.
func WithRuntime(series ...prometheus.Collector) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(series...)
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// decided counts a decision. It takes no lock, and allocates only for the first of a series.
func (m *metrics) decided(_ context.Context, a *enforce.Admission) {
	plan := a.PlanLabel()
	route := cmp.Or(a.RouteName(), noRoute)
	outcome := algo.Allowed.String()
	took := m.allowed
	switch {
	case !a.Allowed:
		outcome = a.Refusal().Code
		took = m.refused
	case a.Exempt || a.Preflight:
		m.requests.inc(labels{plan, route, "exempt"})
		return
	case a.Delayed():
		took = m.delayed
	}
	m.requests.inc(labels{plan, route, outcome})
	took.Observe((a.Took - a.Receiving).Seconds()) // a slow sender is not a slow decision
	if m.retries.Note(a) {
		m.earlyRetries.inc(labels{plan, route})
	}
	for i := range a.Limits {
		if applied := &a.Limits[i]; !applied.Tier.Unlimited {
			m.observeLimit(applied, plan, route)
		}
	}
	if !a.ReachedQueue() {
		return
	}
	m.decisions.inc(labels{policy.CapacityName, plan, route, outcome, "enforce"})
	if a.Allowed {
		m.queueWait.Observe(a.Waited.Seconds())
	} else {
		m.shed.inc(labels{a.Level.String(), a.Shed})
	}
}

func (m *metrics) observeLimit(applied *enforce.Applied, plan, route string) {
	mode := "enforce"
	result := &applied.Result
	switch {
	case applied.Trial:
		mode = "next"
	case applied.Op.Shadow:
		mode = "shadow"
	case result.Degraded && result.Verdict == algo.Overloaded:
		m.storeOverloaded.Inc()
	case result.Degraded:
		m.byFailureMode[applied.Op.OnFailure].Inc()
	}
	m.decisions.inc(labels{applied.Limit.Name, plan, route, result.Verdict.String(), mode})
}
