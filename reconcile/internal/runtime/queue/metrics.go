package queue

import (
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	_ "sigs.k8s.io/controller-runtime/pkg/controller" // It registers the collectors.
	registry "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// measureInterval is how often the age of unfinished work is measured.
const measureInterval = time.Second / 2

// Lanes report under controller-runtime's standard metrics, which dashboards and alerts know. Those
// collectors are not exported, but a registry returns the existing collector when an identical one
// is registered. So each name, help text and label here must match controller-runtime's.
var (
	reconciles = counters("controller_runtime_reconcile_total", "Total number of reconciliations per controller", "controller", "result")
	failures   = counters("controller_runtime_reconcile_errors_total", "Total number of reconciliation errors per controller", "controller")
	panics     = counters("controller_runtime_reconcile_panics_total", "Total number of reconciliation panics per controller", "controller")
	terminal   = counters("controller_runtime_terminal_reconcile_errors_total",
		"Total number of terminal reconciliation errors per controller", "controller")
	timeouts = counters("controller_runtime_reconcile_timeouts_total", "Total number of reconciliation timeouts per controller", "controller")
	duration = histograms("controller_runtime_reconcile_time_seconds", "Length of time per reconciliation per controller", "controller")
	limit    = gauges("controller_runtime_max_concurrent_reconciles", "Maximum number of concurrent reconciles per controller", "controller")
	active   = gauges("controller_runtime_active_workers", "Number of currently used workers per controller", "controller")

	depth   = gauges("workqueue_depth", "Current depth of workqueue by workqueue and priority", "name", "controller", "priority")
	adds    = counters("workqueue_adds_total", "Total number of adds handled by workqueue", "name", "controller")
	retries = counters("workqueue_retries_total", "Total number of items added to the workqueue with a non-zero delay "+
		"(rate-limited requeues, explicit RequeueAfter or AddAfter calls)", "name", "controller")
	waited = histograms("workqueue_queue_duration_seconds",
		"How long in seconds an item stays in workqueue before being requested", "name", "controller")
	worked = histograms("workqueue_work_duration_seconds",
		"How long in seconds processing an item from workqueue takes.", "name", "controller")
	longest = gauges("workqueue_longest_running_processor_seconds",
		"How many seconds has the longest running processor for workqueue been running.", "name", "controller")
	unfinished = gauges("workqueue_unfinished_work_seconds", "How many seconds of work has been done that is in progress and hasn't "+
		"been observed by work_duration. Large values indicate stuck threads. One can deduce the number of stuck threads by "+
		"observing the rate at which this increases.", "name", "controller")
)

func counters(name, help string, labels ...string) *prometheus.CounterVec {
	return registered(prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels))
}

func gauges(name, help string, labels ...string) *prometheus.GaugeVec {
	return registered(prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels))
}

func histograms(name, help string, labels ...string) *prometheus.HistogramVec {
	return registered(prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help}, labels))
}

// registered returns the collector of controller-runtime's that is identical to twin. If an upgrade
// of that module changes a description, this panics as the package loads, and so fails every test.
func registered[C prometheus.Collector](twin C) C {
	err := registry.Registry.Register(twin)
	if already, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if existing, ok := already.ExistingCollector.(C); ok {
			return existing
		}
	}
	panic(errors.Join(errors.New("a metric differs from controller-runtime's"), err))
}

// metrics are one lane's series.
type metrics struct {
	label                           string
	adds, retries, failures, panics prometheus.Counter
	active, unfinished, longest     prometheus.Gauge
	// histograms may be nil; see Lanes.OnlyPolling.
	histograms *laneHistograms
}

type laneHistograms struct{ waited, worked, duration prometheus.Observer }

func (m *metrics) addHistograms() {
	m.histograms = &laneHistograms{
		waited.WithLabelValues(m.label, m.label), worked.WithLabelValues(m.label, m.label), duration.WithLabelValues(m.label),
	}
}

// lanesByLabel counts the lanes that report under each label. There can be two, if a link is
// created again while its old lane is still stopping.
var (
	labelsMu     sync.Mutex
	lanesByLabel = map[string]int{}
)

// remove deletes a stopped lane's series, so that a removed link does not go on reporting its last values.
func (m *metrics) remove() {
	labelsMu.Lock()
	defer labelsMu.Unlock()
	lanesByLabel[m.label]--
	if lanesByLabel[m.label] > 0 {
		return
	}
	delete(lanesByLabel, m.label)
	// Each series is named in full. DeletePartialMatch looks at all of them, which takes seconds when hundreds of lanes stop.
	type family interface{ DeleteLabelValues(...string) bool }
	for _, byController := range []family{failures, panics, terminal, timeouts, duration, limit, active} {
		byController.DeleteLabelValues(m.label)
	}
	for _, byQueue := range []family{adds, retries, waited, worked, longest, unfinished} {
		byQueue.DeleteLabelValues(m.label, m.label)
	}
	for _, result := range results {
		reconciles.DeleteLabelValues(m.label, result)
	}
	for _, priority := range []Priority{Changed, Resync} {
		depth.DeleteLabelValues(m.label, m.label, strconv.Itoa(int(priority)))
	}
}

// results are the values of the label result.
var results = []string{"error", "requeue_after", "requeue", "success"}

func metricsOf(label string) *metrics {
	labelsMu.Lock()
	defer labelsMu.Unlock()
	lanesByLabel[label]++
	for _, result := range results {
		reconciles.WithLabelValues(label, result)
	}
	terminal.WithLabelValues(label)
	timeouts.WithLabelValues(label)
	limit.WithLabelValues(label).Set(maxWorkers)
	return &metrics{
		label: label,
		adds:  adds.WithLabelValues(label, label), retries: retries.WithLabelValues(label, label),
		failures: failures.WithLabelValues(label), panics: panics.WithLabelValues(label), active: active.WithLabelValues(label),
		unfinished: unfinished.WithLabelValues(label, label), longest: longest.WithLabelValues(label, label),
	}
}

func (m *metrics) depth(priority Priority) prometheus.Gauge {
	return depth.WithLabelValues(m.label, m.label, strconv.Itoa(int(priority)))
}

func (m *metrics) started(priority Priority, waited time.Duration) {
	m.depth(priority).Dec()
	m.active.Inc()
	if m.histograms != nil {
		m.histograms.waited.Observe(waited.Seconds())
	}
}

func (m *metrics) finished(took, again time.Duration, err error) {
	result := "success"
	if err != nil {
		result = "error"
		m.failures.Inc()
	} else if again > 0 {
		result = "requeue_after"
	}
	reconciles.WithLabelValues(m.label, result).Inc()
	m.active.Dec()
	if m.histograms != nil {
		m.histograms.worked.Observe(took.Seconds())
		m.histograms.duration.Observe(took.Seconds())
	}
}
