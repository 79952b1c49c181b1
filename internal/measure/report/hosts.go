package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// hostTable takes the place of the workers' tables for another sorter, of which only each host's counts are known.
func hostTable(t *resultfile.Trial) doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Host", Left: true}, {Title: "CPU\n(s)"}, {Title: "Peak\nmemory"}, {Title: "Disk\nread"},
		{Title: "Disk\nwritten"}, {Title: "Link\nin"}, {Title: "Link\nout"}, {Title: "Records\nout"},
	}}
	hosts := hardware.Uses(t)
	if len(hosts) > maxWorkerRows {
		slices.SortStableFunc(hosts, func(a, b hardware.HostUse) int { return cmp.Compare(b.Busiest(), a.Busiest()) })
		table.Note = fmt.Sprintf("The %d busiest of %d hosts. The result file has them all.",
			standoutWorkers, len(hosts))
		hosts = hosts[:standoutWorkers]
	}
	for _, h := range hosts {
		sum := func(figure func(resultfile.Worker) int64) float64 {
			return calc.Sum(h.Workers, func(i int) float64 { return float64(figure(t.Workers[i])) })
		}
		cpu := calc.Sum(h.Workers, func(i int) float64 { return t.Workers[i].CPUSeconds })
		table.Add("", h.Name, doc.Seconds(cpu, t.Seconds),
			doc.Bytes(sum(func(w resultfile.Worker) int64 { return w.PeakRSS })),
			doc.Bytes(sum(func(w resultfile.Worker) int64 { return w.DiskReadBytes })),
			doc.Bytes(sum(func(w resultfile.Worker) int64 { return w.DiskWriteBytes })),
			doc.Bytes(sum(func(w resultfile.Worker) int64 { return w.Total().LinkIn })),
			doc.Bytes(sum(func(w resultfile.Worker) int64 { return w.Total().LinkOut })),
			count(sum(func(w resultfile.Worker) int64 { return w.RecordsOut })))
	}
	return table
}
