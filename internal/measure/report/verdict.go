package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// verdictFacts says how close a trial came to its limit and what held it back, or why it failed.
func verdictFacts(t *resultfile.Trial) (facts doc.Facts) {
	if failure := t.Failure(); failure != "" {
		return doc.Troubles("Error", failure)
	}
	found := t.Judged()
	if share := doc.Percent(t.ShareOfBound()); share != "" {
		took, bound := doc.Duration(t.Seconds), doc.Duration(t.BoundSeconds)
		text := fmt.Sprintf("took %s; the hardware's limit is %s (%s).", took, bound, share)
		if found.InMemory {
			text = fmt.Sprintf("memory stood in for the disks, so this trial does not measure them; "+
				"it took %s, and the limit for such a trial is %s (%s).", took, bound, share)
		}
		facts = append(facts, doc.Fact{Label: "Verdict", Tone: doc.Strong, Text: text})
	} else if found.LimitUnknown {
		text := fmt.Sprintf("the probe fell short of this hardware's limit, which is therefore unknown; "+
			"the best rates that were seen allow %s.", doc.Duration(t.BoundSeconds))
		facts = append(facts, doc.Fact{Label: "Verdict", Tone: doc.Strong, Text: text})
	}
	return append(facts, doc.Fact{Label: "Bottleneck", Text: doc.Join("; ", found.Reason, found.Advice) + ".",
		Tone: doc.Strong})
}

func raisedFacts(raised []resultfile.Raise) doc.Facts {
	if len(raised) == 0 {
		return nil
	}
	r := slices.MaxFunc(raised, func(a, b resultfile.Raise) int {
		return cmp.Compare(a.Reached/a.Probed, b.Reached/b.Probed)
	})
	text := fmt.Sprintf("the job beat the probe in %s, with %s MB/s against %s",
		r.Limit, doc.MB(r.Reached), doc.MB(r.Probed))
	if len(raised) > 1 {
		text += fmt.Sprintf("; likewise in %d more", len(raised)-1)
	}
	return doc.Facts{{Label: "Raised", Text: text + "."}}
}

func energyText(e *resultfile.Energy) string {
	if e == nil {
		return ""
	}
	source := "by the power command"
	if e.Source == resultfile.RAPL {
		source = "processors and memory only"
	}
	return fmt.Sprintf("%s J, %s records per joule; %s", doc.Number(e.Joules), doc.Number(e.RecordsPerJoule), source)
}
