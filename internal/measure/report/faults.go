package report

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// faultsShown keeps a report on a screen. The result file has the rest.
const faultsShown = 8

// faultFacts says what failed during a trial, when, and what it cost.
func faultFacts(t *resultfile.Trial) (facts doc.Facts) {
	add := func(text string) { facts = append(facts, doc.Fact{Label: "Fault", Text: text, Tone: doc.Bad}) }
	for _, f := range t.Faults[:min(len(t.Faults), faultsShown)] {
		add(faultText(t, f))
	}
	if more := len(t.Faults) - faultsShown; more > 0 {
		add(fmt.Sprintf("and %d more, which the result file lists", more))
	}
	return facts
}

func faultText(t *resultfile.Trial, f resultfile.Fault) string {
	who := "a worker"
	if f.Worker != nil && *f.Worker >= 0 && *f.Worker < len(t.Workers) {
		who = fmt.Sprintf("worker %d (%s)", *f.Worker, t.Workers[*f.Worker].Label())
	}
	what := who + ": " + f.Detail
	switch f.Kind {
	case resultfile.FaultMaster:
		what = "the master ended"
	case resultfile.FaultWorker:
		what = fmt.Sprintf("%s was lost (%s)", who, f.Detail)
	}
	var back, redone string
	if f.Outage > 0 {
		back = "back after " + doc.Duration(f.Outage)
	}
	if f.RedoneTasks > 0 {
		redone = fmt.Sprintf("%s of %s ran again", english.Plural(f.RedoneTasks, "task", ""), doc.Bytes(f.RedoneBytes))
	}
	return doc.Printable(doc.Join("; ", fmt.Sprintf("at %.1f s, %s", f.At, what), back, redone))
}
