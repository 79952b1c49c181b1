package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	maxWorkerRows   = 16 // past this, a table names only the workers that stand out
	standoutWorkers = 8
)

// workerRow is a worker, with the figures that come from its trial.
type workerRow struct {
	resultfile.Worker
	seconds, bytes float64 // of its own part
}

// measure is a column of figures, one for each worker.
type measure struct {
	title  string
	value  func(workerRow) float64
	format func(float64) string
}

func count(value float64) string { return humanize.CommafWithDigits(value, 0) }

// workerTable lists the workers, or only the first few by rank with a summary of all. It also returns the workers
// that it shows. A measure that is zero for every worker is left out, unless it is among the first keep measures.
func workerTable(
	t *resultfile.Trial, measures []measure, keep int, rank func(a, b int) int, ranked string,
) (table doc.Table, shown []int) {
	var workers []workerRow
	for i, seconds := range phases.OwnSeconds(t) {
		w := t.Workers[i]
		workers = append(workers, workerRow{w, seconds, float64(t.Bytes) * float64(w.RecordsIn) / float64(t.Records)})
	}
	measures = slices.Concat(measures[:keep], calc.Filter(measures[keep:], func(m measure) bool {
		return slices.ContainsFunc(workers, func(w workerRow) bool { return m.value(w) != 0 })
	}))
	table.Columns = []doc.Column{{Title: "Worker", Left: true}}
	for _, m := range measures {
		table.Columns = append(table.Columns, doc.Column{Title: m.title})
	}
	addRow := func(tone doc.Tone, name string, value func(measure) float64) {
		cells := []string{name}
		for _, m := range measures {
			cells = append(cells, m.format(value(m)))
		}
		table.Add(tone, cells...)
	}
	for i := range workers {
		shown = append(shown, i)
	}
	if len(workers) > maxWorkerRows {
		slices.SortStableFunc(shown, rank)
		shown = shown[:standoutWorkers]
		table.Note = fmt.Sprintf("%d of %d workers, %s. The result file has them all.",
			len(shown), len(workers), ranked)
	}
	for _, i := range shown {
		addRow("", WorkerName(t.Workers, i), func(m measure) float64 { return m.value(workers[i]) })
	}
	if len(shown) < len(workers) {
		for i, name := range []string{"least", "median", "most"} {
			quantile := func(m measure) float64 { return calc.Sample(workers, m.value).Quantile(float64(i) / 2) }
			addRow(doc.Faint, name, quantile)
		}
	}
	return table, shown
}

// WorkerName returns the number and name by which reports know a worker.
func WorkerName(workers []resultfile.Worker, i int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", i, workers[i].Label()))
}

// addLinks adds each shown worker's interface and its speed to a table from workerTable.
func addLinks(table *doc.Table, workers []resultfile.Worker, shown []int) {
	table.Columns = append(table.Columns, doc.Column{Title: "Link", Left: true})
	for row, i := range shown {
		host := workers[i].Host
		link := host.Interface
		if len(host.Members) > 0 {
			link += " over " + resultfile.PartNames(host.Members)
		}
		if host.LinkSpeed > 0 {
			link += " " + doc.Bits(host.LinkSpeed)
		}
		table.Rows[row].Cells = append(table.Rows[row].Cells, strings.TrimSpace(link))
	}
}

