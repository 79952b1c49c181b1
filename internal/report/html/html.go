// Package html writes a report as one web page with charts. It is apart from package report so that
// only the dsort command links the charts and their font.
package html

import (
	"fmt"
	"io"
	"strings"

	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/resultfile"
)

// maxCharted bounds the combinations of a sweep whose median trial the page shows in full.
const maxCharted = 32

// Write writes the report on f as a page that needs no other file.
func Write(w io.Writer, f resultfile.File) error {
	var body strings.Builder
	all, overview := f.Series(), markup(report.Overview(&f)...)
	if len(all) != 1 {
		body.WriteString(overview)
	}
	for i, s := range all[:min(len(all), maxCharted)] {
		t := s.Typical()
		detail := report.DetailOf(t)
		if len(s.Good) > 1 {
			detail.Heading.Detail = "The median trial: " + detail.Heading.Detail
		}
		if len(all) > 1 {
			detail.Heading.Title = fmt.Sprintf("%d. %s", i+1, detail.Heading.Title)
		}
		figures, err := drawFigures(t)
		if err != nil {
			return err
		}
		// On a page the verdict comes first.
		verdict := strings.Replace(markup(detail.Verdict), "<dl>", `<dl class="verdict">`, 1)
		opening := markup(detail.Heading) + verdict + heatMap(t)
		rest := figures + markup(detail.Tables...) + markup(detail.Facts)
		if len(all) == 1 {
			body.WriteString(opening + overview + rest)
		} else {
			body.WriteString(opening + rest)
		}
	}
	title := strings.TrimSpace("dsort " + f.Version)
	if f.Label != "" {
		title += " · " + f.Label
	}
	_, err := fmt.Fprintf(w, pageFormat, escape(title), styleSheet, body.String())
	return err
}

func drawFigures(t *resultfile.Trial) (string, error) {
	var out strings.Builder
	for _, f := range append(measured(t), timeline(t, timedTasks(t)), balance(t)) {
		if !f.plot.drawable() {
			continue
		}
		drawn, err := f.markup()
		if err != nil {
			return "", err
		}
		out.WriteString(drawn)
	}
	return out.String(), nil
}
