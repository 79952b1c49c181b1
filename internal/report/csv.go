package report

import (
	"encoding/csv"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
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
func CSV(w io.Writer, f resultfile.File) error {
	var rows []csvRow
	for i := range f.Trials {
		if f.Trials[i].Settings.Job != resultfile.ProbeJob {
			rows = append(rows, trialRow(&f, i))
		}
	}
	if len(rows) == 0 {
		for _, t := range f.Trials {
			rows = append(rows, probeRows(&t)...)
		}
	}
	var records [][]string
	for i, row := range rows {
		if i == 0 {
			records = append(records, row.names)
		}
		records = append(records, row.cells)
	}
	return csv.NewWriter(w).WriteAll(records)
}

// Phases lists every phase, in the order in which they start.
var Phases = append(append([]resultfile.PhaseName{resultfile.Generate}, phaseOrder...), resultfile.Validate)

func trialRow(f *resultfile.File, i int) csvRow {
	t, r := &f.Trials[i], csvRow{}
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
	r.text("bottleneck", string(Judge(t).Cause))
	r.text("error", t.Failure())
	r.text("started", t.Started)
	r.text("label", f.Label)
	r.text("version", f.Version)
	r.text("hardware", strings.Join(Hardware(t.Workers), "; "))
	return r
}

func probeRows(t *resultfile.Trial) []csvRow {
	rows := make([]csvRow, max(len(t.Workers), 1))
	for i := range rows {
		var w resultfile.Worker
		if i < len(t.Workers) {
			w = t.Workers[i]
		}
		r := &rows[i]
		r.text("worker", w.Name)
		r.text("host", w.Host.Name)
		r.text("interface", w.Host.Interface)
		r.number("link_bits_per_second", float64(w.Host.LinkSpeed))
		for _, m := range limitMeasures {
			r.number(m.key("_")+"_mb_per_second", m.value(w)/1e6)
		}
		r.text("error", t.Failure())
	}
	return rows
}

func cpuSeconds(t *resultfile.Trial) (total float64) {
	for _, s := range Stages(t) {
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
