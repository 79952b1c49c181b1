package report

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/criteria"
	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// CSV writes a row for each trial or, if there are only probes, for each worker.
func CSV(w io.Writer, files ...resultfile.File) error {
	isJob := func(t resultfile.Trial) bool { return t.Settings.Job != resultfile.ProbeJob }
	hasJob := func(f resultfile.File) bool { return slices.ContainsFunc(f.Trials, isJob) }
	onlyProbes := !slices.ContainsFunc(files, hasJob)
	// The rows are made one at a time, since a row takes far more memory than its trial.
	return doc.WriteCSV(w, func(yield func(doc.CSVRow) bool) {
		for _, f := range files {
			for i, t := range f.Trials {
				if isJob(t) && !yield(trialRow(&f, i)) {
					return
				}
				for worker := 0; onlyProbes && worker < max(len(t.Workers), 1); worker++ {
					if !yield(probeRow(&f, &t, worker)) {
						return
					}
				}
			}
		}
	})
}

// allPhases lists every phase, in the order in which they start.
var allPhases = slices.Concat(
	[]resultfile.PhaseName{resultfile.Generate}, phases.Order, []resultfile.PhaseName{resultfile.Validate})

func trialRow(f *resultfile.File, i int) (r doc.CSVRow) {
	t := &f.Trials[i]
	s := t.Setup()
	r.Integer("trial", int64(i+1))
	r.Text("job", s.Job)
	r.Integer("bytes", t.Bytes)
	r.Integer("records", t.Records)
	r.Integer("workers", int64(s.Workers))
	r.Text("data", s.Data)
	r.Text("transport", s.Transport)
	r.Text("compress", s.Compress)
	r.Flag("sync", s.Sync)
	r.Flag("cold", s.Cold)
	r.Flag("rules", s.Rules)
	r.Integer("memory", s.Memory)
	r.Integer("threads", int64(s.Threads))
	r.Number("seconds", t.Seconds)
	counted := t.Seconds
	if t.Failure() != "" {
		counted = math.NaN()
	}
	r.Number("mb_per_second", float64(t.Bytes)/1e6/counted)
	r.Number("records_per_second", float64(t.Records)/counted)
	for _, name := range allPhases {
		r.Number(string(name)+"_seconds", t.Phase(name).Seconds)
	}
	r.Number("cpu_seconds", phases.CPUSeconds(t))
	r.Integer("shuffle_bytes", t.Shuffle.Bytes)
	r.Integer("wire_bytes", t.Shuffle.WireBytes)
	r.Number("peak_rss", float64(t.PeakRSS()))
	r.Integer("retries", int64(t.Retries))
	if t.Valid != nil {
		r.Flag("valid", *t.Valid)
	} else {
		r.Text("valid", "")
	}
	r.Text("error", t.Failure())
	r.Text("started", t.Started)
	r.Text("label", f.Label)
	r.Text("version", f.Version)
	r.Text("hardware", strings.Join(describe.Hardware(t.Workers), "; "))
	r.Number("bound_seconds", t.BoundSeconds)
	found := t.Judged()
	r.Text("cause", string(found.Cause))
	r.Text("cause_workers", found.WorkerList())
	r.Text("cause_device", found.Device)
	r.Number("joules", cmp.Or(t.Energy, &resultfile.Energy{}).Joules)
	perMinute, cost := criteria.Score(t, t.Seconds)
	r.Number("tb_per_minute", perMinute)
	r.Number("cost_per_tb", cost)
	r.Integer("record_size", int64(s.RecordSize))
	r.Text("key", s.Key)
	r.Text("file", f.Name)
	r.Integer("faults", int64(len(t.Faults)))
	r.Number("store_requests", float64(t.Store.Requests()))
	r.Number("store_retries", float64(t.Store.Retries))
	r.Text("checksum", t.Checksum)
	r.Flag("unfinished", f.Unfinished)
	r.Flag("limit_unknown", found.LimitUnknown)
	r.Text("sorter", s.SorterName())
	return r
}

func probeRow(f *resultfile.File, t *resultfile.Trial, worker int) (r doc.CSVRow) {
	var w resultfile.Worker
	if worker < len(t.Workers) {
		w = t.Workers[worker]
	}
	r.Text("worker", w.Name)
	r.Text("host", w.Host.Label())
	r.Text("interface", w.Host.Interface)
	r.Number("link_bits_per_second", float64(w.Host.LinkSpeed))
	addRates := func(ofStore, ofPaths bool) {
		for _, m := range hardware.Measures {
			if m.IsOfStore() == ofStore && m.IsOfPaths() == ofPaths {
				r.Number(m.Name+"_mb_per_second", m.Of(w.Probed())/1e6)
			}
		}
	}
	// Scripts may count the columns, so new columns go at the end.
	addRates(false, false)
	r.Text("error", t.Failure())
	addRates(true, false)
	r.Text("file", f.Name)
	addRates(false, true)
	return r
}
