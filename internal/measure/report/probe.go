package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

func limitsDoc(workers []resultfile.Worker) doc.Doc {
	var measures []measure
	for _, m := range hardware.Measures {
		measures = append(measures,
			measure{m.Title("\n"), func(w workerRow) float64 { return m.Of(w.Probed()) }, doc.MB})
	}
	table, shown := workerTable(&resultfile.Trial{Workers: workers}, measures, len(measures), func(a, b int) int {
		return cmp.Compare(workers[a].Probed().DiskWrite, workers[b].Probed().DiskWrite)
	}, "the slowest disks first")
	addLinks(&table, workers, shown)
	total := hardware.TotalLimits(workers)
	if len(workers) > 1 {
		cells := []string{"total"}
		for _, m := range hardware.Measures {
			cells = append(cells, doc.MB(m.Of(total)))
		}
		table.Add(doc.Strong, cells...)
	}
	facts := hardwareFacts(workers)
	if advice := hardware.SlowQUIC(total); advice != "" {
		facts = append(facts, doc.Fact{Label: "Transport", Text: advice + "."})
	}
	facts = slices.Concat(facts, pathFacts(workers), unsteadyFacts(workers, false))
	heading := doc.Heading{Title: "Limits of " + english.Plural(len(workers), "worker", "") + ", in MB/s"}
	if len(workers) > 1 {
		heading.Detail = "All were measured at once, so workers that share hardware each show their share of it."
	}
	return doc.Doc{heading, table, diskTable(workers), facts}
}

// diskTable has the slowest disks, if a worker has several.
func diskTable(workers []resultfile.Worker) doc.Table {
	type row struct {
		worker int
		resultfile.DiskLimits
	}
	var rows []row
	for i, w := range workers {
		for _, disk := range w.Probed().Disks {
			rows = append(rows, row{i, disk})
		}
	}
	table := doc.Table{Columns: []doc.Column{
		{Title: "Worker", Left: true}, {Title: "Disk", Left: true}, {Title: "Read"}, {Title: "Write"},
		{Title: "Read\n+ write"},
		{Title: "Read\nalone"}, {Title: "Write\nalone"},
	}, Note: "A disk that is faster alone shares a controller, a bus or a quota with the others."}
	if len(rows) <= len(workers) {
		return table
	}
	if len(rows) > maxWorkerRows {
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.DiskWrite, b.DiskWrite) })
		table.Note = fmt.Sprintf("The slowest %d of %d disks. %s", standoutWorkers, len(rows), table.Note)
		rows = rows[:standoutWorkers]
	}
	for _, r := range rows {
		table.Add("", WorkerName(workers, r.worker), r.Path, doc.MB(r.DiskRead), doc.MB(r.DiskWrite),
			doc.MB(r.DiskMixed),
			doc.MB(r.ReadAlone), doc.MB(r.WriteAlone))
	}
	return table
}

func pathFacts(workers []resultfile.Worker) doc.Facts {
	var paths []resultfile.PathLimit
	for _, w := range workers {
		paths = append(paths, w.Probed().Paths...)
	}
	if len(paths) == 0 {
		return nil
	}
	rates := calc.Sample(paths, func(p resultfile.PathLimit) float64 { return p.Rate })
	return doc.Facts{{Label: "Pairs", Text: fmt.Sprintf(
		"%d paths from one host to another, on TCP: least %s, median %s, most %s MB/s", len(paths),
		doc.MB(rates.Quantile(0)), doc.MB(rates.Quantile(0.5)), doc.MB(rates.Quantile(1)))}}
}

// unsteadyFacts names each measure that did not hold, with the first worker on which that happened.
func unsteadyFacts(workers []resultfile.Worker, onlyBursts bool) (facts doc.Facts) {
	type kind struct {
		measure string
		burst   bool
	}
	seen := map[kind]bool{}
	for i, w := range workers {
		for _, u := range w.Probed().Unsteady {
			if seen[kind{u.Measure, u.Burst}] || onlyBursts && !u.Burst {
				continue
			}
			seen[kind{u.Measure, u.Burst}] = true
			label := "Unsteady"
			format := "the probe's %s on worker %s went from %s to %s MB/s, and did not settle."
			if u.Burst {
				label = "Burst"
				format = "the probe's %s on worker %s began at %s MB/s and fell to %s, which is the limit."
			}
			text := fmt.Sprintf(format, u.Measure, WorkerName(workers, i), doc.MB(u.First), doc.MB(u.Last))
			facts = append(facts, doc.Fact{Label: label, Text: text})
		}
	}
	return facts.Bounded()
}
