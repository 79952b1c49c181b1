package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/analysis"
	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
)

// History is one setup's trials in several files, in order of time.
type History struct {
	Title  string
	Points []Point
}

// Point is one file's trials in a history.
type Point struct {
	File *resultfile.File
	resultfile.Series
}

func started(f resultfile.File) string {
	if len(f.Trials) == 0 {
		return ""
	}
	return f.Trials[0].Started
}

// Histories groups the files' trials by setup. Unless all files tell when they ran, they stay in the order given.
// A probe is a series without trials.
func Histories(files []resultfile.File) (all []History) {
	files = slices.Clone(files)
	if !slices.ContainsFunc(files, func(f resultfile.File) bool { return started(f) == "" }) {
		slices.SortStableFunc(files, func(a, b resultfile.File) int { return cmp.Compare(started(a), started(b)) })
	}
	type key struct {
		resultfile.Setup
		nth int
	}
	index := map[key]int{}
	for i := range files {
		series, seen := files[i].Series(), map[resultfile.Setup]int{}
		if probedWorkers(&files[i]) != nil && len(series) == 0 {
			series = []resultfile.Series{{}}
		}
		for _, s := range series {
			k := key{onAnyHardware(s.Setup), seen[onAnyHardware(s.Setup)]}
			seen[k.Setup]++
			if _, known := index[k]; !known {
				index[k], all = len(all), append(all, History{Title: "Probes"})
				if s.Job != "" {
					all[index[k]].Title = setupName(s.Setup)
				}
			}
			all[index[k]].Points = append(all[index[k]].Points, Point{&files[i], s})
		}
	}
	return all
}

// Name returns what tells a point from the others: its label, or else its file's name.
func (p Point) Name() string { return cmp.Or(p.File.Label, filepath.Base(p.File.Name)) }

// HistoryDoc has a table for each history.
func HistoryDoc(all []History) (d doc.Doc) {
	for _, h := range all {
		table := doc.Table{Columns: []doc.Column{
			{Title: "Result", Left: true}, {Title: "Day", Left: true}, {Title: "Version", Left: true},
		}}
		titles, cells := []string{"Trials", "Median\n(s)", "MB/s", "Change", "Against the\none before"}, h.timeCells
		if h.Points[0].Job == "" {
			titles, cells = nil, h.probeCells
			for _, m := range analysis.AllMeasures {
				titles = append(titles, measureTitle(m, "\n"))
			}
			table.Note = "In MB/s, summed over all workers."
		}
		for _, title := range titles {
			table.Columns = append(table.Columns, doc.Column{Title: title})
		}
		for i, p := range h.Points {
			day, _, _ := strings.Cut(started(*p.File), "T")
			table.Add("", append([]string{p.Name(), day, doc.Shorten(p.File.Version, 16)}, cells(i)...)...)
		}
		d = append(d, doc.Heading{Title: h.Title}, table)
	}
	return d
}

func (h History) timeCells(i int) []string {
	p := h.Points[i]
	if len(p.Good) == 0 {
		return []string{"failed"}
	}
	cells := []string{fmt.Sprint(len(p.Good)), doc.Number(medianSeconds(p.Series)), doc.MB(Rate(p.Series))}
	if i == 0 || len(h.Points[i-1].Good) == 0 {
		return cells
	}
	pair := Pair{Old: h.Points[i-1].Series, New: p.Series}
	answer, _ := pair.answer(DefaultThreshold)
	return append(cells, signedPercent(100*(medianSeconds(pair.New)/medianSeconds(pair.Old)-1)), string(answer))
}

func (h History) probeCells(i int) (cells []string) {
	total := analysis.ClusterLimits(probedWorkers(h.Points[i].File))
	for _, m := range analysis.AllMeasures {
		cells = append(cells, doc.MB(m.Of(total)))
	}
	return cells
}
