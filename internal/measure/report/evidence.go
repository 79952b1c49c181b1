package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// diskFacts says what is behind the first worker's directories, and whose disk rates are not a device's.
func diskFacts(workers []resultfile.Worker) (facts doc.Facts) {
	if len(workers) > 0 && len(workers[0].Dirs) > 0 {
		var text []string
		for _, dir := range workers[0].Dirs {
			text = append(text, dir.String())
		}
		differs := func(w resultfile.Worker) bool { return !slices.Equal(w.Dirs, workers[0].Dirs) }
		if slices.ContainsFunc(workers, differs) {
			text = append(text, "other workers' differ, and are in the result file")
		}
		facts = append(facts, doc.Fact{Label: "Disks", Text: strings.Join(text, "; ")})
	}
	if i := slices.IndexFunc(workers, func(w resultfile.Worker) bool { return w.Probed().NoDevice }); i >= 0 {
		facts = append(facts, doc.Fact{Label: "Warning", Tone: doc.Bad, Text: fmt.Sprintf(
			"the probe's bytes were not seen to pass a device, first on worker %s; the disk rates may be memory's.",
			WorkerName(workers, i))})
	}
	return facts
}
