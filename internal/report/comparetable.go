package report

import (
	"fmt"
	"io"
	"math"

	"golang.org/x/perf/benchmath"

	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
)

// Write writes a table of each pair's phases.
func (c Comparison) Write(w io.Writer) error {
	var d doc.Doc
	for _, p := range c.Pairs {
		heading := doc.Heading{
			Title: fmt.Sprintf("%s of %s: %d old and %d new trials",
				p.New.Job, doc.Bytes(p.New.Bytes), len(p.Old.Good), len(p.New.Good)),
			Detail: Describe(p.New.Setup),
		}
		d = append(d, heading, p.table())
	}
	return d.WriteText(w)
}

func (p Pair) table() doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Phase", Left: true}, {Title: "Old (s)"}, {Title: "±"}, {Title: "New (s)"}, {Title: "±"},
		{Title: "Change"}, {Title: "p"}, {Title: "Verdict", Left: true},
	}}
	whole, _ := p.changeIn(totalSeconds)
	add := func(name string, seconds func(*resultfile.Trial) float64) {
		c, ok := p.changeIn(seconds)
		if !ok {
			return
		}
		pValue := ""
		if c.judgeable() {
			pValue = fmt.Sprintf("%.3f", c.test.P)
		}
		table.Add("", name, doc.Seconds(c.before.Center, whole.before.Center), interval(c.before),
			doc.Seconds(c.after.Center, whole.before.Center), interval(c.after),
			fmt.Sprintf("%+.1f%%", c.percent()), pValue, c.verdict())
	}
	for _, phase := range Phases {
		if phase.Timed() {
			add(string(phase), func(t *resultfile.Trial) float64 { return t.Phase(phase).Seconds })
		}
	}
	add("total", totalSeconds)
	if !whole.judgeable() {
		table.Note = fmt.Sprintf("To tell a change from noise, run both with --trials %d or more.", MinTrials)
	}
	return table
}

// interval is empty under six trials, which give no 95% interval.
func interval(s benchmath.Summary) string {
	if math.IsInf(s.Hi, 0) || math.IsInf(s.Lo, 0) {
		return ""
	}
	return s.PctRangeString()
}

func (c change) verdict() string {
	switch {
	case !c.judgeable():
		return "too few trials"
	case !c.significant():
		return "within noise"
	case c.percent() > 0:
		return "slower"
	}
	return "faster"
}
