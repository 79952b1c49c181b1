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

// maxListed bounds the errors and warnings below a table of trials.
const maxListed = 10

// seriesDoc is one table over all setups, with the warnings and errors of their trials.
func seriesDoc(f *resultfile.File, all []resultfile.Series) doc.Doc {
	setups, trials := setupsOf(all), 0
	for _, s := range all {
		trials += len(s.Good) + len(s.Failed)
	}
	varying := Varying(setups...)
	heading := doc.Heading{Title: english.Plural(trials, "trial", ""), Detail: describe(setups[0], varying)}
	if len(all) > 1 {
		heading.Title += fmt.Sprintf(" of %d combinations", len(all))
	}
	if !slices.ContainsFunc(varying, isNamed("size")) {
		heading.Title += " on " + doc.Bytes(setups[0].Bytes)
	}
	varying = telling(setups)
	var facts doc.Facts
	// Layouts that differ are a column of the table, and a single setup is followed by its median trial.
	if len(all) > 1 && !slices.ContainsFunc(varying, isNamed("layout", "key")) {
		facts = layoutFacts(setups[0])
	}
	if len(all) > 1 {
		facts = slices.Concat(facts, sweepFacts(all), bestFacts(all))
	}
	return doc.Doc{heading, seriesTable(all, varying), slices.Concat(facts, troubleFacts(f, all))}
}

// telling returns the settings that tell some setups apart.
func telling(setups []resultfile.Setup) []Setting {
	varying := Varying(setups...)
	// Default memory and threads follow the number of workers, and would only repeat that column.
	for _, name := range []string{"memory", "threads"} {
		if others := slices.DeleteFunc(slices.Clone(varying), isNamed(name)); distinct(setups, others) {
			varying = others
		}
	}
	return varying
}

// RowNames says in words what tells each of a sweep's combinations from the others.
func RowNames(all []resultfile.Series) (names []string) {
	settings := telling(setupsOf(all))
	shared := slices.DeleteFunc(slices.Clone(Settings), func(s Setting) bool {
		return slices.ContainsFunc(settings, isNamed(s.Name))
	})
	for _, s := range all {
		name := describe(s.Setup, shared)
		if slices.ContainsFunc(settings, isNamed("size")) {
			name = strings.TrimSuffix(doc.Bytes(s.Bytes)+", "+name, ", ")
		}
		names = append(names, cmp.Or(name, strings.Join(values(s.Setup, settings), ", ")))
	}
	return names
}

func distinct(setups []resultfile.Setup, settings []Setting) bool {
	seen := map[string]bool{}
	for _, s := range setups {
		seen[keyOf(s, settings)] = true
	}
	return len(seen) == len(setups)
}

// keyOf is the same for setups that have the same values of the settings.
func keyOf(s resultfile.Setup, settings []Setting) string {
	return strings.Join(values(s, settings), "\x00")
}

func values(s resultfile.Setup, settings []Setting) []string {
	var cells []string
	for _, setting := range settings {
		cells = append(cells, setting.Value(s))
	}
	return cells
}

func seriesTable(all []resultfile.Series, varying []Setting) doc.Table {
	table := doc.Table{Columns: []doc.Column{{Title: "#", Left: true}}}
	for _, setting := range varying {
		title := strings.ToUpper(setting.Name[:1]) + setting.Name[1:]
		table.Columns = append(table.Columns, doc.Column{Title: title, Left: true})
	}
	table.Columns = append(table.Columns, []doc.Column{
		{Title: "Trials"}, {Title: "Median\n(s)"}, {Title: "Range\n(s)"}, {Title: "MB/s"},
		{Title: "Speed-up"}, {Title: "Efficiency"}, {Title: "TB/min"},
		{Title: "Cost\nper TB"}, {Title: "Of the\nlimit"}, {Title: "Bottleneck", Left: true},
	}...)
	best := byRate(all)[0]
	speedUps := SpeedUps(all)
	for i, s := range all {
		cells := slices.Concat([]string{""}, values(s.Setup, varying), []string{trialCount(s)})
		if len(all) > 1 {
			cells[0] = fmt.Sprint(i + 1)
		}
		if len(s.Good) == 0 {
			table.Add(doc.Bad, append(cells, "failed")...)
			continue
		}
		seconds, typical, middle := s.Seconds(), s.Typical(), medianSeconds(s)
		found := analysis.Judge(typical)
		var spread string
		if len(seconds) > 1 {
			spread = doc.Number(seconds[0]) + "–" + doc.Number(seconds[len(seconds)-1])
		}
		perMinute, cost := analysis.Score(typical, middle)
		var tone doc.Tone
		if len(all) > 1 && i == best && typical.Within == 0 { // a search for a size has its own answer
			tone, cells[0] = doc.Strong, cells[0]+" best"
		}
		table.Add(tone, append(cells, doc.Number(middle), spread, doc.MB(Rate(s)), doc.Number(speedUps[i].Times),
			doc.Percent(speedUps[i].Efficiency),
			positive(perMinute), positive(cost), doc.Percent(shareOfBound(typical, found)), causeText(found))...)
	}
	return table
}

