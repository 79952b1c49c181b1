package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// searchFacts gives the answer of a search for the most data that sorts in time.
func searchFacts(all []resultfile.Series) doc.Facts {
	if len(all) == 0 || all[0].Typical().Within <= 0 {
		return nil
	}
	var best *resultfile.Trial
	within := all[0].Typical().Within
	for _, s := range all {
		if t := s.Typical(); len(s.Failed) == 0 && t.Seconds <= within && (best == nil || t.Bytes > best.Bytes) {
			best = t
		}
	}
	text := "no size that was tried sorted within " + doc.Duration(within) + "."
	if best != nil {
		text = fmt.Sprintf("%s is the most that sorted within %s; it took %s.",
			doc.Bytes(best.Bytes), doc.Duration(within), doc.Duration(best.Seconds))
	}
	return doc.Facts{{Label: "Most data", Text: text, Tone: doc.Strong}}
}

// burnInDoc shows how the trials of a burn-in changed over its time.
func burnInDoc(f *resultfile.File, all []resultfile.Series) doc.Doc {
	if len(all) == 0 || all[0].Typical().BurnIn <= 0 {
		return nil
	}
	numbers := map[*resultfile.Trial]int{}
	for i := range f.Trials {
		numbers[&f.Trials[i]] = i + 1
	}
	var facts doc.Facts
	var worst []worstTrial
	for i, s := range all {
		trials := s.InOrder(*f)
		text := driftText(trials)
		if len(all) > 1 {
			text = fmt.Sprintf("row %d: %s", i+1, text)
		}
		facts = append(facts, doc.Fact{Label: "Drift", Text: text})
		worst = append(worst, worstTrials(trials)...)
	}
	return doc.Doc{worstTable(worst, numbers), facts.Bounded()}
}

// driftText sets the last third of some trials against the first third.
func driftText(trials []*resultfile.Trial) string {
	third := len(trials) / 3
	if third == 0 {
		return "unknown, as there are fewer than 3 good trials; give a longer --duration or a smaller --size."
	}
	seconds := func(t *resultfile.Trial) float64 { return t.Seconds }
	first, last := calc.Median(trials[:third], seconds), calc.Median(trials[len(trials)-third:], seconds)
	change := "the time grew by " + doc.Percent(last/first-1)
	if last < first {
		change = "the time fell by " + doc.Percent(1-last/first)
	}
	return fmt.Sprintf("%s, from a median of %s in the first third of the trials to %s in the last.",
		change, doc.Duration(first), doc.Duration(last))
}

// atStart returns the median time of a burn-in's first trials. The median of all would be that of a cluster which has
// failed early, and would make the healthy trials look odd.
func atStart[T any](trials []T, seconds func(T) float64) float64 {
	const most = 3
	return calc.Usual(trials[:min(max(len(trials)/3, 1), most, len(trials))], seconds)
}

// worstTrial is the trial in which a host took longest over its own part.
type worstTrial struct {
	host           string
	trial          *resultfile.Trial
	seconds, usual float64
}

func worstTrials(trials []*resultfile.Trial) (worst []worstTrial) {
	byHost := map[string][]worstTrial{}
	for _, t := range trials {
		own := phases.OwnSeconds(t)
		for _, h := range hardware.Uses(t) {
			seconds := calc.Sample(h.Workers, func(worker int) float64 { return own[worker] }).Quantile(1)
			byHost[h.Name] = append(byHost[h.Name], worstTrial{host: h.Name, trial: t, seconds: seconds})
		}
	}
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		w := slices.MaxFunc(byHost[host], func(a, b worstTrial) int { return cmp.Compare(a.seconds, b.seconds) })
		w.usual = atStart(byHost[host], func(w worstTrial) float64 { return w.seconds })
		worst = append(worst, w)
	}
	return worst
}

// worstTable has each host once, with the trial that was furthest from its own start.
func worstTable(worst []worstTrial, numbers map[*resultfile.Trial]int) doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Host", Left: true}, {Title: "Worst\ntrial"}, {Title: "Its time\nthere (s)"},
		{Title: "At the\nstart (s)"},
		{Title: "Longer\nby"}, {Title: "That trial's\nbottleneck", Left: true},
	}, Note: "A host's time is that of its own part in each phase. The hosts that slowed most come first."}
	slices.SortStableFunc(worst, func(a, b worstTrial) int { return cmp.Compare(b.seconds/b.usual, a.seconds/a.usual) })
	listed := map[string]bool{}
	for _, w := range worst {
		if listed[w.host] || len(listed) == maxWorkerRows {
			continue
		}
		listed[w.host] = true
		table.Add("", w.host, fmt.Sprint(numbers[w.trial]), doc.Number(w.seconds), doc.Number(w.usual),
			doc.Percent(w.seconds/w.usual-1), w.trial.Judged().Summary())
	}
	return table
}
