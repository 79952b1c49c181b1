package report

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/analysis"
	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
)

// Outcome is a gate's decision.
type Outcome int

// The outcomes. Inconclusive has had trials enough, but they were too noisy.
const (
	Pass Outcome = iota
	Inconclusive
	CannotJudge
	Fail
)

// NoPair says why a comparison has no pairs to gate.
const NoPair = "no trials in OLD and NEW have the same settings and size; run both with the same flags"

// change returns how the pair's time changed, or false if it has too few trials.
func (p Pair) change() (analysis.Change, bool) {
	timed := func(s resultfile.Series) []*resultfile.Trial {
		return slices.DeleteFunc(slices.Clone(s.Good), func(t *resultfile.Trial) bool { return t.Seconds <= 0 })
	}
	older, newer := timed(p.Old), timed(p.New)
	switch {
	case min(len(older), len(newer)) < analysis.MinTrials:
		return analysis.Change{}, false
	case p.inTurns != nil:
		return analysis.PairedChange(p.inTurns[0], p.inTurns[1]), true
	}
	return analysis.ChangeApart(older, newer), true
}

// answer also says what the answer rests on.
func (p Pair) answer(threshold float64) (_ analysis.Answer, why string) {
	c, ok := p.change()
	if !ok {
		return analysis.Inconclusive,
			fmt.Sprintf("OLD has %d and NEW has %d good trials; run both with --trials %d or more",
				len(p.Old.Good), len(p.New.Good), analysis.MinTrials)
	}
	answer := c.Answer(threshold)
	// Trials that ran apart are slower by the test that the table shows.
	if ranked, _ := p.changeIn(totalSeconds); p.inTurns == nil && answer != analysis.NotSlower {
		answer = analysis.Inconclusive
		if ranked.significant() && c.Least > threshold && (c.Low > 0 || c.Least == c.Percent) {
			answer = analysis.Slower
		}
	}
	return answer, fmt.Sprintf("the time changed by %s (between %s and %s), against a threshold of %g%%; "+
		"the smallest change that these trials could show is %s%%",
		signedPercent(c.Percent), signedPercent(c.Low), signedPercent(c.High), threshold, doc.Number(c.Resolution()))
}

// IsSettled reports whether every pair has an answer that more trials would hardly change, or one is clearly slower.
func (c Comparison) IsSettled(threshold float64) bool {
	settled := true
	for _, p := range c.Pairs {
		change, ok := p.change()
		if ok = ok && change.IsSettled(threshold); ok && change.Answer(threshold) == analysis.Slower {
			return true
		}
		settled = settled && ok
	}
	return settled
}

// Gate fails if a new trial failed, or if a pair is slower by more than threshold percent. It passes only if every
// pair is shown not to be.
func (c Comparison) Gate(threshold float64) (Outcome, string) {
	if len(c.Failures) > 0 {
		return Fail, c.Failures[0]
	}
	if len(c.Pairs) == 0 || c.Pairs[0].Unlike {
		return CannotJudge, NoPair
	}
	worst := Pass
	reason := fmt.Sprintf("not slower by more than %g%% in %s", threshold, english.Plural(len(c.Pairs), "pair", ""))
	for _, p := range c.Pairs {
		answer, why := p.answer(threshold)
		change, judged := p.change()
		outcome, text := Pass, setupName(p.New.Setup)+": "+why
		switch {
		case !judged:
			outcome = CannotJudge
		case answer == analysis.Inconclusive:
			outcome = Inconclusive
		case answer == analysis.Slower:
			outcome = Fail
			text = fmt.Sprintf("%s is %.1f%% slower, past the threshold of %g%%", setupName(p.New.Setup),
				change.Percent, threshold)
		}
		if outcome > worst {
			worst, reason = outcome, text
		}
	}
	return worst, doc.Printable(reason)
}

func signedPercent(percent float64) string {
	if doc.Number(percent) == "" {
		return ""
	}
	return fmt.Sprintf("%+.1f%%", percent)
}