// trialCount gives the number of good trials, and that of all trials if some failed.
func trialCount(s resultfile.Series) string {
	if len(s.Failed) == 0 {
		return fmt.Sprint(len(s.Good))
	}
	return fmt.Sprintf("%d of %d", len(s.Good), len(s.Good)+len(s.Failed))
}

func positive(value float64) string {
	if value <= 0 {
		return ""
	}
	return doc.Number(value)
}

// sweepFacts says for a whole sweep what a single trial's facts would.
func sweepFacts(all []resultfile.Series) doc.Facts {
	var workers []resultfile.Worker
	var unmet []string
	good, valid := 0, 0
	for _, s := range all {
		workers = append(workers, s.Typical().Workers...)
		for _, t := range s.Good {
			if !s.IsSort() {
				continue
			}
			good++
			if t.Valid != nil {
				valid++
			}
			for _, rule := range analysis.UnmetRules(t) {
				if !slices.Contains(unmet, rule) {
					unmet = append(unmet, rule)
				}
			}
		}
	}
	facts := hardwareFacts(workers)
	if good == 0 {
		return facts
	}
	return append(facts,
		doc.Fact{Label: "Output", Text: "validated in " + english.Plural(valid, "trial", "")},
		doc.Fact{Label: "Rules", Text: rulesVerdict(unmet)})
}

// troubleFacts names failed trials and outliers by their place in the file.
func troubleFacts(f *resultfile.File, all []resultfile.Series) doc.Facts {
	warnings := map[*resultfile.Trial]string{}
	for i, s := range all {
		row := ""
		if len(all) > 1 {
			row = fmt.Sprintf(" of row %d", i+1)
		}
		for _, t := range outliers(s) {
			warnings[t] = fmt.Sprintf("took %s, far from the median%s; something else may have used the machine.",
				doc.Duration(t.Seconds), row)
		}
	}
	var failed, disturbed, odd doc.Facts
	for i := range f.Trials {
		if t := &f.Trials[i]; t.Failure() != "" {
			failed = append(failed, errorFacts("Error", fmt.Sprintf("trial %d failed: %s", i+1, t.Failure()))...)
		} else if len(t.Faults) > 0 {
			for _, fact := range faultFacts(t) {
				fact.Text = fmt.Sprintf("trial %d, %s", i+1, fact.Text)
				disturbed = append(disturbed, fact)
			}
		} else if warning, ok := warnings[t]; ok {
			odd = append(odd, doc.Fact{Label: "Outlier", Text: fmt.Sprintf("trial %d %s", i+1, warning), Tone: doc.Bad})
		}
	}
	return slices.Concat(bounded(odd), bounded(disturbed), bounded(failed))
}

func bounded(facts doc.Facts) doc.Facts {
	if len(facts) <= maxListed {
		return facts
	}
	rest := facts[maxListed]
	rest.Text = fmt.Sprintf("and %d more", len(facts)-maxListed)
	return append(facts[:maxListed], rest)
}

// outliers returns the trials whose modified z-score passes 3.5 and whose time is over 10% from
// the median. The second test keeps very steady series from drawing warnings about nothing.
func outliers(s resultfile.Series) []*resultfile.Trial {
	if len(s.Good) < 3 {
		return nil
	}
	middle := median(s.Good, func(t *resultfile.Trial) float64 { return t.Seconds })
	distance := func(t *resultfile.Trial) float64 { return math.Abs(t.Seconds - middle) }
	fence := max(3.5*median(s.Good, distance)/0.6745, middle/10)
	return slices.DeleteFunc(slices.Clone(s.Good), func(t *resultfile.Trial) bool { return distance(t) <= fence })
}

func median[T any](items []T, value func(T) float64) float64 {
	return analysis.Sample(items, value).Quantile(0.5)
}
