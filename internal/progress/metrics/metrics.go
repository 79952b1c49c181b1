// Package metrics serves the progress of a job to Prometheus.
package metrics

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/progress"
	"github.com/dsort/dsort/internal/progress/live"
)

// Display passes a job's progress on to another display, and collects it for Prometheus.
type Display struct {
	progress.Display

	mu          sync.Mutex
	phase       resultfile.PhaseName
	began       time.Time
	done, total int64
	seconds     float64
	hosts       []live.HostState
}

// New returns a Display that passes progress on to next.
func New(next progress.Display) *Display { return &Display{Display: next} }

// Server returns a server of /metrics, for the caller to start.
func (m *Display) Server() *http.Server {
	const timeout, scrapesAtOnce = 10 * time.Second, 4
	registry := prometheus.NewRegistry()
	registry.MustRegister(m)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: scrapesAtOnce, ErrorHandling: promhttp.ContinueOnError,
	}))
	return &http.Server{Handler: mux, ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: time.Minute}
}

// Describe leaves the collector unchecked, since it has other hosts in each job.
func (*Display) Describe(chan<- *prometheus.Desc) {}

func (m *Display) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		for label, text := range labels {
			labels[label] = doc.Printable(text)
		}
		desc := prometheus.NewDesc("dsort_"+name, help, nil, labels)
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
	use := func(part, unit string, u hardware.Use, labels prometheus.Labels) {
		gauge(part+"_"+unit, "The rate of dsort's work on the "+part+", over the last second.", u.Rate, labels)
		if u.HasLimit {
			gauge(part+"_limit_ratio", "How near its limit the "+part+" is, from 0 to 1.", u.Share, labels)
		}
	}
	gauge("job_seconds", "The time on the job's clock.", m.seconds, nil)
	if m.phase != "" {
		phase := prometheus.Labels{"phase": string(m.phase)}
		gauge("phase_size_bytes", "The work of the current phase.", float64(m.total), phase)
		gauge("phase_done_bytes", "How much of the current phase is done.", float64(m.done), phase)
		if left, known := live.TimeLeft(m.done, m.total, time.Since(m.began)); known {
			gauge("phase_left_seconds", "The rest of the current phase, at its mean rate.", left.Seconds(), phase)
		}
	}
	for _, h := range m.hosts {
		host := prometheus.Labels{"host": h.Name}
		gauge("host_left_bytes", "What the host has yet to do in the current phase.", float64(h.Left), host)
		gauge("host_resident_bytes", "The memory of the host's workers.", float64(h.Resident), host)
		use("link", "bytes_per_second", h.Link, host)
		use("cpu", "cores", h.CPU, host)
		for _, disk := range h.Disks {
			use("disk", "bytes_per_second", disk.Use, prometheus.Labels{"host": h.Name, "disk": disk.Path})
		}
	}
}

func (m *Display) Phase(name resultfile.PhaseName, total int64) {
	m.Display.Phase(name, total)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.phase = name
	m.began = time.Now()
	m.done = 0
	m.total = total
	if name == resultfile.Generate || name == resultfile.Sample { // another trial begins
		m.seconds = 0
		m.hosts = nil
	}
}

func (m *Display) Progress(done int64) {
	m.Display.Progress(done)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = done
}

func (m *Display) Watch(s job.Snapshot) {
	if watcher, watches := m.Display.(job.Watcher); watches {
		watcher.Watch(s)
	}
	hosts := live.HostsOf(s)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seconds = s.Seconds
	m.hosts = hosts
}
