package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/progress"
)

// withMetrics adds --metrics to a command that runs jobs.
func withMetrics(cmd *cobra.Command) *cobra.Command {
	address := cmd.Flags().String("metrics", "", "serve Prometheus metrics at `HOST:PORT`/metrics while it runs")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *address == "" {
			return run(cmd, args)
		}
		if err := cli.CheckAddress("--metrics", *address); err != nil {
			return err
		}
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return fmt.Errorf("%w; choose another --metrics", err)
		}
		m := &metrics{}
		server := m.server()
		go func() { _ = server.Serve(listener) }() // it ends by being closed
		cmd.PrintErrf("metrics: http://%s/metrics\n", listener.Addr())
		cmd.SetContext(progress.WithDisplay(cmd.Context(), func(out io.Writer) progress.Display {
			return metricsDisplay{newDisplay(out), m}
		}))
		return errors.Join(run(cmd, args), server.Close())
	}
	return cmd
}

// metrics is what the live view shows, as a collector for Prometheus.
type metrics struct {
	mu          sync.Mutex
	phase       resultfile.PhaseName
	began       time.Time
	done, total int64
	seconds     float64
	hosts       []liveHost
}

func (m *metrics) server() *http.Server {
	const patience, scrapesAtOnce = 10 * time.Second, 4
	registry, mux := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(m)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: scrapesAtOnce, ErrorHandling: promhttp.ContinueOnError,
	}))
	return &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience, IdleTimeout: time.Minute}
}

// Describe leaves the collector unchecked, since it has other hosts in each job.
func (*metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		for label, text := range labels {
			labels[label] = doc.Printable(text)
		}
		desc := prometheus.NewDesc("dsort_"+name, help, nil, labels)
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
	use := func(part, unit string, u analysis.Use, labels prometheus.Labels) {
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
		if left, known := timeLeft(m.done, m.total, time.Since(m.began)); known {
			gauge("phase_left_seconds", "The rest of the current phase, at its mean rate.", left.Seconds(), phase)
		}
	}
	for _, h := range m.hosts {
		host := prometheus.Labels{"host": h.Name}
		gauge("host_left_bytes", "What the host has yet to do in the current phase.", float64(h.left), host)
		gauge("host_resident_bytes", "The memory of the host's workers.", float64(h.resident), host)
		use("link", "bytes_per_second", h.Link, host)
		use("cpu", "cores", h.CPU, host)
		for _, disk := range h.Disks {
			use("disk", "bytes_per_second", disk.Use, prometheus.Labels{"host": h.Name, "disk": disk.Path})
		}
	}
}

// metricsDisplay keeps metrics up to date beside another display.
type metricsDisplay struct {
	progress.Display
	*metrics
}

func (d metricsDisplay) Phase(name resultfile.PhaseName, total int64) {
	d.Display.Phase(name, total)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.phase, d.began, d.done, d.total = name, time.Now(), 0, total
	if name == resultfile.Generate || name == resultfile.Sample { // another trial begins
		d.seconds, d.hosts = 0, nil
	}
}

func (d metricsDisplay) Progress(done int64) {
	d.Display.Progress(done)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.done = done
}

func (d metricsDisplay) Watch(s job.Snapshot) {
	if watcher, watches := d.Display.(job.Watcher); watches {
		watcher.Watch(s)
	}
	hosts := hostsOf(s)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.seconds, d.hosts = s.Seconds, hosts
}
