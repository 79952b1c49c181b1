// Package report turns a result file into tables, a verdict on its bottleneck, and other formats.
package report

import (
	"io"
	"slices"

	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
)

// Format is a way to write a report.
type Format string

// The formats.
const (
	Text      Format = "table"
	Markdown  Format = "markdown"
	CSV       Format = "csv"
	Benchstat Format = "benchstat"
	HTML      Format = "html"
)

// Formats lists every format.
var Formats = []Format{Text, Markdown, CSV, Benchstat, HTML}

// Write writes the report on f in the given format.
func Write(w io.Writer, f resultfile.File, format Format) error {
	switch format {
	case Markdown:
		return document(&f).WriteMarkdown(w)
	case CSV:
		return writeCSV(w, &f)
	case Benchstat:
		return writeBenchstat(w, &f)
	case HTML:
		return writePage(w, &f)
	}
	return Table(w, f)
}

// Table writes the report that a job ends with, for a terminal.
func Table(w io.Writer, f resultfile.File) error { return document(&f).WriteText(w) }

// Limits writes the table of a probe, for a terminal.
func Limits(w io.Writer, workers []resultfile.Worker) error { return limitsDoc(workers).WriteText(w) }

// document is the report for reading from top to bottom, with the verdict last.
func document(f *resultfile.File) doc.Doc {
	d := probesDoc(f)
	if f.Label != "" {
		d = slices.Insert(d, 0, doc.Block(doc.Facts{{Label: "Label", Text: f.Label}}))
	}
	all := f.Series()
	if len(all) == 0 {
		return d
	}
	t := all[0].Typical()
	heading := trialHeading(t)
	if several(all) {
		d = append(d, seriesDoc(f, all)...)
		if len(all) > 1 || len(all[0].Good) == 0 {
			return d
		}
		heading = doc.Heading{Title: "Median trial. " + heading.Title}
	}
	return slices.Concat(d, doc.Doc{heading}, trialTables(t), doc.Doc{trialFacts(t)})
}

func several(all []resultfile.Series) bool {
	return len(all) > 1 || len(all) == 1 && len(all[0].Good)+len(all[0].Failed) > 1
}

func trialTables(t *resultfile.Trial) doc.Doc {
	if len(t.Phases) == 0 && t.Error != nil {
		return nil
	}
	return append(doc.Doc{phaseTable(t)}, workerTables(t)...)
}

func probesDoc(f *resultfile.File) doc.Doc {
	var d doc.Doc
	for i := range f.Trials {
		t := &f.Trials[i]
		if t.Settings.Job != resultfile.ProbeJob {
			continue
		}
		d = append(d, limitsDoc(t.Workers)...)
		if failure := t.Failure(); failure != "" {
			d = append(d, errorFacts("Error", failure))
		}
	}
	return d
}
