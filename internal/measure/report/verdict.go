package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// verdictFacts says how close a trial came to its limit and what held it back, or why it failed.
func verdictFacts(t *resultfile.Trial) (facts doc.Facts) {
	if failure := t.Failure(); failure != "" {
		return errorFacts("Error", failure)
	}
	found := analysis.Judge(t)
	if share := doc.Percent(shareOfBound(t, found)); share != "" {
		bound := doc.Duration(found.Bound)
		text := fmt.Sprintf("sorted at %s of what this hardware allows, which is %s.", share, bound)
		if found.InMemory {
			text = fmt.Sprintf("memory stood in for the disks, so this run does not measure them; "+
				"it sorted at %s of the limit for such a run, which is %s.", share, bound)
		}
		facts = append(facts, doc.Fact{Label: "Verdict", Tone: doc.Strong, Text: text})
	}
	return append(facts, doc.Fact{Label: "Bottleneck", Text: join("; ", found.Reason, found.Advice) + ".",
		Tone: doc.Strong})
}

// shareOfBound is not a number if the bound is unknown.
func shareOfBound(t *resultfile.Trial, found analysis.Finding) float64 {
	if found.Bound <= 0 {
		return math.NaN()
	}
	return found.Bound / t.Seconds
}

func raisedFacts(raised []analysis.Raise) doc.Facts {
	if len(raised) == 0 {
		return nil
	}
	r := slices.MaxFunc(raised, func(a, b analysis.Raise) int {
		return cmp.Compare(a.Reached/a.Probed, b.Reached/b.Probed)
	})
	text := fmt.Sprintf("the job beat the probe in %s, with %s MB/s against %s, and that counts as the limit",
		r.Limit, doc.MB(r.Reached), doc.MB(r.Probed))
	if len(raised) > 1 {
		text += fmt.Sprintf("; likewise in %d more", len(raised)-1)
	}
	return doc.Facts{{Label: "Raised", Text: text + "."}}
}

// causeText is a verdict in a few words.
func causeText(found analysis.Finding) string {
	text := join(" ", string(cmp.Or(found.Cause, "unknown")), found.Device)
	if len(found.Workers) > 0 {
		text += " of " + english.PluralWord(len(found.Workers), "worker", "") + " " + numberList(found.Workers)
	}
	return text
}

func numberList(numbers []int) string { return strings.Trim(fmt.Sprint(numbers), "[]") }

// bottleneckWord is the CSV's bottleneck column, whose words are older than the causes.
func bottleneckWord(found analysis.Finding) string {
	switch {
	case found.Cause == resultfile.CauseDisk && found.Reading:
		return "disk read"
	case found.Cause == resultfile.CauseCPU && len(found.Workers) > 0:
		return "slow worker"
	}
	return map[resultfile.Cause]string{
		"": "unknown", resultfile.CauseDisk: "disk write", resultfile.CauseMemory: "disk write",
		resultfile.CauseLink: "link", resultfile.CauseStore: "store",
		resultfile.CauseTransport: "QUIC's CPU cost", resultfile.CauseCodec: "codec", resultfile.CauseCPU: "CPU",
		resultfile.CauseUneven: "uneven input", resultfile.CauseOthers: "busy host", resultfile.CauseDsort: "overhead",
	}[found.Cause]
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
