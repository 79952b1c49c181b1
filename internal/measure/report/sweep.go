package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

func medianSeconds(s resultfile.Series) float64 { return median(s.Good, totalSeconds) }

// Rate returns a series' bytes per second at its median time, or zero if no trial is good.
func Rate(s resultfile.Series) float64 {
	if len(s.Good) == 0 || medianSeconds(s) <= 0 {
		return 0
	}
	return float64(s.Bytes) / medianSeconds(s)
}

// byRate returns the indexes of the series, the fastest first.
func byRate(all []resultfile.Series) []int {
	order, rates := make([]int, len(all)), make([]float64, len(all))
	for i, s := range all {
		order[i], rates[i] = i, Rate(s)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(rates[b], rates[a]) })
	return order
}

// SpeedUp is how many times as fast a series is as the same job on the fewest workers, and that as a share of how
// many times the workers it has. Neither is a number if the job ran on only one number of workers.
type SpeedUp struct{ Times, Efficiency float64 }

// scaling is one job's series on the fewest workers, and whether the job ran on other numbers of workers too.
type scaling struct {
	base      resultfile.Series
	baseRate  float64
	hasOthers bool
}

// scalings groups the series that have good trials by their values of some settings. It returns each series' group,
// which is nil for a series without good trials.
func scalings(all []resultfile.Series, settings []Setting) []*scaling {
	groups := map[string]*scaling{}
	groupOf := make([]*scaling, len(all))
	for i, s := range all {
		if len(s.Good) == 0 {
			continue
		}
		key := keyOf(s.Setup, settings)
		if groups[key] == nil {
			groups[key] = &scaling{base: s, baseRate: Rate(s)}
		}
		group := groups[key]
		group.hasOthers = group.hasOthers || s.Workers != group.base.Workers
		if s.Workers < group.base.Workers {
			group.base = s
			group.baseRate = Rate(s)
		}
		groupOf[i] = group
	}
	return groupOf
}

// SpeedUps returns the speed-up of each series.
func SpeedUps(all []resultfile.Series) []SpeedUp {
	// Where the sweep does not choose memory and threads, they follow the number of workers.
	settings := slices.DeleteFunc(telling(setupsOf(all)), isNamed("workers"))
	sameShuffle := scalings(all, settings)
	// One worker shuffles nothing, so it is the base for every transport and codec.
	anyShuffle := scalings(all, slices.DeleteFunc(slices.Clone(settings), isNamed("transport", "compress")))
	speedUps := make([]SpeedUp, len(all))
	for i, s := range all {
		group := anyShuffle[i]
		if group != nil && group.base.Workers != 1 {
			group = sameShuffle[i]
		}
		if group == nil || !group.hasOthers {
			speedUps[i] = SpeedUp{math.NaN(), math.NaN()}
			continue
		}
		times := Rate(s) / group.baseRate
		speedUps[i] = SpeedUp{times, times * float64(group.base.Workers) / float64(s.Workers)}
	}
	return speedUps
}

// bestFacts names the fastest combination, and says whether its lead over the next is more than noise.
func bestFacts(all []resultfile.Series) doc.Facts {
	order := byRate(all)
	best, next := all[order[0]], all[order[1]]
	lead := doc.Number(Rate(best) / Rate(next))
	if lead == "" || best.Typical().Within > 0 {
		return nil
	}
	text := fmt.Sprintf("row %d, at %s times the MB/s of row %d", order[0]+1, lead, order[1]+1)
	switch c, _ := (Pair{Old: next, New: best}).changeIn(func(t *resultfile.Trial) float64 {
		return t.Seconds / float64(t.Bytes)
	}); {
	case !c.judgeable():
		text += fmt.Sprintf("; to tell that from noise, give --trials %d or more", analysis.MinTrials)
	case !c.significant():
		text += ", which is within the noise"
	}
	return doc.Facts{{Label: "Best", Text: text + ".", Tone: doc.Strong}}
}
