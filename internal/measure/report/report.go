// Package report shows result files as tables, as CSV or in benchstat's format.
package report

import (
	"io"
	"slices"

	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/report/sheet"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Table writes the report that a job ends with, for a terminal. Several files give their history.
func Table(w io.Writer, files ...resultfile.File) error { return document(files).WriteText(w) }

// Markdown writes the same report as GitHub-flavoured Markdown.
func Markdown(w io.Writer, files ...resultfile.File) error { return document(files).WriteMarkdown(w) }

// document is the report for reading from top to bottom, with any sheet first.
func document(files []resultfile.File) doc.Doc {
	if len(files) != 1 {
		return compare.HistoryDoc(compare.Histories(files))
	}
	f := &files[0]
	if f.Against != nil {
		return compare.BuildsDoc(*f)
	}
	if sheet.IsDue(f) {
		return slices.Concat(sheet.Doc(f), sheet.Tables(f), body(f), doc.Doc{sheet.Closing(f)})
	}
	return append(body(f), sheet.Findings(f))
}

// body is the report on a file's probes and trials.
func body(f *resultfile.File) doc.Doc {
	d := Overview(f)
	if f.Label != "" {
		d = slices.Insert(d, 0, doc.Block(doc.Facts{{Label: "Label", Text: f.Label}}))
	}
	all := f.Series()
	if len(all) != 1 || several(all) && len(all[0].Good) == 0 {
		return d
	}
	detail := DetailOf(all[0].Typical())
	if several(all) {
		detail.Heading = doc.Heading{Title: "Median trial. " + detail.Heading.Title}
	}
	// Workers on one host differ little, so a terminal spares the lines unless some of them had trouble.
	if t := all[0].Typical(); isUneventful(t) {
		detail.Tables = doc.Doc{phaseTable(t)}
		detail.Facts = slices.Insert(detail.Facts, 0, workersFact(t))
	}
	return slices.Concat(d, doc.Doc{detail.Heading, detail.Verdict}, detail.Tables, doc.Doc{detail.Facts})
}

// Overview is the part of a report on the whole file: its probes, and its trials if there are several.
func Overview(f *resultfile.File) doc.Doc {
	d := probesDoc(f)
	if f.Unfinished {
		const text = "the benchmark was stopped, or is still going; these are its trials so far."
		d = append(d, doc.Troubles("Unfinished", text))
	}
	all := f.Series()
	if several(all) {
		d = append(d, seriesDoc(f, all)...)
	}
	return slices.Concat(d, burnInDoc(f, all), doc.Doc{searchFacts(all)})
}

// several reports whether there is more than one trial.
func several(all []resultfile.Series) bool {
	return len(all) > 1 || len(all) == 1 && all[0].Count() > 1
}

// Detail is the part of a report on one trial.
type Detail struct {
	Heading doc.Heading
	Tables  doc.Doc
	Facts   doc.Facts
	// Verdict is the headline and the bottleneck, or why the trial failed.
	Verdict doc.Facts
}

// DetailOf returns the report on t.
func DetailOf(t *resultfile.Trial) Detail {
	detail := Detail{Heading: trialHeading(t), Facts: trialFacts(t), Verdict: verdictFacts(t)}
	if t.Error == nil || len(t.Phases) > 0 && t.Settings.IsDsort() {
		detail.Tables = append(doc.Doc{phaseTable(t)}, workerTables(t)...)
	}
	return detail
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
			d = append(d, doc.Troubles("Error", failure))
		}
	}
	return d
}
