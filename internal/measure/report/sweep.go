package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// byRate returns the indexes of the series, the fastest first. Those with a failed trial come last.
func byRate(all []resultfile.Series) []int {
	order := make([]int, len(all))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(min(len(all[a].Failed), 1), min(len(all[b].Failed), 1)),
			cmp.Compare(all[b].Rate(), all[a].Rate()))
	})
	return order
}

// SpeedUp compares a series with the same job on the fewest workers. Times is the ratio of their rates, and Efficiency
// is Times over the ratio of their workers. Neither is a number if the job ran on only one number of workers.
type SpeedUp struct{ Times, Efficiency float64 }

// scaling is one job's series on the fewest workers, and whether the job ran on other numbers of workers too.
type scaling struct {
	base      resultfile.Series
	hasOthers bool
}

// scalings groups the series that have good trials by their values of some settings. It returns each series' group,
// which is nil for a series without good trials.
func scalings(all []resultfile.Series, settings describe.Settings) []*scaling {
	groups := map[string]*scaling{}
	groupOf := make([]*scaling, len(all))
	for i, s := range all {
		if len(s.Good) == 0 {
			continue
		}
		key := settings.Key(s.Setup)
		if groups[key] == nil {
			groups[key] = &scaling{base: s}
		}
		group := groups[key]
		group.hasOthers = group.hasOthers || s.Workers != group.base.Workers
		if s.Workers < group.base.Workers {
			group.base = s
		}
		groupOf[i] = group
	}
	return groupOf
}

// SpeedUps returns the speed-up of each series.
func SpeedUps(all []resultfile.Series) []SpeedUp {
	settings := describe.Swept(all).Without("workers")
	sameShuffle := scalings(all, settings)
	// One worker shuffles nothing, so it is the base for every transport and codec.
	anyShuffle := scalings(all, settings.Without("transport", "compress"))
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
		times := s.Rate() / group.base.Rate()
		speedUps[i] = SpeedUp{times, times * float64(group.base.Workers) / float64(s.Workers)}
	}
	return speedUps
}

// bestFacts names the fastest configuration, and says whether its lead over the next is more than noise.
func bestFacts(all []resultfile.Series) doc.Facts {
	order := byRate(all)
	best, next := all[order[0]], all[order[1]]
	lead := doc.Number(best.Rate() / next.Rate())
	if lead == "" || len(next.Failed) > 0 || best.Typical().Within > 0 {
		return nil
	}
	text := fmt.Sprintf("row %d, at %s times the MB/s of row %d", order[0]+1, lead, order[1]+1)
	perByte := func(t *resultfile.Trial) float64 { return t.Seconds / float64(t.Bytes) }
	switch c := compare.Apart(compare.Figures(next.Good, perByte), compare.Figures(best.Good, perByte)); {
	case !c.HasTrials:
		text += fmt.Sprintf("; to tell that from noise, give --trials %d or more", compare.MinTrials)
	case !c.IsSignificant:
		text += ", which is within the noise"
	}
	return doc.Facts{{Label: "Best", Text: text + ".", Tone: doc.Strong}}
}
