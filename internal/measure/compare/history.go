package compare

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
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
	// before is the latest earlier point with measurements, if there is one, and mismatches is what has changed since.
	before     *Point
	mismatches []mismatch
	// first is the earliest point that a gate could judge by, unless that is this point or the one before.
	first *Point
}

// HasOtherConditions reports whether the hardware, the input, the memory or the threads changed at this point.
func (p Point) HasOtherConditions() bool { return len(p.mismatches) > 0 }

func (p Point) isProbe() bool { return p.Job == "" }

func (p Point) canBeBaseline() bool { return len(p.Good) >= MinTrials && !p.File.Unfinished }

// link sets each point that has measurements against the last such point before it, and against the first.
func link(points []Point) {
	var before, first *Point
	for i := range points {
		p := &points[i]
		switch {
		case !p.isProbe() && len(p.Good) == 0:
			continue
		case before == nil:
		case p.isProbe():
			p.mismatches = hardwareMismatch(probedWorkers(before.File), probedWorkers(p.File))
		default:
			p.mismatches = Pair{Old: before.Series, New: p.Series}.mismatches()
		}
		p.before = before
		if first != before {
			p.first = first
		}
		if first == nil && p.canBeBaseline() {
			first = p
		}
		before = p
	}
}

func started(f resultfile.File) string {
	if len(f.Trials) == 0 {
		return ""
	}
	return f.Trials[0].Started
}

// inOrderOfTime returns a sorted copy of the files. Unless they all tell when they ran, they keep the order given.
func inOrderOfTime(files []resultfile.File) []resultfile.File {
	files = slices.Clone(files)
	if !slices.ContainsFunc(files, func(f resultfile.File) bool { return started(f) == "" }) {
		slices.SortStableFunc(files, func(a, b resultfile.File) int { return cmp.Compare(started(a), started(b)) })
	}
	return files
}

// Latest compares the latest of two or more results with the one before it. It also pairs each configuration with its
// first result, which shows a slowdown that came in steps too small to notice.
func Latest(files []resultfile.File) Comparison {
	files = inOrderOfTime(files)
	latest := &files[len(files)-1]
	previous := &files[len(files)-2]
	c := Files(*previous, *latest)
	c.isOfHistory = true
	for _, h := range histories(files) {
		last := h.Points[len(h.Points)-1]
		i := slices.IndexFunc(h.Points, Point.canBeBaseline)
		if last.File != latest || i < 0 || h.Points[i].File == latest || h.Points[i].File == previous {
			continue
		}
		first := &h.Points[i]
		p := Pair{Old: first.Series, New: last.Series, first: first}
		c.Pairs = append(c.Pairs, p)
		c.checkConditions(p)
		c.checkDisturbed(Inconclusive, p.oldName(), first.File)
	}
	return c
}

// Histories groups the files' trials by setup, in order of time. A probe is a series without trials.
func Histories(files []resultfile.File) []History { return histories(inOrderOfTime(files)) }

func histories(files []resultfile.File) (all []History) {
	type key struct {
		resultfile.Setup
		nth int // among the series of a file that sweeps memory or threads
	}
	index := map[key]int{}
	for i := range files {
		series := files[i].Series()
		seen := map[resultfile.Setup]int{}
		if probedWorkers(&files[i]) != nil && len(series) == 0 {
			series = []resultfile.Series{{}}
		}
		for _, s := range series {
			// Memory and threads follow the hardware by default, so a history goes on when they change.
			setup := s.Setup
			setup.Memory = 0
			setup.Threads = 0
			k := key{setup, seen[setup]}
			seen[setup]++
			if _, known := index[k]; !known {
				index[k] = len(all)
				all = append(all, History{Title: "Probes"})
				if s.Job != "" {
					all[index[k]].Title = describe.Job(s.Setup)
				}
			}
			all[index[k]].Points = append(all[index[k]].Points, Point{File: &files[i], Series: s})
		}
	}
	for _, h := range all {
		link(h.Points)
	}
	return all
}

// Name returns what tells a point from the others: its label, or else its file's name.
func (p Point) Name() string { return resultName(p.File) }

func resultName(f *resultfile.File) string { return cmp.Or(f.Label, filepath.Base(f.Name)) }

// HistoryDoc has a table for each history, and below the table the details of each change of conditions.
func HistoryDoc(all []History) (d doc.Doc) {
	for _, h := range all {
		table := doc.Table{Columns: []doc.Column{
			{Title: "Result", Left: true}, {Title: "Day", Left: true}, {Title: "Version", Left: true},
			{Title: "Note", Left: true},
		}}
		titles := []string{"Trials", "Median\n(s)", "MB/s", "Change", "Against the\none before", "Interval"}
		cells := Point.timeCells
		if h.Points[0].isProbe() {
			titles = nil
			cells = Point.probeCells
			for _, m := range hardware.Measures {
				titles = append(titles, m.Title("\n"))
			}
			table.Note = "In MB/s, summed over all workers."
		}
		for _, title := range titles {
			table.Columns = append(table.Columns, doc.Column{Title: title})
		}
		var changes doc.Facts
		for _, p := range h.Points {
			day, _, _ := strings.Cut(started(*p.File), "T")
			table.Add("", append([]string{p.Name(), day, doc.Shorten(p.File.Version, 16), p.note()}, cells(p)...)...)
			for _, m := range p.mismatches {
				text := fmt.Sprintf("%s: %s in %s, %s in %s", m.condition, m.older, p.before.Name(), m.newer, p.Name())
				changes = append(changes, doc.Fact{Label: "Differs", Text: text, Tone: doc.Bad})
			}
		}
		d = append(d, doc.Heading{Title: h.Title}, table, h.driftTable(), changes)
	}
	return d
}

// note marks a point whose figures cannot be taken at face value.
func (p Point) note() string {
	var marks []string
	if p.File.Unfinished {
		marks = append(marks, "unfinished")
	}
	var conditions []string
	for _, m := range p.mismatches {
		conditions = append(conditions, string(m.condition))
	}
	if len(conditions) > 0 {
		marks = append(marks, "other "+strings.Join(conditions, ", "))
	}
	return strings.Join(marks, "; ")
}

func (p Point) timeCells() []string {
	if len(p.Good) == 0 {
		return []string{"failed"}
	}
	cells := []string{describe.TrialCount(p.Series), doc.Number(p.MedianSeconds()), doc.MB(p.Rate())}
	if p.before == nil {
		return cells
	}
	return append(cells, p.changeCells(p.before)...)
}

// changeCells returns the change since an earlier point, its answer and its interval.
func (p Point) changeCells(earlier *Point) []string {
	pair := Pair{Old: earlier.Series, New: p.Series}
	change := pair.change(Time)
	answer, _ := pair.answer(Time, DefaultThreshold)
	return []string{signedPercent(change.Percent), string(answer), change.Interval()}
}

// driftTable sets each later result against the first.
func (h History) driftTable() doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result", Left: true}, {Title: "First result", Left: true}, {Title: "Change"},
		{Title: "Against the first"}, {Title: "Interval"},
	}}
	for _, p := range h.Points {
		if p.first != nil {
			table.Add("", append([]string{p.Name(), p.first.Name()}, p.changeCells(p.first)...)...)
		}
	}
	return table
}

func (p Point) probeCells() (cells []string) {
	total := hardware.TotalLimits(probedWorkers(p.File))
	for _, m := range hardware.Measures {
		cells = append(cells, doc.MB(m.Of(total)))
	}
	return cells
}
