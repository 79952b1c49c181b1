package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Outcome is what a gate decides.
type Outcome int

// The outcomes, from best to worst. Inconclusive means that there were enough trials, but that noise or other hardware
// could hide a slowdown in them.
const (
	Pass Outcome = iota
	Inconclusive
	CannotJudge
	Fail
)

// String returns the outcome as a gate prints it.
func (o Outcome) String() string {
	return [...]string{Pass: "Passed", Inconclusive: "Inconclusive", CannotJudge: "Cannot judge", Fail: "Failed"}[o]
}

// Name returns the outcome as CSV and JSON give it.
func (o Outcome) Name() string { return strings.ToLower(o.String()) }

// Decision is a gate's outcome, with every reason for it. It has at least one reason. The first reason for a pass
// sums it up, and the others give each change.
type Decision struct {
	Outcome Outcome
	Reasons []string
}

// Reason returns the first reason, and counts the others.
func (d Decision) Reason() string {
	if len(d.Reasons) == 1 || d.Outcome == Pass {
		return d.Reasons[0]
	}
	return fmt.Sprintf("%s (and %s)", d.Reasons[0], english.Plural(len(d.Reasons)-1, "more reason", ""))
}

// Doc states the decision and its reasons.
func (d Decision) Doc() doc.Doc {
	var summary string
	switch d.Outcome {
	case Pass:
		var changes doc.Facts
		for _, reason := range d.Reasons[1:] {
			changes = append(changes, doc.Fact{Label: "Reason", Text: reason})
		}
		return doc.Doc{doc.Heading{Title: fmt.Sprintf("%v: %s", d.Outcome, d.Reason())}, changes}
	case Inconclusive:
		summary = "a slowdown was neither shown nor ruled out"
	case CannotJudge:
		summary = "these results cannot show whether NEW is slower"
	case Fail:
		summary = "NEW is slower, or one of its trials failed"
	}
	return doc.Doc{doc.Heading{Title: fmt.Sprintf("%v: %s", d.Outcome, summary)}, doc.Troubles("Reason", d.Reasons...)}
}

// NoPair says why a comparison has no pairs to gate.
const NoPair = "no trials in OLD and NEW have the same settings and size; run both with the same flags"

// figures returns a figure of the trials on each side. Of trials that took turns, it keeps the pairs in which both
// trials have that figure.
func (p Pair) figures(figure func(*resultfile.Trial) float64) (older, newer []float64) {
	if !p.inTurns {
		return Figures(p.Old.Good, figure), Figures(p.New.Good, figure)
	}
	for i := range min(len(p.oldTurns), len(p.newTurns)) {
		if was, is := figure(p.oldTurns[i]), figure(p.newTurns[i]); was > 0 && is > 0 {
			older = append(older, was)
			newer = append(newer, is)
		}
	}
	return older, newer
}

// changeOf returns how a figure changed.
func (p Pair) changeOf(figure func(*resultfile.Trial) float64) Change {
	older, newer := p.figures(figure)
	if !p.inTurns || len(older) == 0 {
		return Apart(older, newer)
	}
	c := ratiosOf(older, newer).change()
	c.Before = median(older)
	c.After = median(newer)
	return c
}

// change returns how a metric changed. Every format takes its figure from here.
func (p Pair) change(m Metric) Change {
	c := p.changeOf(m.Of)
	if older, newer, isDisturbed := p.disturbance(); isDisturbed && !p.inTurns {
		c.allowFor(m, older, newer)
	}
	return c
}

// disturbance returns the share of the hardware that other programs took on each side, and whether either matters.
func (p Pair) disturbance() (older, newer float64, matters bool) {
	older = hardware.Disturbance(p.Old.Good...)
	newer = hardware.Disturbance(p.New.Good...)
	return older, newer, max(older, newer) >= hardware.Disturbed
}

// answer says whether the pair is slower by more than a threshold, and what that answer rests on.
func (p Pair) answer(m Metric, threshold float64) (_ Answer, why string) {
	if len(p.inputMismatch()) > 0 {
		return Unclear, p.oldName() + " and NEW had different input, so their times do not compare"
	}
	c := p.change(m)
	switch {
	case c.HasTrials:
		return c.Answer(threshold), fmt.Sprintf("the %s changed by %s (%s), against a threshold of %g%%",
			m.Noun(), signedPercent(c.Percent), c.namedInterval(), threshold)
	case min(len(p.Old.Good), len(p.New.Good)) >= MinTrials:
		return Unclear, fmt.Sprintf("only %d old and %d new trials recorded their %s, and each side needs %d",
			len(Figures(p.Old.Good, m.Of)), len(Figures(p.New.Good, m.Of)), m.Noun(), MinTrials)
	}
	return Unclear, fmt.Sprintf("%s has %d and NEW has %d good trials; run both with --trials %d or more",
		p.oldName(), len(p.Old.Good), len(p.New.Good), MinTrials)
}

