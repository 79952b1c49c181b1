package criteria

import (
	"fmt"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Share is the name of the minimum for a sort's share of what its hardware allows.
const Share = "share"

// Minimum is the least that is accepted of each host's probed rate, in bytes per second, or of the share.
type Minimum struct {
	Name  string
	Least float64
}

// Unmet has a line for each host and each setup that is under a minimum. A figure that was not measured is under every
// minimum, and a burn-in that ended early meets none.
func Unmet(f resultfile.File, minimums []Minimum) (lines doc.Facts) {
	var texts []string
	if slices.ContainsFunc(f.Trials, func(t resultfile.Trial) bool { return t.BurnInCutShort }) {
		texts = append(texts, "the burn-in ended before its --duration; give it a larger --size")
	}
	for _, m := range minimums {
		texts = append(texts, m.shortfalls(f)...)
	}
	seen := map[string]bool{"": true}
	for _, text := range texts {
		if !seen[text] {
			seen[text] = true
			lines = append(lines, doc.Fact{Label: "Under", Text: text, Tone: doc.Bad})
		}
	}
	return lines
}

const notMeasured = "was not measured"

// shortfalls has a text for each host or setup that the minimum applies to. The text is empty if the minimum is met.
func (m Minimum) shortfalls(f resultfile.File) (texts []string) {
	isNamed := func(measure hardware.Measure) bool { return measure.Name == m.Name }
	if i := slices.IndexFunc(hardware.Measures, isNamed); i >= 0 {
		for _, t := range f.Trials {
			for _, h := range hardware.LimitsByHost(t.Workers) {
				texts = append(texts, m.ofRate(hardware.Measures[i], h))
			}
		}
	} else {
		for _, s := range f.Series() {
			texts = append(texts, m.ofShare(s))
		}
	}
	if len(texts) == 0 {
		return []string{m.shortfall("all hosts", notMeasured, "the result has no workers")}
	}
	return texts
}

// shortfall says who has what in place of the minimum, and why.
func (m Minimum) shortfall(who, has, why string) string {
	least := doc.MB(m.Least) + " MB/s"
	if m.Name == Share {
		least = doc.Percent(m.Least)
	}
	return doc.Join("; ", fmt.Sprintf("%s: %s %s, and must be at least %s", who, m.Name, has, least), why)
}

func (m Minimum) ofRate(measure hardware.Measure, h hardware.HostLimits) string {
	if why := measure.WhyUnmeasured(h.Limits); why != "" {
		return m.shortfall(h.Name, notMeasured, why)
	}
	if rate := measure.Of(h.Limits); rate < m.Least {
		return m.shortfall(h.Name, "is "+doc.MB(rate)+" MB/s", "")
	}
	return ""
}

func (m Minimum) ofShare(s resultfile.Series) string {
	t := s.Typical()
	who := describe.Job(s.Setup)
	switch share := t.ShareOfBound(); {
	case math.IsNaN(share):
		return m.shortfall(who, notMeasured, "the hardware's limit is not known")
	case t.Judged().InMemory:
		return m.shortfall(who, notMeasured, "memory stood in for the disks")
	case share < m.Least:
		return m.shortfall(who, "is "+doc.Number(100*share)+"%", "it was held by "+t.Judged().Reason)
	}
	return ""
}
