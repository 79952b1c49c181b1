package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/perf/benchmath"

	"github.com/dsort/dsort/internal/analysis"
	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
)

// DefaultThreshold is the slowdown, in percent, that is asked about unless the user gives another.
const DefaultThreshold = 5

// Comparison is two result files side by side.
type Comparison struct {
	Old, New resultfile.File
	Pairs    []Pair
	Warnings []string
	Failures []string // of the new file's trials

	warned map[string]bool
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
	c := Comparison{Old: older, New: newer, warned: map[string]bool{}}
	if older.Unfinished {
		c.warn("OLD is from a run that did not finish")
	}
	if newer.Unfinished {
		c.warn("NEW is from a run that did not finish")
	}
	olds, news := older.Series(), newer.Series()
	olds, news = c.pair(olds, news, Settings, false)
	olds, news = c.pair(olds, news, slices.DeleteFunc(slices.Clone(Settings), isNamed("memory", "threads")), false)
	for _, p := range c.Pairs {
		c.checkAlike(p)
	}
	if len(c.Pairs) == 0 && len(olds) > 0 && len(news) > 0 {
		// What both files sweep tells their rows apart, and all else is what is being compared.
		both := slices.DeleteFunc(telling(setupsOf(olds)), func(s Setting) bool {
			return !slices.ContainsFunc(telling(setupsOf(news)), isNamed(s.Name))
		})
		olds, news = c.pair(olds, news, both, true)
	}
	for _, s := range olds {
		c.warn("only OLD has %s", setupName(s.Setup))
	}
	for _, s := range news {
		c.warn("only NEW has %s", setupName(s.Setup))
	}
	c.checkDisturbed("OLD", &older)
	c.checkDisturbed("NEW", &newer)
	for i, t := range older.Trials {
		if t.Failure() != "" {
			c.warn("OLD trial %d failed, and is left out: %s", i+1, t.Failure())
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
func (c *Comparison) checkDisturbed(side string, f *resultfile.File) {
	if trials := disturbedTrials(f); trials != "" {
		c.warn("in %s, faults disturbed %s, whose times count with the others; dsort report says what failed",
			side, trials)
	}
}

// CompareBuilds compares the two builds of a file whose trials took turns.
func CompareBuilds(f resultfile.File) Comparison {
	c := Compare(resultfile.File{Version: f.Against.Version, Trials: f.Against.Trials}, f)
	for i, p := range c.Pairs {
		inOrder := func(f *resultfile.File, s resultfile.Series) (trials []*resultfile.Trial) {
			for i := range f.Trials {
				if t := &f.Trials[i]; t.Setup() == s.Setup && t.Failure() == "" && t.Seconds > 0 {
					trials = append(trials, t)
				}
			}
			return trials
		}
		c.Pairs[i].inTurns = &[2][]*resultfile.Trial{inOrder(&c.Old, p.Old), inOrder(&c.New, p.New)}
	}
	return c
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
	keyOf := func(s resultfile.Series) key {
		k := key{values: strings.Join(values(s.Setup, settings), "\x00")}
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
			groups[keyOf(s)] = append(groups[keyOf(s)], s)
		}
		return groups
	}
	oldGroups, newGroups := group(olds), group(news)
	paired := func(s resultfile.Series) bool { return len(oldGroups[keyOf(s)]) == 1 && len(newGroups[keyOf(s)]) == 1 }
	for _, s := range news {
		if paired(s) {
			c.Pairs = append(c.Pairs, Pair{Old: oldGroups[keyOf(s)][0], New: s, Unlike: unlike})
		}
	}
	return slices.DeleteFunc(olds, paired), slices.DeleteFunc(news, paired)
}

// distinctValues returns the values other than "" that the good trials have, in order.
func distinctValues(s resultfile.Series, value func(*resultfile.Trial) string) []string {
	values := map[string]bool{}
	for _, t := range s.Good {
		values[value(t)] = true
	}
	delete(values, "")
	return slices.Sorted(maps.Keys(values))
}

// checkSameInput warns unless all of a pair's trials that have a value have the same.
func (c *Comparison) checkSameInput(p Pair, what string, value func(*resultfile.Trial) string) {
	before, after := distinctValues(p.Old, value), distinctValues(p.New, value)
	if len(before) > 1 || len(after) > 1 || len(before) == 1 && len(after) == 1 && before[0] != after[0] {
		c.warn("the inputs differ in %s: %s %s in OLD, %s in NEW", setupName(p.New.Setup), what,
			cmp.Or(strings.Join(before, " and "), "unknown"), cmp.Or(strings.Join(after, " and "), "unknown"))
	}
}

func (c *Comparison) checkAlike(p Pair) {
	c.checkSameInput(p, "checksum", func(t *resultfile.Trial) string { return t.Checksum })
	c.checkSameInput(p, "records", func(t *resultfile.Trial) string { return humanize.Comma(t.Records) })
	if p.Old.Memory != p.New.Memory {
		c.warn("memory differs: %s bytes in OLD, %s in NEW", humanize.Comma(p.Old.Memory), humanize.Comma(p.New.Memory))
	}
	if p.Old.Threads != p.New.Threads {
		c.warn("threads differ: %d in OLD, %d in NEW", p.Old.Threads, p.New.Threads)
	}
	before, after := Hardware(p.Old.Typical().Workers), Hardware(p.New.Typical().Workers)
	if len(before) > 0 && len(after) > 0 && !slices.Equal(before, after) {
		c.warn("the hardware differs: OLD ran on %s; NEW on %s",
			strings.Join(before, " and "), strings.Join(after, " and "))
	}
}

func (c *Comparison) warn(format string, args ...any) {
	if warning := doc.Printable(fmt.Sprintf(format, args...)); !c.warned[warning] {
		c.warned[warning] = true
		c.Warnings = append(c.Warnings, warning)
	}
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
