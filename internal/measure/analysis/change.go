package analysis

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// MinTrials is the fewest trials a side with which a difference can be told from noise.
	MinTrials = 4
	// Trials in pairs are looked at again after each pair, so each look must be the surer.
	apartConfidence, pairedConfidence = 0.95, 0.99
	// Disturbed is the share of a trial's cores or disks past which other programs count as having disturbed it.
	Disturbed = 0.15
)

// Answer says whether a new time is worse than an old one.
type Answer string

// The answers.
const (
	Slower       Answer = "slower"
	NotSlower    Answer = "not slower"
	Inconclusive Answer = "inconclusive"
)

// Change is how much longer the new trials took, in percent, and the range in which the true change lies.
type Change struct {
	Percent, Low, High float64
	// Least is Percent without what other programs could have added to it.
	Least float64
}

// Resolution returns the smallest change, in percent, that would have stood out from the noise.
func (c Change) Resolution() float64 { return (c.High - c.Low) / 2 }

// Answer says whether the change passes a threshold, in percent.
func (c Change) Answer(threshold float64) Answer {
	switch {
	case c.Low > 0 && c.Least > threshold:
		return Slower
	case c.High <= threshold:
		return NotSlower
	}
	return Inconclusive
}

// IsSettled reports whether further pairs of trials would hardly change the answer.
func (c Change) IsSettled(threshold float64) bool {
	answer := c.Answer(threshold)
	return answer == NotSlower || answer == Slower && c.Low > threshold/2
}

// trimmed returns the mean of values without their highest and lowest fifth, which a moment's load does not move,
// with its variance and its degrees of freedom by Yuen's method.
func trimmed(values []float64) (mean, variance, freedom float64) {
	values = slices.Sorted(slices.Values(values))
	n, cut := len(values), len(values)/5
	kept := values[cut : n-cut]
	for i := range cut {
		values[i], values[n-1-i] = kept[0], kept[len(kept)-1]
	}
	h := float64(len(kept))
	return stats.Mean(kept), stats.Variance(values) * float64(n-1) / (h * (h - 1)), h - 1
}

func margin(variance, freedom, confidence float64) float64 {
	if !(variance > 0) {
		return 0
	}
	return stats.InvCDF(stats.TDist{V: freedom})((1+confidence)/2) * math.Sqrt(variance)
}

// percentOf rounds away the error of the logarithm, which would put a change of just the threshold above it.
func percentOf(logRatio float64) float64 { return math.Round(1e11*math.Expm1(logRatio)) / 1e9 }

// PairedChange compares trials that ran in turns, each old one next to the new one at the same index. What disturbs
// both of a pair cancels. It needs MinTrials pairs.
func PairedChange(older, newer []*resultfile.Trial) Change {
	ratios := make([]float64, min(len(older), len(newer)))
	for i := range ratios {
		ratios[i] = math.Log(newer[i].Seconds / older[i].Seconds)
	}
	mean, variance, freedom := trimmed(ratios)
	m := margin(variance, freedom, pairedConfidence)
	return Change{percentOf(mean), percentOf(mean - m), percentOf(mean + m), percentOf(mean)}
}

// ChangeApart compares trials that ran at different times. If other programs disturbed one side more, the range
// widens by what that could have done. It needs MinTrials a side.
func ChangeApart(older, newer []*resultfile.Trial) Change {
	logSeconds := func(t *resultfile.Trial) float64 { return math.Log(t.Seconds) }
	before, after := Sample(older, logSeconds), Sample(newer, logSeconds)
	_, a, aFreedom := trimmed(before.Xs)
	_, b, bFreedom := trimmed(after.Xs)
	m := margin(a+b, (a+b)*(a+b)/(a*a/aFreedom+b*b/bFreedom), apartConfidence)
	seconds := func(t *resultfile.Trial) float64 { return t.Seconds }
	middle := math.Log(Sample(newer, seconds).Quantile(0.5) / Sample(older, seconds).Quantile(0.5))
	var byOthers float64
	if was, is := Disturbance(older), Disturbance(newer); max(was, is) >= Disturbed {
		// Others take more than their share of the time, since they also take the caches.
		const excess = 2
		byOthers = excess * math.Log((1-was)/(1-is))
	}
	least := middle - max(byOthers, 0)
	return Change{percentOf(middle), percentOf(least - m), percentOf(middle + m - min(byOthers, 0)), percentOf(least)}
}

// Disturbance returns the share of the cores' or the disks' time that other programs took in the median trial, on the
// host where they took the most. It is zero for a file without counts.
func Disturbance(trials []*resultfile.Trial) float64 {
	if len(trials) == 0 {
		return 0
	}
	return Sample(trials, func(t *resultfile.Trial) float64 {
		c := newCluster(t)
		_, parts := c.coreParts()
		for _, h := range c.hosts {
			for _, d := range h.disks {
				parts = append(parts, c.diskPart(h, d))
			}
		}
		const atMost = 0.95
		return min(over(most(parts, func(p part) float64 { return p.foreign * p.total() }), c.seconds()), atMost)
	}).Quantile(0.5)
}
