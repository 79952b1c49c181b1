// Package chart draws boxes and level lines on a pair of axes, as SVG.
package chart

import (
	"math"
	"strings"

	"github.com/aclements/go-moremath/scale"
	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"
)

// Color is a colour in a chart.
type Color = drawing.Color

// RGB returns the colour 0xRRGGBB.
func RGB(value uint32) Color {
	return Color{R: uint8(value >> 16), G: uint8(value >> 8), B: uint8(value), A: 255}
}

// Plot is a chart whose axes start at zero.
type Plot struct {
	Height int // in pixels
	X, Y   Axis
	Boxes  []Box
	Levels []Level
}

// Axis runs from zero to Max. It has round figures followed by Unit, or else the given Labels.
type Axis struct {
	Max    float64
	Unit   string
	Labels []Label
}

// Label names a place on an axis.
type Label struct {
	At   float64
	Text string
}

// Box is a filled rectangle.
type Box struct {
	Left, Right, Bottom, Top float64
	Color                    Color
	Apart                    bool // from its neighbours, by a pixel
}

// Level is a dashed, labelled line. One that lies above the axis is shown by its label alone.
type Level struct {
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
	ink  = RGB(0x1c2430)
	gray = RGB(0x5b6675)
	rule = RGB(0xdfe3e8)
)

// Drawable reports whether both axes have a length that a real run could give.
func (p Plot) Drawable() bool { return min(p.X.Max, p.Y.Max) > 1e-9 && max(p.X.Max, p.Y.Max) < 1e21 }

// SVG draws a plot that is Drawable.
func (p Plot) SVG() (string, error) {
	text := chartdraw.FontStyle{Font: chartdraw.GetDefaultFont(), FontSize: fontSize, FontColor: gray}
	axis := chartdraw.Style{FontStyle: text, StrokeColor: rule, StrokeWidth: 1}
	hidden := chartdraw.Style{Hidden: true}
	xTicks, yTicks := p.X.ticks(11), p.Y.ticks(max(p.Height/26, 4))
	measurer, labelWidth := chartdraw.SVG(width, p.Height), 0
	for _, tick := range yTicks {
		labelWidth = max(labelWidth, chartdraw.Draw.MeasureText(measurer, tick.Label, axis).Width())
	}
	chart := chartdraw.Chart{
		Width: width, Height: p.Height,
		Background: chartdraw.Style{Padding: chartdraw.Box{Top: 12, Left: max(margin-labelWidth, 1), Right: 16, Bottom: 4, IsSet: true}},
		XAxis:      chartdraw.XAxis{Style: axis, Ticks: xTicks, GridMajorStyle: hidden, GridMinorStyle: hidden},
		// The library puts the primary axis on the right.
		YAxis: chartdraw.YAxis{Style: hidden, Ticks: yTicks},
		YAxisSecondary: chartdraw.YAxis{
			Style: axis, Ticks: yTicks, GridMajorStyle: hidden, GridMinorStyle: hidden, Zero: chartdraw.GridLine{Style: hidden},
		},
		Series: []chartdraw.Series{marks{p, text}},
	}
	var out strings.Builder
	err := chart.Render(chartdraw.SVG, &out)
	return out.String(), err
}

// ticks includes both ends, from which the library takes the axis's range.
func (a Axis) ticks(most int) []chartdraw.Tick {
	ticks := []chartdraw.Tick{{Value: 0}}
	for _, label := range a.Labels {
		ticks = append(ticks, chartdraw.Tick{Value: label.At, Label: label.Text})
	}
	if a.Labels == nil {
		round, _ := scale.Linear{Max: a.Max}.Ticks(scale.TickOptions{Max: most})
		for _, value := range round {
			ticks = append(ticks, chartdraw.Tick{Value: value, Label: humanize.Commaf(math.Round(value*1e9)/1e9) + a.Unit})
		}
	}
	return append(ticks, chartdraw.Tick{Value: a.Max})
}

// marks is a plot's boxes and levels as a series of the library's.
type marks struct {
	Plot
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
		Color
	}
	drawn := map[pixels]bool{}
	for _, b := range m.Boxes {
		box := chartdraw.Box{Left: x(b.Left), Right: x(b.Right), Top: y(b.Top), Bottom: y(b.Bottom), IsSet: true}
		if b.Apart {
			box.Right, box.Bottom = max(box.Right-1, box.Left+1), max(box.Bottom-1, box.Top+1)
		}
		if !drawn[pixels{box, b.Color}] {
			drawn[pixels{box, b.Color}] = true
			chartdraw.Draw.Box(r, box, chartdraw.Style{FillColor: b.Color})
		}
	}

	label := chartdraw.Style{FontStyle: m.text}
	label.FontColor = ink
	var taken []chartdraw.Box
	for _, level := range m.Levels {
		text, baseline := level.Text, y(level.At)-5
		if level.At > m.Y.Max {
			text, baseline = "↑ "+text, canvas.Top+2
		} else {
			chartdraw.Style{StrokeColor: ink, StrokeWidth: 1.2, StrokeDashArray: []float64{5, 4}}.WriteToRenderer(r)
			r.MoveTo(x(level.Left), y(level.At))
			r.LineTo(x(level.Right), y(level.At))
			r.Stroke()
			r.ResetStyle()
		}
		textWidth := chartdraw.Draw.MeasureText(r, text, label).Width()
		place := clearOf(taken, min(x(level.Left)+4, canvas.Right-textWidth), baseline, textWidth)
		taken = append(taken, place)
		chartdraw.Draw.Text(r, text, place.Left, place.Bottom, label)
	}
}

// clearOf moves a label down until it covers none of the others.
func clearOf(others []chartdraw.Box, left, baseline, width int) chartdraw.Box {
	place := chartdraw.Box{Left: left, Right: left + width, Top: baseline - lineHeight, Bottom: baseline}
	for _, other := range others {
		if place.Left < other.Right && other.Left < place.Right && place.Top < other.Bottom && other.Top < place.Bottom {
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
