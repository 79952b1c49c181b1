package html

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

// The hues stay apart under the common kinds of colour blindness.
var (
	blue      = rgb(0x3b82c4)
	paleBlue  = rgb(0x93bfe3)
	amber     = rgb(0xeba93f)
	green     = rgb(0x2f9e77)
	red       = rgb(0xc0392b)
	lightGray = rgb(0xc3c9d1)
)

// figure is a chart before it is drawn.
type figure struct {
	title, note string
	legend      []swatch
	plot        plot
}

// swatch names a colour in a figure.
type swatch struct {
	name  string
	color drawing.Color
}

// colorOf returns the colour of a task, and adds it to the legend.
func (f *figure) colorOf(task resultfile.Task) drawing.Color {
	entry := swatch{"other", green}
	switch {
	case task.Outcome == resultfile.Failed:
		entry = swatch{"failed", red}
	case task.Outcome == resultfile.Dropped:
		entry = swatch{"dropped", lightGray}
	case task.Phase == resultfile.Sort, task.Phase == resultfile.Map:
		entry = swatch{string(task.Phase), blue}
	case task.Phase == resultfile.Merge, task.Phase == resultfile.Reduce:
		entry = swatch{string(task.Phase), amber}
	case task.Phase == resultfile.Sample:
		entry.name = string(task.Phase)
	}
	if !slices.Contains(f.legend, entry) {
		f.legend = append(f.legend, entry)
	}
	return entry.color
}

// timedTasks returns the tasks inside the clock by their start. A burn-in keeps no tasks, so there each span of
// the clock stands for one task on every worker.
func timedTasks(t *resultfile.Trial) []resultfile.Task {
	tasks := slices.DeleteFunc(slices.Clone(t.Tasks), func(task resultfile.Task) bool {
		return !task.Phase.Timed() || task.Worker < 0 || task.Worker >= len(t.Workers) || task.End < task.Start
	})
	if len(tasks) == 0 {
		for _, s := range phases.Spans(t) {
			for i := range t.Workers {
				tasks = append(tasks, resultfile.Task{Phase: s.Main(), Worker: i, Start: s.Start, End: s.End})
			}
		}
	}
	slices.SortStableFunc(tasks, func(a, b resultfile.Task) int { return cmp.Compare(a.Start, b.Start) })
	return tasks
}

func timeAxis(t *resultfile.Trial) axis { return axis{Max: t.Seconds, Unit: " s"} }

// timeline has a band for each worker, in which tasks that run at once lie in separate lanes.
func timeline(t *resultfile.Trial, tasks []resultfile.Task) figure {
	const maxBands = 32
	f := figure{title: "Tasks on each worker"}
	byWorker, ends := make([][]resultfile.Task, len(t.Workers)), make([]float64, len(t.Workers))
	for _, task := range tasks {
		byWorker[task.Worker] = append(byWorker[task.Worker], task)
		ends[task.Worker] = max(ends[task.Worker], task.End)
	}
	shown := make([]int, len(t.Workers))
	for i := range shown {
		shown[i] = i
	}
	if len(shown) > maxBands {
		slices.SortStableFunc(shown, func(a, b int) int { return cmp.Compare(ends[b], ends[a]) })
		shown = slices.Concat(shown[:maxBands*3/4], shown[len(shown)-maxBands/4:])
		f.note = fmt.Sprintf("Of %d workers, the %d that ended last, then the %d that ended first.",
			len(t.Workers), maxBands*3/4, maxBands/4)
	}
	if len(tasks) == 0 {
		return f
	}
	bandPixels := min(max(240/len(shown), 20), 56)
	f.plot = plot{Height: 40 + bandPixels*len(shown), X: timeAxis(t), Y: axis{Max: float64(len(shown))}}
	for band, worker := range shown {
		top := float64(len(shown) - band)
		name := doc.Shorten(doc.Printable(report.WorkerName(t.Workers, worker)), 20)
		f.plot.Y.Labels = append(f.plot.Y.Labels, label{At: top - 0.5, Text: name})
		laneOf, lanes := pack(byWorker[worker], bandPixels/3)
		for i, task := range byWorker[worker] {
			height := 0.8 / float64(lanes)
			laneTop := top - 0.1 - height*float64(laneOf[i])
			f.plot.Boxes = append(f.plot.Boxes, box{
				Left: task.Start, Right: task.End, Top: laneTop, Bottom: laneTop - height,
				Color: f.colorOf(task), Apart: true,
			})
		}
	}
	return f
}

// pack gives each task the first lane that is free at its start, or else the one free soonest.
func pack(tasks []resultfile.Task, most int) (laneOf []int, lanes int) {
	var freeAt []float64
	for _, task := range tasks {
		lane := slices.IndexFunc(freeAt, func(at float64) bool { return at <= task.Start })
		switch {
		case lane >= 0:
		case len(freeAt) < most:
			lane = len(freeAt)
			freeAt = append(freeAt, task.End)
		default:
			lane = slices.Index(freeAt, slices.Min(freeAt))
		}
		freeAt[lane] = max(freeAt[lane], task.End)
		laneOf = append(laneOf, lane)
	}
	return laneOf, len(freeAt)
}

// balance shows each partition's size, or each worker's output if the file has no partitions.
func balance(t *resultfile.Trial) figure {
	const mostBars = 200
	f := figure{title: "Partition balance"}
	sizes, unit := t.Partitions, "partition"
	if len(sizes) == 0 && t.Records > 0 {
		f.title = "Output balance"
		unit = "worker"
		for _, w := range t.Workers {
			sizes = append(sizes, w.RecordsOut*(t.Bytes/t.Records))
		}
	}
	if len(sizes) < 2 {
		return f
	}
	owner := map[int]int{}
	for _, task := range t.Tasks {
		if (task.Phase == resultfile.Merge || task.Phase == resultfile.Reduce) && task.Outcome == resultfile.Done {
			owner[task.Index] = task.Worker
		}
	}
	n := float64(len(sizes))
	mean := calc.Sum(sizes, func(size int64) float64 { return float64(size) }) / n
	largest := float64(slices.Max(sizes))
	f.plot = plot{
		Height: 170, X: axis{Max: n}, Y: axis{Max: 1.25 * largest / 1e6, Unit: " MB"},
		Levels: []level{{Right: n, At: mean / 1e6, Text: "even: " + doc.Bytes(mean)}},
	}
	perBar := parallel.DivideUp(len(sizes), mostBars)
	for first := 0; first < len(sizes); first += perBar {
		bar := sizes[first:min(first+perBar, len(sizes))]
		color := paleBlue
		if perBar == 1 && owner[first]%2 == 1 {
			color = blue
		}
		f.plot.Boxes = append(f.plot.Boxes, box{
			Left: float64(first), Right: float64(first + len(bar)), Top: float64(slices.Max(bar)) / 1e6,
			Color: color, Apart: true,
		})
	}
	for i := 0; i < len(sizes); i += parallel.DivideUp(len(sizes), 16) {
		f.plot.X.Labels = append(f.plot.X.Labels, label{At: float64(i) + 0.5, Text: humanize.Comma(int64(i))})
	}
	f.note = fmt.Sprintf("The largest of %s %ss is %.1f%% above an even share.",
		humanize.Comma(int64(len(sizes))), unit, 100*(largest/mean-1))
	if perBar > 1 {
		f.note += fmt.Sprintf(" A bar is the largest of %d.", perBar)
	} else if len(owner) > 0 && len(t.Workers) > 1 {
		f.note += " Neighbouring workers have different shades."
	}
	return f
}
