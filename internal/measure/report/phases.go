package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// phaseRow is one line of the phase table.
type phaseRow struct {
	name    string
	seconds float64
	work    resultfile.Work
	ends    []float64 // when each worker was done
	limit   phaseLimit
	tone    doc.Tone
}

func rowOf(p resultfile.Phase) phaseRow {
	row := phaseRow{name: string(p.Name), seconds: p.Seconds, work: p.Work}
	for _, w := range p.Workers {
		row.ends = append(row.ends, w.End)
	}
	return row
}

func spanRows(t *resultfile.Trial, s phases.Span) []phaseRow {
	whole := phaseRow{name: "together", work: s.Work()}
	if len(s.Phases) == 1 {
		whole = rowOf(s.Phases[0])
	}
	whole.seconds = s.Seconds()
	whole.limit = storageLimit(t, s)
	rows := []phaseRow{whole}
	if len(s.Phases) == 1 {
		return rows
	}
	for i, p := range s.Phases {
		row := rowOf(p)
		branch := "├ "
		if i == len(s.Phases)-1 {
			branch = "└ "
		}
		row.name = branch + row.name
		row.tone = doc.Faint
		switch p.Name {
		case resultfile.Shuffled:
			row.limit = linkLimit(t)
		case resultfile.Sync:
			// Much of the synced data went to the disk earlier, so a rate would mislead.
			row.work.Bytes = 0
		}
		rows = append(rows, row)
	}
	return rows
}

// phaseRows returns the rows of the table, and the notes that they need.
func phaseRows(t *resultfile.Trial) (rows []phaseRow, notes []string) {
	spans := phases.Spans(t)
	shuffleStart := t.Phase(resultfile.Shuffled).Start
	for _, s := range spans {
		rows = append(rows, spanRows(t, s)...)
		if early := s.Start - shuffleStart; s.Has(resultfile.Shuffled) && shuffleStart > 0 && early > t.Seconds/100 {
			first := cmp.Or(t.Phase(resultfile.Map).Name, resultfile.Sort)
			notes = append(notes, fmt.Sprintf("The shuffle's first %s overlap the %s.", doc.Duration(early), first))
		}
	}
	rest := max(t.Seconds-calc.Sum(spans, phases.Span.Seconds), 0)
	if len(spans) > 0 && doc.Seconds(rest, t.Seconds) != doc.Seconds(0, t.Seconds) {
		rows = append(rows, phaseRow{name: "other", seconds: rest})
	}
	total := resultfile.Work{Bytes: t.Bytes, CPUSeconds: phases.CPUSeconds(t)}
	rows = append(rows, phaseRow{name: "total", seconds: t.Seconds, work: total, tone: doc.Strong})
	if slices.ContainsFunc(spans, func(s phases.Span) bool { return len(s.Phases) > 1 }) {
		notes = slices.Insert(notes, 0, `Phases under "together" overlap, and count once in the total.`)
	}
	timed := len(rows)
	for _, p := range t.Phases {
		if p.Name.Timed() {
			continue
		}
		row := phaseRow{name: "(" + string(p.Name) + ")", seconds: p.Seconds, work: p.Work, tone: doc.Faint}
		if p.Name == resultfile.Generate {
			rows = slices.Insert(rows, 0, row)
		} else {
			rows = append(rows, row)
		}
	}
	if len(rows) > timed {
		notes = append(notes, "( ) is outside the clock.")
	}
	return rows, notes
}

func phaseTable(t *resultfile.Trial) doc.Table {
	rows, notes := phaseRows(t)
	table := doc.Table{Note: strings.Join(notes, " "), Columns: []doc.Column{
		{Title: "Phase", Left: true}, {Title: "Wall\n(s)"}, {Title: "CPU\n(s)"}, {Title: "Bytes"}, {Title: "MB/s"},
		{Title: "MB/s per\nworker"}, {Title: "First\ndone (s)"}, {Title: "Last\ndone (s)"},
		{Title: "Share of\nlimit", Left: true},
	}}
	workers := t.WorkerCount()
	for _, row := range rows {
		var cpu, bytes, perWorker, first, last string
		rate := float64(row.work.Bytes) / row.seconds
		if row.work.CPUSeconds > 0 {
			cpu = doc.Seconds(row.work.CPUSeconds, t.Seconds)
		}
		if row.work.Bytes > 0 {
			bytes = doc.Bytes(row.work.Bytes)
		}
		if t.Error != nil && row.tone == doc.Strong {
			// A failed trial did not get through its bytes.
			bytes = ""
			rate = 0
		}
		if workers > 1 && t.Settings.IsDsort() {
			perWorker = doc.MB(rate / float64(workers))
		}
		if workers > 1 && len(row.ends) > 0 && t.Settings.IsDsort() {
			first = doc.Seconds(slices.Min(row.ends), t.Seconds)
			last = doc.Seconds(slices.Max(row.ends), t.Seconds)
		}
		table.Add(row.tone, row.name, doc.Seconds(row.seconds, t.Seconds), cpu, bytes, doc.MB(rate),
			perWorker, first, last, row.limit.share(row.seconds))
	}
	return table
}

// phaseLimit is the least time that a row's bytes can take at one probed rate. Zero is unknown.
type phaseLimit struct {
	name    string
	seconds float64
}

func limitOf(name string, bytes int64, rate float64) phaseLimit {
	return phaseLimit{name, max(calc.Ratio(float64(bytes), rate), 0)}
}

// share says how close a row that took so many seconds came to the limit. A row that beat the limit shows 100%.
func (l phaseLimit) share(seconds float64) string {
	percent := doc.Percent(min(l.seconds/seconds, 1))
	if l.seconds == 0 || seconds <= 0 || percent == "" {
		return ""
	}
	return percent + " " + l.name
}

// storageLimit returns the tightest limit of an object store, the disks, the page cache or memory on a span.
func storageLimit(t *resultfile.Trial, s phases.Span) phaseLimit {
	isFirstPass := s.Has(resultfile.Sort, resultfile.Map)
	isSecondPass := s.Has(resultfile.Merge, resultfile.Reduce)
	limits := hardware.TotalLimits(t.Workers)
	work := s.Work()
	read, written := s.DeviceBytes(t.DeviceEvidence())
	switch {
	case !isFirstPass && !isSecondPass:
	case isFirstPass && t.Store.Read > work.ReadBytes/2:
		return limitOf("store get", work.ReadBytes, limits.StoreGet)
	case isSecondPass && t.Store.Written > 0:
		return limitOf("store put", t.Store.Written, limits.StorePut)
	case !limits.NoDevice && (read > 0 || written > 0):
		all := []phaseLimit{
			limitOf("disk read", read, limits.DiskRead), limitOf("disk write", written, limits.DiskWrite),
		}
		if min(read, written) > max(read, written)/10 {
			all = append(all, limitOf("disk r+w", read+written, limits.DiskMixed))
		}
		return slices.MaxFunc(all, func(a, b phaseLimit) int { return cmp.Compare(a.seconds, b.seconds) })
	case work.WriteBytes > 0:
		return limitOf("cache copy", work.WriteBytes, limits.CacheCopy)
	case work.ReadBytes > 0:
		return limitOf("memory copy", work.Bytes, limits.Memory)
	}
	return phaseLimit{}
}

// linkLimit returns the limit on the shuffle, which is the links' probed rate with the fastest transport.
func linkLimit(t *resultfile.Trial) phaseLimit {
	name := "link"
	if hardware.OnLoopback(t.Workers) {
		name = "loopback"
	}
	return limitOf(name, t.Shuffle.WireBytes, hardware.TotalLimits(t.Workers).Link())
}
