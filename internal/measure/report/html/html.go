// Package html writes a report as one web page with charts. It is apart from package report so that
// only the dsort command links the charts and their font.
package html

import (
	"fmt"
	"io"
	"strings"

	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/report/sheet"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// maxCharted bounds the configurations of a sweep whose median trial the page shows in full.
const maxCharted = 32

// Write writes the report on a file, or the history of several, as a page that needs no other file.
func Write(w io.Writer, files ...resultfile.File) error {
	if len(files) != 1 {
		return writeHistory(w, compare.Histories(files))
	}
	f := files[0]
	if f.Against != nil {
		return WriteDoc(w, "dsort against another build", compare.BuildsDoc(f))
	}
	var body strings.Builder
	body.WriteString(sheetMarkup(&f))
	all := f.Series()
	overview := markup(report.Overview(&f)...)
	if len(all) != 1 {
		across, err := draw(rates(all), speedUps(all))
		if err != nil {
			return err
		}
		body.WriteString(across + overview)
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
		charts := measured(t)
		if t.Settings.IsDsort() { // another sorter's tasks and partitions are not known
			charts = append(charts, timeline(t, timedTasks(t)), balance(t))
		}
		figures, err := draw(charts...)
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
	if !sheet.IsDue(&f) {
		body.WriteString(markup(sheet.Findings(&f)) + gridsMarkup(&f))
	}
	title := strings.TrimSpace("dsort " + f.Version)
	if f.Label != "" {
		title += " · " + f.Label
	}
	return writePage(w, title, body.String())
}

// WriteDoc writes a page without charts.
func WriteDoc(w io.Writer, title string, d doc.Doc) error { return writePage(w, title, markup(d...)) }

func writePage(w io.Writer, title, body string) error {
	_, err := fmt.Fprintf(w, pageFormat, escape(title), styleSheet, body)
	return err
}

func writeHistory(w io.Writer, all []compare.History) error {
	var body strings.Builder
	for i, h := range all {
		chart, err := draw(trend(h))
		if err != nil {
			return err
		}
		d := compare.HistoryDoc(all[i:][:1])
		body.WriteString(markup(d[0]) + chart + markup(d[1:]...))
	}
	return writePage(w, "dsort over time", body.String())
}

// draw leaves out the figures that have nothing to show.
func draw(figures ...figure) (string, error) {
	var out strings.Builder
	for _, f := range figures {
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

// IsPage reports whether some content starts as every page does that this package writes.
func IsPage(content io.Reader) (bool, error) {
	opening, _, _ := strings.Cut(pageFormat, "%s")
	opening += "dsort"
	start, err := io.ReadAll(io.LimitReader(content, int64(len(opening))))
	return string(start) == opening, err
}
