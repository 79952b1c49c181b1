package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/criteria"
	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// seriesDoc is one table over all setups, with the warnings and errors of their trials.
func seriesDoc(f *resultfile.File, all []resultfile.Series) doc.Doc {
	trials := 0
	for _, s := range all {
		trials += s.Count()
	}
	heading := doc.Heading{Title: english.Plural(trials, "trial", ""), Detail: describe.Shared(all...)}
	swept := describe.Swept(all)
	var facts doc.Facts
	// A single setup is followed by its median trial, which has these facts.
	if len(all) > 1 {
		heading.Title += fmt.Sprintf(" of %d configurations", len(all))
		if !swept.Has("layout") && !swept.Has("key") { // otherwise they are a column of the table
			facts = layoutFacts(all[0].Setup)
		}
		facts = slices.Concat(facts, sweepFacts(all), bestFacts(all))
	}
	if !swept.Has("size") {
		heading.Title += " on " + doc.Bytes(all[0].Bytes)
	}
	return doc.Doc{heading, seriesTable(all, swept), slices.Concat(facts, troubleFacts(f, all))}
}

// RowNames says in words what tells each of a sweep's configurations from the others.
func RowNames(all []resultfile.Series) (names []string) {
	swept := describe.Swept(all)
	for _, s := range all {
		name := swept.Describe(s.Setup)
		if swept.Has("size") {
			name = doc.Join(", ", doc.Bytes(s.Bytes), name)
		}
		names = append(names, cmp.Or(name, strings.Join(swept.Values(s.Setup), ", ")))
	}
	return names
}

func seriesTable(all []resultfile.Series, swept describe.Settings) doc.Table {
	table := doc.Table{Columns: []doc.Column{{Title: "#", Left: true}}}
	for _, setting := range swept {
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
		cells := slices.Concat([]string{""}, swept.Values(s.Setup), []string{describe.TrialCount(s)})
		if len(all) > 1 {
			cells[0] = fmt.Sprint(i + 1)
		}
		if len(s.Good) == 0 {
			table.Add(doc.Bad, append(cells, "failed")...)
			continue
		}
		typical := s.Typical()
		var spread string
		if seconds := s.Seconds(); len(seconds) > 1 {
			spread = doc.Number(seconds[0]) + "–" + doc.Number(seconds[len(seconds)-1])
		}
		perMinute, cost := criteria.Score(typical, s.MedianSeconds())
		var tone doc.Tone
		// A search for a size has its own answer.
		if len(all) > 1 && i == best && len(s.Failed) == 0 && typical.Within == 0 {
			tone = doc.Strong
			cells[0] += " best"
		}
		table.Add(tone, append(cells, doc.Number(s.MedianSeconds()), spread, doc.MB(s.Rate()),
			doc.Number(speedUps[i].Times), doc.Percent(speedUps[i].Efficiency), positive(perMinute), positive(cost),
			doc.Percent(typical.ShareOfBound()), typical.Judged().Summary())...)
	}
	return table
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
			for _, rule := range criteria.UnmetRules(t) {
				if !slices.Contains(unmet, rule) {
					unmet = append(unmet, rule)
				}
			}
		}
	}
	facts := hardwareFacts(workers)
	for _, s := range all {
		if fact := (doc.Fact{Label: "Transport", Text: transportText(s.Typical())}); fact.Text != "" &&
			!slices.Contains(facts, fact) {
			facts = append(facts, fact)
		}
	}
	if good == 0 {
		return facts
	}
	facts = append(facts, doc.Fact{Label: "Output", Text: "validated in " + english.Plural(valid, "trial", "")})
	if !all[0].Rules {
		return facts
	}
	return append(facts, doc.Fact{Label: "Rules", Text: rulesVerdict(unmet)})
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
		if s.Typical().BurnIn > 0 {
			warnOfSlowerThanStart(s.InOrder(*f), warnings)
		}
	}
	var failed, disturbed, odd doc.Facts
	for i := range f.Trials {
		if t := &f.Trials[i]; t.Failure() != "" {
			failed = append(failed, doc.Troubles("Error", fmt.Sprintf("trial %d failed: %s", i+1, t.Failure()))...)
		} else if len(t.Faults) > 0 {
			for _, fact := range faultFacts(t) {
				fact.Text = fmt.Sprintf("trial %d, %s", i+1, fact.Text)
				disturbed = append(disturbed, fact)
			}
		} else if warning, ok := warnings[t]; ok {
			odd = append(odd, doc.Fact{Label: "Outlier", Text: fmt.Sprintf("trial %d %s", i+1, warning), Tone: doc.Bad})
		}
	}
	return slices.Concat(odd.Bounded(), disturbed.Bounded(), failed.Bounded())
}

// warnOfSlowerThanStart is for a burn-in, whose median may be that of a cluster which has failed.
func warnOfSlowerThanStart(trials []*resultfile.Trial, warnings map[*resultfile.Trial]string) {
	start := atStart(trials, func(t *resultfile.Trial) float64 { return t.Seconds })
	for _, t := range trials {
		if t.Seconds > hardware.StandsOut*start {
			warnings[t] = fmt.Sprintf("took %s, where the first trials took %s; its bottleneck was %s.",
				doc.Duration(t.Seconds), doc.Duration(start), t.Judged().Summary())
		}
	}
}

// outliers returns the trials whose modified z-score passes 3.5 and whose time is over 10% from
// the median. The second test keeps very steady series from drawing warnings about nothing.
func outliers(s resultfile.Series) []*resultfile.Trial {
	if len(s.Good) < 3 || s.Typical().BurnIn > 0 {
		return nil
	}
	middle := s.MedianSeconds()
	distance := func(t *resultfile.Trial) float64 { return math.Abs(t.Seconds - middle) }
	fence := max(3.5*calc.Median(s.Good, distance)/0.6745, middle/10)
	return calc.Filter(s.Good, func(t *resultfile.Trial) bool { return distance(t) > fence })
}
