package html

import (
	"slices"
	"strconv"

	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// maxBars bounds the configurations in a chart.
	maxBars = 64
	// barMiddle is how far down its row a bar lies.
	barMiddle = 0.7
)

// charted returns the first of a sweep's configurations, as many as a chart has room for.
func charted(all []resultfile.Series) []resultfile.Series { return all[:min(len(all), maxBars)] }

// bars returns a chart with a row for each name, for the caller to fill from the top.
func bars(names []string, title, unit string) figure {
	f := figure{
		title: title, plot: plot{Height: 40 + 40*len(names), X: axis{Unit: unit}, Y: axis{Max: float64(len(names))}},
	}
	for i, name := range names {
		// A name stands above its bar, where it has room in any font.
		middle := f.plot.Y.Max - float64(i) - barMiddle
		f.plot.Y.Labels = append(f.plot.Y.Labels, label{At: middle, Text: strconv.Itoa(i + 1)})
		f.plot.Levels = append(f.plot.Levels, level{At: middle + 0.2, Text: doc.Shorten(doc.Printable(name), 100)})
	}
	return f
}

func (f *figure) addBar(row int, from, to, thickness float64, color drawing.Color) {
	if doc.Number(to) == "" {
		return
	}
	middle := f.plot.Y.Max - float64(row) - barMiddle
	f.plot.Boxes = append(f.plot.Boxes,
		box{Left: from, Right: to, Bottom: middle - thickness/2, Top: middle + thickness/2, Color: color})
	f.plot.X.Max = max(f.plot.X.Max, 1.05*to)
}

// Bar is the median and the range of some figures.
type Bar struct {
	Name                string
	Median, Least, Most float64
}

func (f *figure) addRange(row int, b Bar, color drawing.Color) {
	f.addBar(row, 0, b.Median, 0.4, color)
	f.addBar(row, b.Least, b.Most, 0.06, ink)
}

// BarChart returns an SVG image of bars that are longer than zero.
func BarChart(all []Bar, unit string) (string, error) {
	var names []string
	for _, b := range all {
		names = append(names, b.Name+": "+doc.Number(b.Median)+unit)
	}
	f := bars(names, "", unit)
	for i, b := range all {
		f.addRange(i, b, paleBlue)
	}
	return f.plot.svg()
}

// rates shows each configuration's median rate, and the range of its trials.
func rates(all []resultfile.Series) figure {
	f := bars(report.RowNames(charted(all)), "Speed of each configuration", " MB/s")
	f.legend = []swatch{{"best", green}, {"median", paleBlue}, {"slowest to fastest trial", ink}}
	var best float64
	for _, s := range all {
		best = max(best, s.Rate())
	}
	for i, s := range charted(all) {
		if len(s.Good) == 0 {
			continue
		}
		seconds := s.Seconds()
		megabytes := float64(s.Bytes) / 1e6
		color := paleBlue
		if s.Rate() == best {
			color = green
		}
		f.addRange(i, Bar{
			Median: s.Rate() / 1e6, Least: megabytes / seconds[len(seconds)-1], Most: megabytes / seconds[0],
		}, color)
	}
	return f
}

// speedUps is empty unless the sweep varies the workers.
func speedUps(all []resultfile.Series) figure {
	f := bars(report.RowNames(charted(all)), "Speed-up over the fewest workers", " x")
	f.legend = []swatch{{"measured", blue}, {"in proportion to the workers", lightGray}}
	for i, speedUp := range report.SpeedUps(all)[:len(charted(all))] {
		f.addBar(i, 0, speedUp.Times/speedUp.Efficiency, 0.4, lightGray)
		f.addBar(i, 0, speedUp.Times, 0.25, blue)
	}
	return f
}

// trend shows the time of each result in a history, oldest first.
func trend(h compare.History) figure {
	const mostLabels = 8
	f := figure{
		title: "Time of each result", legend: []swatch{{"median", paleBlue}, {"fastest to slowest trial", ink}},
		plot: plot{Height: 220, X: axis{Max: float64(len(h.Points))}, Y: axis{Unit: " s"}},
	}
	if slices.ContainsFunc(h.Points, compare.Point.HasOtherConditions) {
		f.legend = append(f.legend, swatch{"median, with other hardware, input or resources than before", amber})
	}
	for i, p := range h.Points {
		at := float64(i) + 0.5
		if i%parallel.DivideUp(len(h.Points), mostLabels) == 0 {
			f.plot.X.Labels = append(f.plot.X.Labels, label{At: at, Text: doc.Shorten(doc.Printable(p.Name()), 14)})
		}
		if p.Rate() == 0 {
			continue
		}
		color := paleBlue
		if p.HasOtherConditions() {
			color = amber
		}
		seconds := p.Seconds()
		thin := min(f.plot.X.Max/700, 0.2)
		f.plot.Boxes = append(f.plot.Boxes,
			box{Left: at - 0.35, Right: at + 0.35, Top: p.MedianSeconds(), Color: color},
			box{Left: at - thin, Right: at + thin, Bottom: seconds[0], Top: slices.Max(seconds), Color: ink})
		f.plot.Y.Max = max(f.plot.Y.Max, 1.1*slices.Max(seconds))
	}
	return f
}
