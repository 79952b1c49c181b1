package html

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// layer is one of the series that a chart stacks.
type layer struct {
	swatch
	of func(*resultfile.Timeline) meter.Numbers
}

// measured returns charts of the workers' timelines, each summed over all workers.
func measured(t *resultfile.Trial) []figure {
	limits := hardware.TotalLimits(t.Workers)
	perSecond := 1 / 1e3 / t.Step // turns a step's kB into MB/s, and its CPU milliseconds into cores
	disks := stack(t, "Disks", " MB/s", perSecond,
		layer{swatch{"read", blue}, func(l *resultfile.Timeline) meter.Numbers { return l.DiskRead }},
		layer{swatch{"written", amber}, func(l *resultfile.Timeline) meter.Numbers { return l.DiskWritten }})
	disks.note = "What passed the devices, summed over all hosts. A dashed line is a probed limit."
	users, memory := "dsort's workers", "resident"
	if !t.Settings.IsDsort() {
		users = "all programs"
		memory = "more than at the start"
	}
	if merging := t.Phase(resultfile.Merge).Start; t.Phase(resultfile.Sort).WriteBytes > 0 || !t.Settings.IsDsort() {
		disks.addLimit(0, t.Seconds, "read and write", limits.DiskMixed)
	} else {
		disks.addLimit(0, merging, "read", limits.DiskRead)
		disks.addLimit(merging, t.Seconds, "write", limits.DiskWrite)
	}
	links := stack(t, "Links", " MB/s", perSecond,
		layer{swatch{"received", green}, func(l *resultfile.Timeline) meter.Numbers { return l.LinkIn }})
	links.note = "What passed the interfaces, with packets' headers, which the limit leaves out."
	if !hardware.OnLoopback(t.Workers) {
		links.addLimit(0, t.Seconds, "links", limits.Link())
	}
	return []figure{
		disks, links,
		stack(t, "CPU", " cores", perSecond,
			layer{swatch{users, blue}, func(l *resultfile.Timeline) meter.Numbers { return l.CPU }}),
		stack(t, "Memory", " MB", 1/1e3,
			layer{swatch{memory, paleBlue}, func(l *resultfile.Timeline) meter.Numbers { return l.Memory }}),
	}
}

// stack draws a column for each step, whose layers are the workers' counts times a factor.
func stack(t *resultfile.Trial, title, unit string, factor float64, layers ...layer) figure {
	const maxSteps = 1024 // far more than a job keeps
	f := figure{title: title, plot: plot{Height: 150, X: timeAxis(t), Y: axis{Unit: unit}}}
	var tops [maxSteps]float64
	for _, l := range layers {
		f.legend = append(f.legend, l.swatch)
		bottoms := tops
		for _, w := range t.Workers {
			counts := l.of(cmp.Or(w.Timeline, &resultfile.Timeline{}))
			for i, count := range counts[:min(len(counts), maxSteps)] {
				tops[i] += factor * float64(max(count, 0))
			}
		}
		for i, top := range tops {
			if top > bottoms[i] {
				f.plot.Boxes = append(f.plot.Boxes, box{
					Left: float64(i) * t.Step, Right: float64(i+1) * t.Step, Bottom: bottoms[i], Top: top,
					Color: l.color,
				})
			}
		}
	}
	f.plot.Y.Max = 1.25 * slices.Max(tops[:])
	return f
}

// addLimit draws a rate from one time to another.
func (f *figure) addLimit(from, to float64, name string, rate float64) {
	if doc.MB(rate) == "" {
		return
	}
	at := rate / 1e6
	f.plot.Levels = append(f.plot.Levels,
		level{Left: from, Right: to, At: at, Text: name + " " + doc.MB(rate) + " MB/s"})
	// A limit far above would flatten the rest.
	if at < 3*f.plot.Y.Max {
		f.plot.Y.Max = max(f.plot.Y.Max, 1.25*at)
	}
}
