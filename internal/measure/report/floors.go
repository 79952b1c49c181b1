package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Share is the name of the floor for a sort's share of what its hardware allows.
const Share = "share"

// Floor is the least that is accepted of each host's probed rate, in bytes per second, or of the share.
type Floor struct {
	Name  string
	Least float64
}

// Unmet has a line for each host, and each setup, that is under a floor. What was not measured is under any.
func Unmet(f resultfile.File, floors []Floor) (lines doc.Facts) {
	if slices.ContainsFunc(f.Trials, func(t resultfile.Trial) bool { return t.BurnInCutShort }) {
		const text = "the burn-in ended before its --duration; give it a larger --size"
		lines = append(lines, doc.Fact{Label: "Under", Text: text, Tone: doc.Bad})
	}
	seen := map[string]bool{}
	for _, floor := range floors {
		for _, text := range floor.shortfalls(f) {
			if !seen[text] {
				seen[text] = true
				lines = append(lines, doc.Fact{Label: "Under", Text: text, Tone: doc.Bad})
			}
		}
	}
	return lines
}

func (floor Floor) shortfalls(f resultfile.File) (texts []string) {
	measure := slices.IndexFunc(analysis.AllMeasures, func(m analysis.Measure) bool { return m.Name == floor.Name })
	least := doc.MB(floor.Least) + " MB/s"
	if measure < 0 {
		least = doc.Percent(floor.Least)
	}
	judged := 0
	judge := func(who string, s shortfall) {
		judged++
		if s.has != "" {
			text := fmt.Sprintf("%s: %s %s, and must be at least %s", who, floor.Name, s.has, least)
			texts = append(texts, join("; ", text, s.reason))
		}
	}
	if measure < 0 {
		for _, s := range f.Series() {
			judge(setupName(s.Setup), floor.ofShare(s.Typical()))
		}
	} else {
		for _, t := range f.Trials {
			for _, h := range analysis.LimitsByHost(t.Workers) {
				judge(h.Name, floor.ofRate(analysis.AllMeasures[measure], h))
			}
		}
	}
	if judged == 0 {
		judge("all hosts", shortfall{notMeasured, "the result has no workers"})
	}
	return texts
}

// shortfall says what was found in place of a floor, and why. It is empty if the floor is met.
type shortfall struct{ has, reason string }

const notMeasured = "was not measured"

func (floor Floor) ofRate(m analysis.Measure, h analysis.HostLimits) shortfall {
	if reason := m.WhyUnmeasured(h); reason != "" {
		return shortfall{notMeasured, reason}
	}
	if rate := m.Of(h.Limits); rate < floor.Least {
		return shortfall{has: "is " + doc.MB(rate) + " MB/s"}
	}
	return shortfall{}
}

func (floor Floor) ofShare(t *resultfile.Trial) shortfall {
	found := analysis.Judge(t)
	switch share := shareOfBound(t, found); {
	case math.IsNaN(share):
		return shortfall{notMeasured, "the hardware's limit is not known"}
	case found.InMemory:
		return shortfall{notMeasured, "memory stood in for the disks"}
	case share < floor.Least:
		return shortfall{"is " + doc.Number(100*share) + "%", "it was held by " + found.Reason}
	}
	return shortfall{}
}