// Changes returns the change of each pair that has enough trials, for a result file.
func (c Comparison) Changes() (changes []resultfile.Change) {
	for _, p := range c.Pairs {
		if change := p.change(c.Metric); change.Interval() != "" {
			changes = append(changes, resultfile.Change{
				Configuration: describe.Job(p.New.Setup), Percent: change.Percent, Low: change.Low, High: change.High,
			})
		}
	}
	return changes
}

// IsSettled reports whether trials that take turns may end: every pair is shown not to be slower, or one is clearly
// slower. More trials do not help a comparison that cannot be judged, either.
func (c Comparison) IsSettled(threshold float64) bool {
	if len(c.warningsWith(CannotJudge)) > 0 {
		return true
	}
	settled := true
	for _, p := range c.Pairs {
		ratios := ratiosOf(p.figures(c.Metric.Of))
		switch answer := ratios.settledAnswer(threshold); {
		case answer == Slower, len(ratios) == 0:
			return true
		case answer == Unclear:
			settled = false
		}
	}
	return settled
}

// Gate fails if a new trial failed, or if a pair is slower by more than threshold percent. It passes only if both
// benchmarks finished, NEW ran every configuration of OLD on the same input and hardware, all output was validated,
// and every pair is shown not to be slower.
func (c Comparison) Gate(threshold float64) Decision {
	obstacles := c.warningsWith(CannotJudge)
	if len(c.Pairs) == 0 || c.Pairs[0].Unlike {
		obstacles = slices.Insert(obstacles, 0, NoPair)
	}
	switch {
	// The last trial of an interrupted benchmark has failed through no fault of the build.
	case len(c.Failures) > 0 && !c.New.Unfinished:
		return Decision{Fail, c.Failures}
	case len(obstacles) > 0:
		return Decision{CannotJudge, obstacles}
	}
	reasons := map[Outcome][]string{Inconclusive: c.warningsWith(Inconclusive)}
	for _, p := range c.Pairs {
		outcome, reason := p.gate(c.Metric, threshold)
		reasons[outcome] = append(reasons[outcome], doc.Printable(reason))
	}
	for _, outcome := range []Outcome{Fail, CannotJudge, Inconclusive} {
		if len(reasons[outcome]) > 0 {
			return Decision{outcome, reasons[outcome]}
		}
	}
	summary := fmt.Sprintf("not %s by more than %g%% in %s",
		c.Metric.worse(), threshold, english.Plural(len(c.Pairs), "comparison", ""))
	return Decision{Pass, slices.Insert(reasons[Pass], 0, summary)}
}

// gate judges one pair.
func (p Pair) gate(m Metric, threshold float64) (_ Outcome, reason string) {
	name := describe.Job(p.New.Setup)
	if p.first != nil {
		name += ", against " + p.oldName()
	}
	answer, why := p.answer(m, threshold)
	change := p.change(m)
	switch {
	case !change.HasTrials:
		return CannotJudge, name + ": " + why
	case answer == Slower:
		return Fail, fmt.Sprintf("%s: %.1f%% %s, past the threshold of %g%% (%s)",
			name, change.Percent, m.worse(), threshold, change.namedInterval())
	case unvalidated(p.Old)+unvalidated(p.New) > 0:
		// Without validation, it is not known that the output is right, or that the inputs are the same.
		return CannotJudge, fmt.Sprintf("%s: the output was not validated in %d old and %d new trials; "+
			"measure with 'dsort bench', or give --validate", name, unvalidated(p.Old), unvalidated(p.New))
	case answer == Unclear && m == CPU:
		return Inconclusive, name + ": " + why + "; give more trials"
	case answer == Unclear:
		return Inconclusive, name + ": " + why + "; give more trials, or on a busy machine --metric cpu"
	}
	return Pass, name + ": " + why
}

// unvalidated counts the good trials of a sort whose output was not validated. Other jobs have no validation.
func unvalidated(s resultfile.Series) (count int) {
	for _, t := range s.Good {
		if s.IsSort() && (t.Valid == nil || t.Checksum == "") {
			count++
		}
	}
	return count
}

func signedPercent(percent float64) string {
	if doc.Number(percent) == "" {
		return ""
	}
	return fmt.Sprintf("%+.1f%%", percent)
}
