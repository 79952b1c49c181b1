package report

import (
	"cmp"
	"encoding/csv"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// csvRow collects a row's cells together with their columns' names.
type csvRow struct{ names, cells []string }

func (r *csvRow) add(name, cell string) {
	r.names, r.cells = append(r.names, name), append(r.cells, cell)
}

// text puts an apostrophe before what a spreadsheet would take for a formula. It does so after a
// semicolon too, where spreadsheets in many locales start a new cell.
func (r *csvRow) text(name, text string) {
	parts := strings.Split(doc.Printable(text), ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(strings.TrimSpace(part), `" `), "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	r.add(name, strings.Join(parts, ";"))
}

func (r *csvRow) integer(name string, value int64) { r.add(name, strconv.FormatInt(value, 10)) }
func (r *csvRow) flag(name string, value bool)     { r.add(name, strconv.FormatBool(value)) }

// number leaves the cell empty for a figure that was not measured.
func (r *csvRow) number(name string, value float64) {
	cell := ""
	if doc.Number(value) != "" && value != 0 {
		cell = strconv.FormatFloat(math.Round(value*1e6)/1e6, 'f', -1, 64)
	}
	r.add(name, cell)
}

// CSV writes a row for each trial or, for a probe, for each worker.
func CSV(w io.Writer, files ...resultfile.File) error { return writeCSV(w, csvRows(files)) }

func writeCSV(w io.Writer, rows iter.Seq[*csvRow]) error {
	out, first := csv.NewWriter(w), true
	for row := range rows {
		if first {
			first = false
			if err := out.Write(row.names); err != nil {
				return err
			}
		}
		if err := out.Write(row.cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// csvRows makes one row at a time, as a row takes far more memory than its trial.
func csvRows(files []resultfile.File) iter.Seq[*csvRow] {
	isJob := func(t resultfile.Trial) bool { return t.Settings.Job != resultfile.ProbeJob }
	onlyProbes := !slices.ContainsFunc(files,
		func(f resultfile.File) bool { return slices.ContainsFunc(f.Trials, isJob) })
	return func(yield func(*csvRow) bool) {
		var row csvRow
		for _, f := range files {
			for i, t := range f.Trials {
				if isJob(t) && !yield(row.ofTrial(&f, i)) {
					return
				}
				for worker := 0; onlyProbes && worker < max(len(t.Workers), 1); worker++ {
					row.ofProbe(&t, worker).text("file", f.Name)
					if !yield(&row) {
						return
					}
				}
			}
		}
	}
}

// Phases lists every phase, in the order in which they start.
var Phases = append(append([]resultfile.PhaseName{resultfile.Generate}, analysis.PhaseOrder...), resultfile.Validate)

func (r *csvRow) ofTrial(f *resultfile.File, i int) *csvRow {
	r.names, r.cells = r.names[:0], r.cells[:0]
	t := &f.Trials[i]
	s := t.Setup()
	r.integer("trial", int64(i+1))
	r.text("job", s.Job)
	r.integer("bytes", t.Bytes)
	r.integer("records", t.Records)
	r.integer("workers", int64(s.Workers))
	r.text("data", s.Data)
	r.text("transport", s.Transport)
	r.text("compress", s.Compress)
	r.flag("sync", s.Sync)
	r.flag("cold", s.Cold)
	r.flag("rules", s.Rules)
	r.integer("memory", s.Memory)
	r.integer("threads", int64(s.Threads))
	r.number("seconds", t.Seconds)
	counted := t.Seconds
	if t.Failure() != "" {
		counted = math.NaN()
	}
	r.number("mb_per_second", float64(t.Bytes)/1e6/counted)
	r.number("records_per_second", float64(t.Records)/counted)
	for _, name := range Phases {
		r.number(string(name)+"_seconds", t.Phase(name).Seconds)
	}
	r.number("cpu_seconds", cpuSeconds(t))
	r.integer("shuffle_bytes", t.Shuffle.Bytes)
	r.integer("wire_bytes", t.Shuffle.WireBytes)
	r.number("peak_rss", float64(peakRSS(t)))
	r.integer("retries", int64(t.Retries))
	if t.Valid != nil {
		r.flag("valid", *t.Valid)
	} else {
		r.add("valid", "")
	}
	found := analysis.Judge(t)
	r.text("bottleneck", bottleneckWord(found))
	r.text("error", t.Failure())
	r.text("started", t.Started)
	r.text("label", f.Label)
	r.text("version", f.Version)
	r.text("hardware", strings.Join(Hardware(t.Workers), "; "))
	r.number("bound_seconds", found.Bound)
	r.text("cause", string(found.Cause))
	r.text("cause_workers", numberList(found.Workers))
	r.text("cause_device", found.Device)
	r.number("joules", cmp.Or(t.Energy, &resultfile.Energy{}).Joules)
	perMinute, cost := analysis.Score(t, t.Seconds)
	r.number("tb_per_minute", perMinute)
	r.number("cost_per_tb", cost)
	r.integer("record_size", int64(s.RecordSize))
	r.text("key", s.Key)
	r.text("file", f.Name)
	r.integer("faults", int64(len(t.Faults)))
	r.number("store_requests", float64(t.Store.Requests()))
	r.number("store_retries", float64(t.Store.Retries))
	r.text("checksum", t.Checksum)
	r.flag("unfinished", f.Unfinished)
	return r
}

func (r *csvRow) ofProbe(t *resultfile.Trial, worker int) *csvRow {
	r.names, r.cells = r.names[:0], r.cells[:0]
	var w resultfile.Worker
	if worker < len(t.Workers) {
		w = t.Workers[worker]
	}
	r.text("worker", w.Name)
	r.text("host", w.Host.Name)
	r.text("interface", w.Host.Interface)
	r.number("link_bits_per_second", float64(w.Host.LinkSpeed))
	for _, m := range analysis.Measures {
		r.number(m.Name+"_mb_per_second", m.Of(w.Probed())/1e6)
	}
	r.text("error", t.Failure())
	for _, m := range analysis.StoreMeasures {
		r.number(m.Name+"_mb_per_second", m.Of(w.Probed())/1e6)
	}
	return r
}

func cpuSeconds(t *resultfile.Trial) (total float64) {
	for _, s := range analysis.Stages(t) {
		total += s.Work().CPUSeconds
	}
	return total
}

func peakRSS(t *resultfile.Trial) (peak int64) {
	for _, w := range t.Workers {
		peak = max(peak, w.PeakRSS)
	}
	return peak
}
