package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/analysis"
	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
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
	seen := map[string]bool{}
	add := func(who string, floor Floor, has, least string) {
		text := fmt.Sprintf("%s: %s %s, and must be at least %s", who, floor.Name, has, least)
		if !seen[text] {
			seen[text], lines = true, append(lines, doc.Fact{Label: "Under", Text: text, Tone: doc.Bad})
		}
	}
	for _, floor := range floors {
		i := slices.IndexFunc(analysis.AllMeasures, func(m analysis.Measure) bool { return m.Name == floor.Name })
		if i < 0 {
			for _, s := range f.Series() {
				found := analysis.Judge(s.Typical())
				if share := shareOfBound(s.Typical(), found); math.IsNaN(share) {
					add(setupName(s.Setup), floor, "was not measured", doc.Percent(floor.Least))
				} else if share < floor.Least {
					add(setupName(s.Setup), floor, "is "+doc.Number(100*share)+"%",
						doc.Percent(floor.Least)+"; it was held by "+found.Reason)
				}
			}
			continue
		}
		for _, t := range f.Trials {
			for _, h := range analysis.LimitsByHost(t.Workers) {
				if rate := analysis.AllMeasures[i].Of(h.Limits); rate <= 0 {
					add(h.Name, floor, "was not measured", doc.MB(floor.Least)+" MB/s")
				} else if rate < floor.Least {
					add(h.Name, floor, "is "+doc.MB(rate)+" MB/s", doc.MB(floor.Least)+" MB/s")
				}
			}
		}
	}
	return lines
}
