package compare

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/aclements/go-moremath/stats"
)

// Two builds that take turns are judged by Wilcoxon's signed-rank test on the ratio within each pair. A coin decides
// which build goes first. If the builds are alike, each ratio is then as likely as its inverse, whatever the machine
// does meanwhile, and the test needs no other assumption about the noise.
const (
	pairedConfidence = 0.99
	// The ratios are looked at after every pair, and each look is another chance of a false alarm. A slowdown therefore
	// ends the trials early only at this far higher confidence, as in the Haybittle-Peto rule.
	earlyConfidence = 0.999
)

// Order draws which build goes first in each pair. A fixed order would give a load that comes and goes in step with the
// pairs to one build alone.
type Order struct {
	Random *rand.Rand

	pairs      int
	isNewFirst bool
}

// Next reports whether the new build goes first in the next pair.
func (o *Order) Next() (isNewFirst bool) {
	o.pairs++
	if o.pairs == 2 {
		// Even the shortest gate has both orders, so that it cannot take the cost of going first for a change.
		o.isNewFirst = !o.isNewFirst
	} else {
		o.isNewFirst = o.Random.IntN(2) == 0
	}
	return o.isNewFirst
}

// logRatios has the logarithm of new over old for each pair of trials, in ascending order. Whatever disturbs both
// trials of a pair cancels out. The test works on the averages of every two of them, each also with itself, which are
// known as Walsh averages.
type logRatios []float64

// ratiosOf takes figures that were measured in turns, each old one next to the new one at the same index.
func ratiosOf(older, newer []float64) (r logRatios) {
	r = make(logRatios, len(older))
	for i := range r {
		r[i] = math.Log(newer[i] / older[i])
	}
	slices.Sort(r)
	return r
}

// change returns the median of the averages, which is the Hodges-Lehmann estimate, with its interval.
func (r logRatios) change() Change {
	n := len(r)
	if n == 0 {
		return Change{}
	}
	last := averageCount(n) - 1
	center := (r.average(last/2) + r.average(last-last/2)) / 2
	c := Change{HasTrials: n >= MinTrials, Confidence: pairedConfidence}
	switch beyond := mostBeyond(n, pairedConfidence); {
	case !c.HasTrials:
		c.setRange(center, center, center)
	case beyond >= 0:
		c.setRange(center, r.average(beyond), r.average(last-beyond))
	default:
		// The ranks of under 8 pairs cannot reach the confidence. Student's interval stands in, widened to every ratio.
		mean := stats.Mean(r)
		spread := margin(stats.Variance(r)/float64(n), float64(n-1), pairedConfidence)
		c.setRange(center, min(mean-spread, r[0]), max(mean+spread, r[n-1]))
	}
	c.IsSignificant = c.HasTrials && c.excludesZero()
	return c
}

// settledAnswer returns the answer that further pairs would hardly change, or Unclear if there is none yet.
func (r logRatios) settledAnswer(threshold float64) Answer {
	// A ratio of exactly the threshold is not above it, in spite of the error of the logarithm.
	const rounding = 1e-12
	limit := math.Log1p(threshold/100) + rounding
	all := averageCount(len(r))
	above := r.averagesAbove(limit)
	switch {
	case above <= mostBeyond(len(r), pairedConfidence):
		return NotSlower
	case 2*above > all && all-r.averagesAbove(limit/2) <= mostBeyond(len(r), earlyConfidence):
		return Slower
	}
	return Unclear
}

func averageCount(pairs int) int { return pairs * (pairs + 1) / 2 }

func (r logRatios) averagesAbove(limit float64) (count int) {
	for low, high := 0, len(r)-1; low <= high; {
		if r[low]+r[high] > 2*limit {
			count += high - low + 1
			high--
		} else {
			low++
		}
	}
	return count
}

// average returns the average of a rank, counted from 0. It bisects, since a list would grow as the pairs squared.
func (r logRatios) average(rank int) float64 {
	const steps = 64
	low, high := r[0], r[len(r)-1]
	for range steps {
		if middle := (low + high) / 2; r.averagesAbove(middle) < averageCount(len(r))-rank {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}

// mostBeyond returns how many averages lie beyond each end of an interval, which is the critical value of the
// signed-rank test. It is -1 if so few pairs give no interval of that confidence.
func mostBeyond(pairs int, confidence float64) int {
	const mostExact = 25
	tail := (1 - confidence) / 2
	all := averageCount(pairs)
	if pairs > mostExact {
		// The normal distribution has the longer tails, so it errs towards a wider interval.
		deviation := math.Sqrt(float64(all) * float64(2*pairs+1) / 12)
		return int(float64(all)/2 + stats.StdNormal.InvCDF(tail)*deviation - 0.5)
	}
	// ways counts, for each sum, the sets of ranks that add up to it.
	ways := make([]int, all/2+1)
	ways[0] = 1
	for rank := 1; rank <= pairs; rank++ {
		for sum := len(ways) - 1; sum >= rank; sum-- {
			ways[sum] += ways[sum-rank]
		}
	}
	allowed := int(math.Ldexp(tail, pairs))
	beyond := -1
	for ; ways[beyond+1] <= allowed; beyond++ {
		allowed -= ways[beyond+1]
	}
	return beyond
}
