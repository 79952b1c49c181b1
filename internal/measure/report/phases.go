package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// phaseRow is one line of the phase table.
type phaseRow struct {
	name    string
	seconds float64
	work    resultfile.Work
	ends    []float64 // when each worker was done
	limit   analysis.Floor
	tone    doc.Tone
}

func rowOf(p resultfile.Phase) phaseRow {
	row := phaseRow{name: string(p.Name), seconds: p.Seconds, work: p.Work}
	for _, w := range p.Workers {
		row.ends = append(row.ends, w.End)
	}
	return row
}

func stageRows(t *resultfile.Trial, s analysis.Stage) []phaseRow {
	whole := phaseRow{name: "together", work: s.Work()}
	if len(s.Phases) == 1 {
		whole = rowOf(s.Phases[0])
	}
	whole.seconds, whole.limit = s.Seconds(), analysis.StorageFloor(t, s)
	rows := []phaseRow{whole}
	if len(s.Phases) == 1 {
		return rows
	}
	for i, p := range s.Phases {
		row, branch := rowOf(p), "├ "
		if i == len(s.Phases)-1 {
			branch = "└ "
		}
		row.name, row.tone = branch+row.name, doc.Faint
		switch p.Name {
		case resultfile.Shuffled:
			row.limit = analysis.LinkFloor(t)
		case resultfile.Sync:
			// Much of what it syncs went to the disk earlier, so a rate would mislead.
			row.work.Bytes = 0
		}
		rows = append(rows, row)
	}
	return rows
}

// phaseRows returns the rows of the table, and the notes that they need.
func phaseRows(t *resultfile.Trial) (rows []phaseRow, notes []string) {
	stages := analysis.Stages(t)
	for _, s := range stages {
		rows = append(rows, stageRows(t, s)...)
		if early := s.HeadStart(t); early > t.Seconds/100 {
			first := cmp.Or(t.Phase(resultfile.Map).Name, resultfile.Sort)
			notes = append(notes, fmt.Sprintf("The shuffle's first %s overlap the %s.", doc.Duration(early), first))
		}
	}
	if rest := analysis.Unstaged(t); len(stages) > 0 && doc.Seconds(rest, t.Seconds) != doc.Seconds(0, t.Seconds) {
		rows = append(rows, phaseRow{name: "other", seconds: rest})
	}
	total := resultfile.Work{Bytes: t.Bytes, CPUSeconds: cpuSeconds(t)}
	rows = append(rows, phaseRow{name: "total", seconds: t.Seconds, work: total, tone: doc.Strong})
	if slices.ContainsFunc(stages, func(s analysis.Stage) bool { return len(s.Phases) > 1 }) {
		notes = slices.Insert(notes, 0, `Phases under "together" overlap, and count once in the total.`)
	}
	timed := len(rows)
	for _, p := range t.Phases {
		if p.Name.Timed() {
			continue
		}
		row := rowOf(p)
		row.name, row.ends, row.tone = "("+row.name+")", nil, doc.Faint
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
	workers := analysis.WorkerCount(t)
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
			bytes, rate = "", 0 // it did not get through them
		}
		if workers > 1 {
			perWorker = doc.MB(rate / float64(workers))
		}
		if workers > 1 && len(row.ends) > 0 {
			first, last = doc.Seconds(slices.Min(row.ends), t.Seconds), doc.Seconds(slices.Max(row.ends), t.Seconds)
		}
		table.Add(row.tone, row.name, doc.Seconds(row.seconds, t.Seconds), cpu, bytes, doc.MB(rate),
			perWorker, first, last, row.limit.Share(row.seconds))
	}
	return table
}
