package compare

import (
	"fmt"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
	"golang.org/x/perf/benchmath"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// MinTrials is the fewest trials on each side with which a difference can be told from noise.
const MinTrials = 4

const apartConfidence = 0.95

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
	// Percent is how much larger the new figure is. The true change lies between Low and High, with Confidence.
	Percent, Low, High float64
	Confidence         float64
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

// Interval returns the range of the true change in words, or "" if it is unknown.
func (c Change) Interval() string {
	low, high := signedPercent(c.Low), signedPercent(c.High)
	if !c.HasTrials || low == "" || high == "" {
		return ""
	}
	return low + " to " + high
}

// namedInterval returns the interval with its confidence.
func (c Change) namedInterval() string {
	return fmt.Sprintf("%.0f%% interval %s", 100*c.Confidence, c.Interval())
}

func (c Change) excludesZero() bool { return c.Low > 0 || c.High < 0 }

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

// Apart compares positive figures that were measured at different times. It is the zero Change if a side has none.
func Apart(older, newer []float64) Change {
	if len(older) == 0 || len(newer) == 0 {
		return Change{}
	}
	before := benchmath.NewSample(older, &benchmath.DefaultThresholds)
	after := benchmath.NewSample(newer, &benchmath.DefaultThresholds)
	test := benchmath.AssumeNothing.Compare(before, after)
	c := Change{
		Before: median(older), After: median(newer), P: test.P,
		HasTrials: min(len(older), len(newer)) >= MinTrials, Confidence: apartConfidence,
	}
	var spread float64
	if c.HasTrials {
		_, a, aFreedom := trimmed(calc.Sample(older, math.Log).Xs)
		_, b, bFreedom := trimmed(calc.Sample(newer, math.Log).Xs)
		spread = margin(a+b, (a+b)*(a+b)/(a*a/aFreedom+b*b/bFreedom), apartConfidence)
	}
	center := math.Log(c.After.Center / c.Before.Center)
	c.setRange(center, center-spread, center+spread)
	c.IsSignificant = c.HasTrials && test.P < test.Alpha && c.excludesZero()
	return c
}

// median returns the median of some figures, with its own interval.
func median(figures []float64) benchmath.Summary {
	return benchmath.AssumeNothing.Summary(benchmath.NewSample(figures, &benchmath.DefaultThresholds), apartConfidence)
}

// allowFor widens the range by what other programs could have done, if they disturbed one side more than the other.
// It takes the shares of the hardware that those programs had.
func (c *Change) allowFor(m Metric, older, newer float64) {
	byOthers := m.loadCost() * math.Log((1-older)/(1-newer))
	without := func(percent float64) float64 { return percentOf(math.Log1p(percent/100) - byOthers) }
	if byOthers <= 0 {
		c.High = without(c.High)
	} else {
		c.least = without(c.least)
		c.Low = without(c.Low)
	}
	c.IsSignificant = c.IsSignificant && c.excludesZero()
}

// setRange takes the logarithms of the ratio of new to old, and of the ends of its interval.
func (c *Change) setRange(center, low, high float64) {
	c.Percent = percentOf(center)
	c.Low = percentOf(low)
	c.High = percentOf(high)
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
