package html

import (
	"math"
	"strings"

	"github.com/aclements/go-moremath/scale"
	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"
)

// rgb returns the colour 0xRRGGBB.
func rgb(value uint32) drawing.Color {
	return drawing.Color{R: uint8(value >> 16), G: uint8(value >> 8), B: uint8(value), A: 255}
}

// plot is a chart whose axes start at zero.
type plot struct {
	Height int // in pixels
	X, Y   axis
	Boxes  []box
	Levels []level
}

// axis runs from zero to Max. It has round figures followed by Unit, or else the given Labels.
type axis struct {
	Max    float64
	Unit   string
	Labels []label
}

// label names a place on an axis.
type label struct {
	At   float64
	Text string
}

// box is a filled rectangle.
type box struct {
	Left, Right, Bottom, Top float64
	Color                    drawing.Color
	Apart                    bool // from its neighbours, by a pixel
}

// level is a dashed, labelled line. One that lies above the axis is shown by its label alone.
type level struct {
	Left, Right, At float64
	Text            string
}

const (
	width = 1000
	// margin is the same in every plot, so that plots over time line up.
	margin     = 125
	fontSize   = 9
	lineHeight = 15
)

var (
	ink  = rgb(0x1c2430)
	gray = rgb(0x5b6675)
	rule = rgb(0xdfe3e8)
)

// drawable reports whether both axes have a length that a real trial could give.
func (p plot) drawable() bool { return min(p.X.Max, p.Y.Max) > 1e-9 && max(p.X.Max, p.Y.Max) < 1e21 }

// svg draws a plot that is drawable.
func (p plot) svg() (string, error) {
	text := chartdraw.FontStyle{Font: chartdraw.GetDefaultFont(), FontSize: fontSize, FontColor: gray}
	axisStyle := chartdraw.Style{FontStyle: text, StrokeColor: rule, StrokeWidth: 1}
	hidden := chartdraw.Style{Hidden: true}
	xTicks, yTicks := p.X.ticks(11), p.Y.ticks(max(p.Height/26, 4))
	measurer := chartdraw.SVG(width, p.Height)
	labelWidth := 0
	for _, tick := range yTicks {
		labelWidth = max(labelWidth, chartdraw.Draw.MeasureText(measurer, tick.Label, axisStyle).Width())
	}
	padding := chartdraw.Box{Top: 12, Left: max(margin-labelWidth, 1), Right: 16, Bottom: 4, IsSet: true}
	chart := chartdraw.Chart{
		Width: width, Height: p.Height,
		Background: chartdraw.Style{Padding: padding},
		XAxis:      chartdraw.XAxis{Style: axisStyle, Ticks: xTicks, GridMajorStyle: hidden, GridMinorStyle: hidden},
		// The library puts the primary axis on the right.
		YAxis: chartdraw.YAxis{Style: hidden, Ticks: yTicks},
		YAxisSecondary: chartdraw.YAxis{
			Style: axisStyle, Ticks: yTicks, GridMajorStyle: hidden, GridMinorStyle: hidden,
			Zero: chartdraw.GridLine{Style: hidden},
		},
		Series: []chartdraw.Series{marks{p, text}},
	}
	var out strings.Builder
	err := chart.Render(chartdraw.SVG, &out)
	return out.String(), err
}

// ticks includes both ends, from which the library takes the axis's range.
func (a axis) ticks(most int) []chartdraw.Tick {
	ticks := []chartdraw.Tick{{Value: 0}}
	for _, label := range a.Labels {
		ticks = append(ticks, chartdraw.Tick{Value: label.At, Label: label.Text})
	}
	if a.Labels == nil {
		round, _ := scale.Linear{Max: a.Max}.Ticks(scale.TickOptions{Max: most})
		for _, value := range round {
			text := humanize.Commaf(math.Round(value*1e9)/1e9) + a.Unit
			ticks = append(ticks, chartdraw.Tick{Value: value, Label: text})
		}
	}
	return append(ticks, chartdraw.Tick{Value: a.Max})
}

// marks is a plot's boxes and levels as a series of the library's.
type marks struct {
	plot
	text chartdraw.FontStyle
}

func (marks) GetName() string               { return "" }
func (marks) GetYAxis() chartdraw.YAxisType { return chartdraw.YAxisSecondary }
func (marks) GetStyle() chartdraw.Style     { return chartdraw.Style{} }
func (marks) Validate() error               { return nil }

func (m marks) Render(r chartdraw.Renderer, canvas chartdraw.Box, xs, ys chartdraw.Range, _ chartdraw.Style) {
	x := func(value float64) int { return canvas.Left + xs.Translate(clamp(value, m.X.Max)) }
	y := func(value float64) int { return canvas.Bottom - ys.Translate(clamp(value, m.Y.Max)) }

	// Boxes that fall on the same pixels are drawn once, which bounds the page for any number of them.
	type pixels struct {
		chartdraw.Box
		drawing.Color
	}
	drawn := map[pixels]bool{}
	for _, b := range m.Boxes {
		area := chartdraw.Box{Left: x(b.Left), Right: x(b.Right), Top: y(b.Top), Bottom: y(b.Bottom), IsSet: true}
		if b.Apart {
			area.Right = max(area.Right-1, area.Left+1)
			area.Bottom = max(area.Bottom-1, area.Top+1)
		}
		if !drawn[pixels{area, b.Color}] {
			drawn[pixels{area, b.Color}] = true
			chartdraw.Draw.Box(r, area, chartdraw.Style{FillColor: b.Color})
		}
	}

	labelStyle := chartdraw.Style{FontStyle: m.text}
	labelStyle.FontColor = ink
	var taken []chartdraw.Box
	for _, level := range m.Levels {
		text := level.Text
		baseline := y(level.At) - 5
		if level.At > m.Y.Max {
			text = "↑ " + text
			baseline = canvas.Top + 2
		} else {
			chartdraw.Style{StrokeColor: ink, StrokeWidth: 1.2, StrokeDashArray: []float64{5, 4}}.WriteToRenderer(r)
			r.MoveTo(x(level.Left), y(level.At))
			r.LineTo(x(level.Right), y(level.At))
			r.Stroke()
			r.ResetStyle()
		}
		textWidth := chartdraw.Draw.MeasureText(r, text, labelStyle).Width()
		place := clearOf(taken, min(x(level.Left)+4, canvas.Right-textWidth), baseline, textWidth)
		taken = append(taken, place)
		chartdraw.Draw.Text(r, text, place.Left, place.Bottom, labelStyle)
	}
}

// clearOf moves a label down until it covers none of the others.
func clearOf(others []chartdraw.Box, left, baseline, width int) chartdraw.Box {
	place := chartdraw.Box{Left: left, Right: left + width, Top: baseline - lineHeight, Bottom: baseline}
	for _, other := range others {
		if place.Left < other.Right && other.Left < place.Right &&
			place.Top < other.Bottom && other.Top < place.Bottom {
			return clearOf(others, left, other.Bottom+lineHeight+3, width)
		}
	}
	return place
}

func clamp(value, most float64) float64 {
	if math.IsNaN(value) {
		return 0
	}
	return min(max(value, 0), most)
}
