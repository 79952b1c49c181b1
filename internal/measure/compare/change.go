package compare

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
	"golang.org/x/perf/benchmath"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// MinTrials is the fewest trials on each side with which a difference can be told from noise.
const MinTrials = 4

const (
	apartConfidence = 0.95
	// Trials in pairs are tested again after each pair, so each test must be stricter.
	pairedConfidence = 0.99
)

// Answer says whether new times are worse than old ones.
type Answer string

// The answers.
const (
	Slower    Answer = "slower"
	NotSlower Answer = "not slower"
	Unclear   Answer = "inconclusive"
)

// Change is how a figure, such as a time, differs between old and new trials. Every test for a regression is made by
// its Answer.
type Change struct {
	// Percent is how much larger the new figure is. The true change lies between Low and High.
	Percent, Low, High float64
	// HasTrials says that each side has MinTrials. Without that, the range is unknown and nothing is significant.
	HasTrials bool
	// IsSignificant says that the change stands out from the noise.
	IsSignificant bool
	// For trials that ran apart, these are the two medians and the p-value of a Mann-Whitney U test, as in benchstat.
	Before, After benchmath.Summary
	P             float64

	// least is Percent without what other programs could have added to it.
	least float64
}

// Resolution returns the smallest change, in percent, that would have stood out from the noise.
func (c Change) Resolution() float64 { return (c.High - c.Low) / 2 }

// Answer says whether the change passes a threshold, in percent.
func (c Change) Answer(threshold float64) Answer {
	switch {
	case c.IsSignificant && c.least > threshold:
		return Slower
	case c.HasTrials && c.High <= threshold:
		return NotSlower
	}
	return Unclear
}

// isSettled reports whether further pairs of trials would hardly change the answer.
func (c Change) isSettled(threshold float64) bool {
	answer := c.Answer(threshold)
	return answer == NotSlower || answer == Slower && c.Low > threshold/2
}

// Apart compares positive figures that were measured at different times. It is the zero Change if a side has none.
func Apart(older, newer []float64) Change {
	if len(older) == 0 || len(newer) == 0 {
		return Change{}
	}
	before := benchmath.NewSample(older, &benchmath.DefaultThresholds)
	after := benchmath.NewSample(newer, &benchmath.DefaultThresholds)
	method := benchmath.AssumeNothing
	test := method.Compare(before, after)
	c := Change{
		Before: method.Summary(before, apartConfidence), After: method.Summary(after, apartConfidence), P: test.P,
		HasTrials: min(len(older), len(newer)) >= MinTrials,
	}
	var spread float64
	if c.HasTrials {
		c.IsSignificant = test.P < test.Alpha
		_, a, aFreedom := trimmed(calc.Sample(older, math.Log).Xs)
		_, b, bFreedom := trimmed(calc.Sample(newer, math.Log).Xs)
		spread = margin(a+b, (a+b)*(a+b)/(a*a/aFreedom+b*b/bFreedom), apartConfidence)
	}
	c.setRange(math.Log(c.After.Center/c.Before.Center), spread)
	return c
}

// allowFor widens the range by what other programs could have done, if they disturbed one side more than the other.
// Its arguments are the shares of the hardware that those programs took.
func (c *Change) allowFor(older, newer float64) {
	// Other programs cost more than their share of the time, since they also take the caches.
	const excess = 2
	byOthers := excess * math.Log((1-older)/(1-newer))
	without := func(percent float64) float64 { return percentOf(math.Log1p(percent/100) - byOthers) }
	if byOthers <= 0 {
		c.High = without(c.High)
		return
	}
	c.least = without(c.least)
	c.Low = without(c.Low)
	c.IsSignificant = c.IsSignificant && c.Low > 0
}

// paired compares times that were measured in turns, each old one next to the new one at the same index. Whatever
// disturbs both times of a pair cancels out.
func paired(older, newer []float64) Change {
	ratios := make([]float64, min(len(older), len(newer)))
	if len(ratios) < MinTrials {
		return Change{}
	}
	for i := range ratios {
		ratios[i] = math.Log(newer[i] / older[i])
	}
	mean, variance, freedom := trimmed(ratios)
	c := Change{HasTrials: true}
	c.setRange(mean, margin(variance, freedom, pairedConfidence))
	c.IsSignificant = c.Low > 0 || c.High < 0
	return c
}

// setRange takes the logarithm of the ratio of new to old, and the margin of that logarithm.
func (c *Change) setRange(logRatio, margin float64) {
	c.Percent = percentOf(logRatio)
	c.Low = percentOf(logRatio - margin)
	c.High = percentOf(logRatio + margin)
	c.least = c.Percent
}

// percentOf rounds away the error of the logarithm, which would put a change of exactly the threshold above it.
func percentOf(logRatio float64) float64 { return math.Round(1e11*math.Expm1(logRatio)) / 1e9 }

// trimmed returns the mean of the values without their highest and lowest fifth, so that a moment's load does not move
// it. It also returns that mean's variance and degrees of freedom, by Yuen's method.
func trimmed(values []float64) (mean, variance, freedom float64) {
	values = slices.Sorted(slices.Values(values))
	n := len(values)
	cut := n / 5
	kept := values[cut : n-cut]
	for i := range cut {
		values[i] = kept[0]
		values[n-1-i] = kept[len(kept)-1]
	}
	h := float64(len(kept))
	return stats.Mean(kept), stats.Variance(values) * float64(n-1) / (h * (h - 1)), h - 1
}

// margin returns half the width of a confidence interval by Student's t.
func margin(variance, freedom, confidence float64) float64 {
	if !(variance > 0) {
		return 0
	}
	return stats.InvCDF(stats.TDist{V: freedom})((1+confidence)/2) * math.Sqrt(variance)
}

// Figures returns a figure of each trial, where that figure is positive.
func Figures(trials []*resultfile.Trial, figure func(*resultfile.Trial) float64) (values []float64) {
	for _, t := range trials {
		if value := figure(t); value > 0 {
			values = append(values, value)
		}
	}
	return values
}
