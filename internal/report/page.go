package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
)

// maxCharted bounds the combinations of a sweep whose median trial the page shows in full.
const maxCharted = 32

func writePage(w io.Writer, f *resultfile.File) error {
	d, all := probesDoc(f), f.Series()
	if several(all) {
		d = append(d, seriesDoc(f, all)...)
	}
	for i, s := range all[:min(len(all), maxCharted)] {
		t := s.Typical()
		heading := trialHeading(t)
		if len(s.Good) > 1 {
			heading.Detail = "The median trial: " + heading.Detail
		}
		if len(all) > 1 {
			heading.Title = fmt.Sprintf("%d. %s", i+1, heading.Title)
		}
		figures, err := drawFigures(t)
		if err != nil {
			return err
		}
		// On a page the verdict, which is the last fact, comes first.
		facts := trialFacts(t)
		last := len(facts) - 1
		d = slices.Concat(d, doc.Doc{heading, facts[last:]}, figures, trialTables(t), doc.Doc{facts[:last]})
	}
	return d.WriteHTML(w, join(" · ", join(" ", "dsort", f.Version), f.Label))
}

func drawFigures(t *resultfile.Trial) (doc.Doc, error) {
	var d doc.Doc
	tasks := timedTasks(t)
	for _, f := range []figure{timeline(t, tasks), throughput(t, tasks), balance(t)} {
		if !f.plot.Drawable() {
			continue
		}
		var err error
		if f.SVG, err = f.plot.SVG(); err != nil {
			return nil, fmt.Errorf("cannot draw %q: %w", f.Title, err)
		}
		d = append(d, f.Figure)
	}
	return d, nil
}
