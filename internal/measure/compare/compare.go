package compare

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/describe"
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
	// Metric is what the answers and the gate judge. It is Time unless the caller sets another.
	Metric Metric

	// atBest has, for each warning, the best outcome that a gate can have in spite of that warning.
	atBest map[string]Outcome
	// isOfHistory says that Old and New are the last two of several results.
	isOfHistory bool
}

// Pair is one setup's trials in both files.
type Pair struct {
	Old, New resultfile.Series
	// Unlike says that the two are different jobs, which can be shown side by side but not gated.
	Unlike bool
	// If the trials took turns, oldTurns and newTurns have them in that order.
	inTurns            bool
	oldTurns, newTurns []*resultfile.Trial
	// first is set if Old is not from the comparison's old file, but from this first result of a history.
	first *Point
}

// Files compares two result files.
func Files(older, newer resultfile.File) Comparison {
	c := Comparison{Old: older, New: newer, Metric: Time, atBest: map[string]Outcome{}}
	const unfinished = "%s is from a benchmark that did not finish; run it again"
	if newer.Unfinished {
		c.warn(CannotJudge, unfinished, "NEW")
	}
	if older.Unfinished {
		c.warn(CannotJudge, unfinished, "OLD")
	}
	olds, news := older.Series(), newer.Series()
	// Memory and threads follow the hardware by default, so they must match only where a file sweeps them.
	olds, news = c.pair(olds, news, describe.AllSettings.Without("memory", "threads"), false)
	olds, news = c.pair(olds, news, describe.AllSettings, false)
	for _, p := range c.Pairs {
		c.checkConditions(p)
	}
	if len(c.Pairs) == 0 && len(olds) > 0 && len(news) > 0 {
		// What both files sweep tells their rows apart. Every other difference is what the user is comparing.
		both := describe.Swept(olds).Only(describe.Swept(news).Names()...)
		olds, news = c.pair(olds, news, both, true)
	}
	for _, s := range olds {
		c.warn(CannotJudge, "only OLD has %s; run NEW with the same flags", describe.Job(s.Setup))
	}
	for _, s := range news {
		c.warn(Pass, "only NEW has %s, so that configuration is not judged", describe.Job(s.Setup))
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

// checkDisturbed warns of trials with faults. They still count, since the faults may be the very difference
// between two builds.
func (c *Comparison) checkDisturbed(atBest Outcome, side string, f *resultfile.File) {
	if trials := disturbedTrials(f); trials != "" {
		c.warn(atBest, "in %s, faults disturbed %s, whose times count with the others; dsort report says what failed",
			side, trials)
	}
}

// Builds compares the two builds of a file whose trials took turns, by the metric that its own gate had.
func Builds(f resultfile.File) Comparison {
	c := Files(resultfile.File{Version: f.Against.Version, Trials: f.Against.Trials}, f)
	if Metric(f.Against.Metric) == CPU {
		c.Metric = CPU
	}
	if gate := f.Against.Gate; f.Unfinished && gate != nil {
		for _, reason := range gate.Reasons {
			c.warn(CannotJudge, "%s", reason)
		}
	}
	older, newer := trialsInOrder(&c.Old), trialsInOrder(&c.New)
	for i, p := range c.Pairs {
		p.inTurns = true
		p.oldTurns = older[p.Old.Setup]
		p.newTurns = newer[p.New.Setup]
		c.Pairs[i] = p
	}
	return c
}

// trialsInOrder returns each setup's good trials, in the order in which they ran.
func trialsInOrder(f *resultfile.File) map[resultfile.Setup][]*resultfile.Trial {
	trials := map[resultfile.Setup][]*resultfile.Trial{}
	for i := range f.Trials {
		if t := &f.Trials[i]; t.Failure() == "" {
			trials[t.Setup()] = append(trials[t.Setup()], t)
		}
	}
	return trials
}

// pair pairs each old series with the new series that has the same values of some settings, unless another series on
// either side has those values too. It returns the series that are left.
func (c *Comparison) pair(
	olds, news []resultfile.Series, settings describe.Settings, unlike bool,
) (oldsLeft, newsLeft []resultfile.Series) {
	type key struct {
		values        string
		bytes, memory int64 // exact, since their values in words are rounded
	}
	pairKey := func(s resultfile.Series) key {
		k := key{values: settings.Key(s.Setup)}
		if settings.Has("size") {
			k.bytes = s.Bytes
		}
		if settings.Has("memory") {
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

// oldName returns what a sentence calls the old side.
func (p Pair) oldName() string {
	if p.first != nil {
		return "the first result (" + p.first.Name() + ")"
	}
	return "OLD"
}

// checkConditions warns of whatever differs between the sides of a pair besides the build.
func (c *Comparison) checkConditions(p Pair) {
	for _, m := range p.mismatches() {
		values := fmt.Sprintf("%s in %s, %s in NEW", m.older, p.oldName(), m.newer)
		switch m.condition {
		case inputCondition:
			c.warn(CannotJudge, "the inputs differ in %s: %s; give both the same input",
				describe.Job(p.New.Setup), values)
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
	return calc.Filter(c.Warnings, func(warning string) bool { return c.atBest[warning] == atBest })
}

// disturbedTrials lists the trials of a file that count although something failed in them. It is empty if none do.
func disturbedTrials(f *resultfile.File) string {
	const most = 8
	var numbers []string
	for i := range f.Trials {
		if t := &f.Trials[i]; t.Failure() == "" && t.IsDisturbed() {
			numbers = append(numbers, strconv.Itoa(i+1))
		}
	}
	if len(numbers) == 0 {
		return ""
	}
	label := english.PluralWord(len(numbers), "trial", "")
	return label + " " + strings.Join(doc.Few(numbers, most, "more"), ", ")
}