func workerTables(t *resultfile.Trial) doc.Doc {
	if !t.Settings.IsDsort() {
		return doc.Doc{hostTable(t)}
	}
	ends := phases.OwnSeconds(t)
	inSeconds := func(seconds float64) string { return doc.Seconds(seconds, t.Seconds) }
	trouble := func(i int) int { return t.Workers[i].Retries + t.Workers[i].Restarts }
	work, _ := workerTable(t, []measure{
		{"Time\n(s)", func(w workerRow) float64 { return w.seconds }, inSeconds},
		{"CPU\n(s)", func(w workerRow) float64 { return w.CPUSeconds }, inSeconds},
		{"MB/s", func(w workerRow) float64 { return w.bytes / w.seconds }, doc.MB},
		{"Records\nin", func(w workerRow) float64 { return float64(w.RecordsIn) }, count},
		{"Records\nout", func(w workerRow) float64 { return float64(w.RecordsOut) }, count},
		{"Peak\nRSS", func(w workerRow) float64 { return float64(w.PeakRSS) }, doc.Bytes[float64]},
		{"Disk\nread", func(w workerRow) float64 { return float64(w.DiskReadBytes) }, doc.Bytes[float64]},
		{"Disk\nwritten", func(w workerRow) float64 { return float64(w.DiskWriteBytes) }, doc.Bytes[float64]},
		{"Retries", func(w workerRow) float64 { return float64(w.Retries) }, count},
		{"Restarts", func(w workerRow) float64 { return float64(w.Restarts) }, count},
	}, 8, func(a, b int) int {
		return cmp.Or(cmp.Compare(trouble(b), trouble(a)), cmp.Compare(ends[b], ends[a]))
	}, "those with retries and the slowest first")
	// Over loopback, the line on the shuffle says enough, unless packets were lost.
	isNews := func(w resultfile.Worker) bool {
		return w.WireInBytes+w.WireOutBytes > 0 && (!w.Host.Loopback || w.LostPackets+w.DroppedPackets > 0)
	}
	if !slices.ContainsFunc(t.Workers, isNews) {
		return doc.Doc{work}
	}
	network, shown := workerTable(t, []measure{
		{"Wire in", func(w workerRow) float64 { return float64(w.WireInBytes) }, doc.Bytes[float64]},
		{"Wire out", func(w workerRow) float64 { return float64(w.WireOutBytes) }, doc.Bytes[float64]},
		{"Lost packets", func(w workerRow) float64 { return float64(w.LostPackets) }, count},
		{"Dropped by\nreceivers", func(w workerRow) float64 { return float64(w.DroppedPackets) }, count},
	}, 3, func(a, b int) int {
		return cmp.Compare(t.Workers[b].LostPackets, t.Workers[a].LostPackets)
	}, "those that lost the most packets first")
	addLinks(&network, t.Workers, shown)
	return doc.Doc{work, network}
}

// isUneventful reports whether a trial's few workers shared one host, and none lost a task or a packet.
func isUneventful(t *resultfile.Trial) bool {
	const fewWorkers = 2
	return t.Settings.IsDsort() && t.Failure() == "" && len(t.Workers) == fewWorkers &&
		!slices.ContainsFunc(t.Workers, func(w resultfile.Worker) bool {
			return !w.Host.Loopback || w.Retries+w.Restarts > 0 || w.LostPackets+w.DroppedPackets > 0
		})
}

// workersFact stands for the tables of an uneventful trial's workers.
func workersFact(t *resultfile.Trial) doc.Fact {
	peak := calc.Max(t.Workers, func(w resultfile.Worker) float64 { return float64(w.PeakRSS) })
	read := calc.Sum(t.Workers, func(w resultfile.Worker) float64 { return float64(w.DiskReadBytes) })
	written := calc.Sum(t.Workers, func(w resultfile.Worker) float64 { return float64(w.DiskWriteBytes) })
	return doc.Fact{Label: "Workers", Text: fmt.Sprintf("peak memory %s each; from the disks %s, and to them %s",
		doc.Bytes(peak), doc.Bytes(read), doc.Bytes(written))}
}

func hardwareFacts(workers []resultfile.Worker) doc.Facts {
	const most = 3
	kinds := doc.Few(describe.Hardware(workers), most, "more kinds")
	if len(kinds) == 0 {
		return nil
	}
	return slices.Concat(doc.Facts{{Label: "Hardware", Text: strings.Join(kinds, "; ")}},
		numaFacts(workers), diskFacts(workers))
}

func numaFacts(workers []resultfile.Worker) doc.Facts {
	placed := 0
	for _, w := range workers {
		if w.NUMANode != nil {
			placed++
		}
	}
	if placed == 0 {
		return nil
	}
	return doc.Facts{{Label: "NUMA", Text: fmt.Sprintf(
		"%d of %d workers each ran on the cores and memory of one node", placed, len(workers))}}
}

// diskFacts says what is behind the first worker's directories, and whose disk rates are not a device's.
func diskFacts(workers []resultfile.Worker) (facts doc.Facts) {
	if len(workers) > 0 && len(workers[0].Dirs) > 0 {
		var text []string
		for _, dir := range workers[0].Dirs {
			text = append(text, dir.String())
		}
		differs := func(w resultfile.Worker) bool {
			return !slices.EqualFunc(w.Dirs, workers[0].Dirs, func(a, b resultfile.Dir) bool {
				return a.String() == b.String()
			})
		}
		if slices.ContainsFunc(workers, differs) {
			text = append(text, "other workers' differ, and are in the result file")
		}
		facts = append(facts, doc.Fact{Label: "Disks", Text: strings.Join(text, "; ")})
	}
	if i := slices.IndexFunc(workers, func(w resultfile.Worker) bool { return w.Probed().NoDevice }); i >= 0 {
		facts = append(facts, doc.Fact{Label: "Warning", Tone: doc.Bad, Text: fmt.Sprintf(
			"the probe's bytes were not seen to pass a device, first on worker %s; the disk rates may be memory's.",
			WorkerName(workers, i))})
	}
	return facts
}
