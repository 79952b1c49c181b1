package report

import (
	"fmt"
	"slices"

	"golang.org/x/perf/benchmath"

	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// DefaultThreshold is the slowdown, in percent, that is asked about unless the user gives another.
const DefaultThreshold = 5

// Comparison is two result files side by side.
type Comparison struct {
	Old, New resultfile.File
	Pairs    []Pair
	Warnings []string
	Failures []string // of the new file's trials

	// atBest has, for each warning, the best outcome that a gate can have in spite of that warning.
	atBest map[string]Outcome
}

// Pair is one setup's trials in both files.
type Pair struct {
	Old, New resultfile.Series
	// Unlike says that the two are different jobs, which can be shown side by side but not gated.
	Unlike bool
	// inTurns has the old and the new trials in the order in which they took turns, if they did.
	inTurns *[2][]*resultfile.Trial
}

// Compare compares two result files.
func Compare(older, newer resultfile.File) Comparison {
	c := Comparison{Old: older, New: newer, atBest: map[string]Outcome{}}
	const unfinished = "%s is from a benchmark that did not finish; run it again"
	if newer.Unfinished {
		c.warn(CannotJudge, unfinished, "NEW")
	}
	if older.Unfinished {
		c.warn(CannotJudge, unfinished, "OLD")
	}
	olds, news := older.Series(), newer.Series()
	// Memory and threads follow the hardware by default, so they must match only where a file sweeps them.
	olds, news = c.pair(olds, news, slices.DeleteFunc(slices.Clone(Settings), isNamed("memory", "threads")), false)
	olds, news = c.pair(olds, news, Settings, false)
	for _, p := range c.Pairs {
		c.checkConditions(p)
	}
	if len(c.Pairs) == 0 && len(olds) > 0 && len(news) > 0 {
		// What both files sweep tells their rows apart, and all else is what is being compared.
		both := slices.DeleteFunc(telling(setupsOf(olds)), func(s Setting) bool {
			return !slices.ContainsFunc(telling(setupsOf(news)), isNamed(s.Name))
		})
		olds, news = c.pair(olds, news, both, true)
	}
	for _, s := range olds {
		c.warn(CannotJudge, "only OLD has %s; run NEW with the same flags", setupName(s.Setup))
	}
	for _, s := range news {
		c.warn(Pass, "only NEW has %s, so that configuration is not judged", setupName(s.Setup))
	}
	// Faults lengthen a time. In OLD they could hide a slowdown, and in NEW they could not.
	c.checkDisturbed(Inconclusive, "OLD", &older)
	c.checkDisturbed(Pass, "NEW", &newer)
	for i, t := range older.Trials {
		if t.Failure() != "" {
			c.warn(Pass, "OLD trial %d failed, and is left out: %s", i+1, t.Failure())
		}
	}
	for i, t := range newer.Trials {
		if t.Failure() != "" {
			c.Failures = append(c.Failures, doc.Printable(fmt.Sprintf("NEW trial %d failed: %s", i+1, t.Failure())))
		}
	}
	return c
}

// checkDisturbed leaves such trials in, since the faults may be the very difference between two builds.
func (c *Comparison) checkDisturbed(atBest Outcome, side string, f *resultfile.File) {
	if trials := disturbedTrials(f); trials != "" {
		c.warn(atBest, "in %s, faults disturbed %s, whose times count with the others; dsort report says what failed",
			side, trials)
	}
}

// CompareBuilds compares the two builds of a file whose trials took turns.
func CompareBuilds(f resultfile.File) Comparison {
	c := Compare(resultfile.File{Version: f.Against.Version, Trials: f.Against.Trials}, f)
	older, newer := timedInOrder(&c.Old), timedInOrder(&c.New)
	for i, p := range c.Pairs {
		c.Pairs[i].inTurns = &[2][]*resultfile.Trial{older[p.Old.Setup], newer[p.New.Setup]}
	}
	return c
}

// timedInOrder returns each setup's good trials that have a time, in the order in which they ran.
func timedInOrder(f *resultfile.File) map[resultfile.Setup][]*resultfile.Trial {
	trials := map[resultfile.Setup][]*resultfile.Trial{}
	for i := range f.Trials {
		if t := &f.Trials[i]; t.Failure() == "" && t.Seconds > 0 {
			trials[t.Setup()] = append(trials[t.Setup()], t)
		}
	}
	return trials
}

// onAnyHardware leaves out the settings that follow the hardware by default.
func onAnyHardware(s resultfile.Setup) resultfile.Setup {
	s.Memory, s.Threads = 0, 0
	return s
}

// pair pairs the series that are alone on each side with their values of some settings, and returns the others.
func (c *Comparison) pair(olds, news []resultfile.Series, settings []Setting, unlike bool) (_, _ []resultfile.Series) {
	type key struct {
		values        string
		bytes, memory int64 // whose values are rounded
	}
	pairKey := func(s resultfile.Series) key {
		k := key{values: keyOf(s.Setup, settings)}
		if slices.ContainsFunc(settings, isNamed("size")) {
			k.bytes = s.Bytes
		}
		if slices.ContainsFunc(settings, isNamed("memory")) {
			k.memory = s.Memory
		}
		return k
	}
	group := func(all []resultfile.Series) map[key][]resultfile.Series {
		groups := map[key][]resultfile.Series{}
		for _, s := range all {
			groups[pairKey(s)] = append(groups[pairKey(s)], s)
		}
		return groups
	}
	oldGroups, newGroups := group(olds), group(news)
	paired := func(s resultfile.Series) bool {
		return len(oldGroups[pairKey(s)]) == 1 && len(newGroups[pairKey(s)]) == 1
	}
	for _, s := range news {
		if paired(s) {
			c.Pairs = append(c.Pairs, Pair{Old: oldGroups[pairKey(s)][0], New: s, Unlike: unlike})
		}
	}
	return slices.DeleteFunc(olds, paired), slices.DeleteFunc(news, paired)
}

// checkConditions warns of whatever differs between the sides of a pair besides the build.
func (c *Comparison) checkConditions(p Pair) {
	for _, m := range p.mismatches() {
		values := fmt.Sprintf("%s in OLD, %s in NEW", m.older, m.newer)
		switch m.condition {
		case inputCondition:
			c.warn(CannotJudge, "the inputs differ in %s: %s; give both the same input", setupName(p.New.Setup), values)
		case hardwareCondition:
			// A faster host could hide a slowdown.
			c.warn(Inconclusive, "the hardware differs: %s", values)
		case memoryCondition:
			c.warn(atBestWith(p.Old.Memory, p.New.Memory), "memory differs: %s", values)
		case threadsCondition:
			c.warn(atBestWith(p.Old.Threads, p.New.Threads), "threads differ: %s", values)
		}
	}
}

// atBestWith returns the best outcome when the two sides had different amounts of a resource. More of the resource in
// NEW could hide a slowdown, and less could not.
func atBestWith[T int | int64](older, newer T) Outcome {
	if newer > older {
		return Inconclusive
	}
	return Pass
}

// warn adds a warning once. A gate's outcome is then no better than atBest.
func (c *Comparison) warn(atBest Outcome, format string, args ...any) {
	warning := doc.Printable(fmt.Sprintf(format, args...))
	if _, known := c.atBest[warning]; !known {
		c.atBest[warning] = atBest
		c.Warnings = append(c.Warnings, warning)
	}
}

// warningsWith returns the warnings that hold a gate to an outcome.
func (c Comparison) warningsWith(atBest Outcome) []string {
	return slices.DeleteFunc(slices.Clone(c.Warnings), func(warning string) bool { return c.atBest[warning] != atBest })
}

func setupName(s resultfile.Setup) string {
	return fmt.Sprintf("%s of %s (%s)", s.Job, doc.Bytes(s.Bytes), Describe(s))
}

// change is how one time differs between the sides of a pair.
type change struct {
	before, after benchmath.Summary
	test          benchmath.Comparison
}

// changeIn compares the times above zero. It is not ok unless both sides have some.
func (p Pair) changeIn(seconds func(*resultfile.Trial) float64) (c change, ok bool) {
	sample := func(s resultfile.Series) *benchmath.Sample {
		var values []float64
		for _, t := range s.Good {
			if value := seconds(t); value > 0 {
				values = append(values, value)
			}
		}
		return benchmath.NewSample(values, &benchmath.DefaultThresholds)
	}
	before, after := sample(p.Old), sample(p.New)
	if len(before.Values) == 0 || len(after.Values) == 0 {
		return change{test: benchmath.Comparison{N1: len(before.Values), N2: len(after.Values)}}, false
	}
	const confidence = 0.95
	method := benchmath.AssumeNothing
	c.before, c.after = method.Summary(before, confidence), method.Summary(after, confidence)
	c.test = method.Compare(before, after)
	return c, true
}

func totalSeconds(t *resultfile.Trial) float64 { return t.Seconds }

func (c change) percent() float64  { return 100 * (c.after.Center - c.before.Center) / c.before.Center }
func (c change) judgeable() bool   { return min(c.test.N1, c.test.N2) >= analysis.MinTrials }
func (c change) significant() bool { return c.judgeable() && c.test.P < c.test.Alpha }
