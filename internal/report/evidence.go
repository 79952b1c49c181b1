package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
)

// unmetRules lists the ways in which t departs from the conditions of --rules.
func unmetRules(t *resultfile.Trial) (unmet []string) {
	s, evidence := t.Setup(), t.DeviceEvidence()
	layout := record.Layout{Size: s.RecordSize, KeySize: s.KeySize, KeyOffset: s.KeyOffset}
	for _, rule := range []struct {
		met  bool
		name string
	}{
		// A run is called warm for its output too, and the next rule names that.
		{(s.Cold || !evidence.Written) && evidence.Read, "the input was not cold"},
		{evidence.Written || !s.Rules && !evidence.Read, "the output was not seen to reach a device"},
		{layout == record.Gensort && !t.ForeignRecords, "the records are not gensort's"},
		{s.Compress == "none" || s.Transport == "none", "compression was allowed"},
		{s.Rules, "start-up was not timed"},
		{s.Sync, "fsync was skipped"},
		{t.Valid != nil && *t.Valid, "the output was not validated"},
	} {
		if !rule.met {
			unmet = append(unmet, rule.name)
		}
	}
	return unmet
}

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
