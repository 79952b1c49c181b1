package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/analysis"
	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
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

// SpeedUp returns how many times as fast a series is as the same job on the fewest workers, and that as a share of how
// many times the workers it has. Neither is a number if the job ran on only one number of workers.
func SpeedUp(all []resultfile.Series, index int) (times, efficiency float64) {
	own := all[index]
	// Where the sweep does not choose memory and threads, they follow the number of workers.
	settings := slices.DeleteFunc(telling(setupsOf(all)), isNamed("workers"))
	alike := slices.DeleteFunc(slices.Clone(all), func(s resultfile.Series) bool {
		if min(s.Workers, own.Workers) == 1 { // which shuffles nothing
			s.Transport, s.Compress = own.Transport, own.Compress
		}
		return len(s.Good) == 0 || !slices.Equal(values(s.Setup, settings), values(own.Setup, settings))
	})
	if !slices.ContainsFunc(alike, func(s resultfile.Series) bool { return s.Workers != own.Workers }) {
		return math.NaN(), math.NaN()
	}
	base := slices.MinFunc(alike, func(a, b resultfile.Series) int { return cmp.Compare(a.Workers, b.Workers) })
	times = Rate(own) / Rate(base)
	return times, times * float64(base.Workers) / float64(own.Workers)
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
