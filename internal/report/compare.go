package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/perf/benchmath"

	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
)

// MinTrials is the fewest trials a side with which the U test can find a difference.
const MinTrials = 4

// Comparison is two result files side by side.
type Comparison struct {
	Pairs    []Pair
	Warnings []string
	Failures []string // of the new file's trials

	warned map[string]bool
}

// Pair is one setup's trials in both files.
type Pair struct{ Old, New resultfile.Series }

// Compare compares two result files.
func Compare(older, newer resultfile.File) Comparison {
	c := Comparison{warned: map[string]bool{}}
	if older.Unfinished {
		c.warn("OLD is from a run that did not finish")
	}
	if newer.Unfinished {
		c.warn("NEW is from a run that did not finish")
	}
	olds, news := older.Series(), newer.Series()
	olds, news = c.pair(olds, news, func(s resultfile.Setup) resultfile.Setup { return s })
	olds, news = c.pair(olds, news, func(s resultfile.Setup) resultfile.Setup {
		s.Memory, s.Threads = 0, 0 // by default they follow the hardware
		return s
	})
	for _, p := range c.Pairs {
		c.checkAlike(p)
	}
	for _, s := range olds {
		c.warn("only OLD has %s", setupName(s.Setup))
	}
	for _, s := range news {
		c.warn("only NEW has %s", setupName(s.Setup))
	}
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

// pair pairs the series that are alone with their key on each side, and returns the others.
func (c *Comparison) pair(
	olds, news []resultfile.Series, key func(resultfile.Setup) resultfile.Setup,
) (_, _ []resultfile.Series) {
	group := func(all []resultfile.Series) map[resultfile.Setup][]resultfile.Series {
		groups := map[resultfile.Setup][]resultfile.Series{}
		for _, s := range all {
			groups[key(s.Setup)] = append(groups[key(s.Setup)], s)
		}
		return groups
	}
	oldGroups, newGroups := group(olds), group(news)
	paired := func(s resultfile.Series) bool {
		return len(oldGroups[key(s.Setup)]) == 1 && len(newGroups[key(s.Setup)]) == 1
	}
	for _, s := range news {
		if paired(s) {
			c.Pairs = append(c.Pairs, Pair{oldGroups[key(s.Setup)][0], s})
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
func (c change) judgeable() bool   { return min(c.test.N1, c.test.N2) >= MinTrials }
func (c change) significant() bool { return c.judgeable() && c.test.P < c.test.Alpha }

// Outcome is a gate's decision. Its value is the exit code.
type Outcome int

// The outcomes.
const (
	Pass Outcome = iota
	Fail
	CannotJudge
)

// NoPair says why a comparison has no pairs.
const NoPair = "no trials in OLD and NEW have the same settings and size; run both with the same flags"

// Gate fails if a new trial failed, or if a pair's median time is significantly worse by more than
// threshold percent. It passes only if it could judge every pair.
func (c Comparison) Gate(threshold float64) (Outcome, string) {
	if len(c.Failures) > 0 {
		return Fail, c.Failures[0]
	}
	if len(c.Pairs) == 0 {
		return CannotJudge, NoPair
	}
	outcome := Pass
	reason := fmt.Sprintf("no significant slowdown above %g%% in %s",
		threshold, english.Plural(len(c.Pairs), "pair", ""))
	for _, p := range c.Pairs {
		switch change, _ := p.changeIn(totalSeconds); {
		case !change.judgeable():
			outcome = CannotJudge
			reason = fmt.Sprintf("OLD has %d and NEW has %d good trials of %s; run both with --trials %d or more",
				change.test.N1, change.test.N2, setupName(p.New.Setup), MinTrials)
		case change.significant() && change.percent() > threshold:
			return Fail, doc.Printable(fmt.Sprintf("%s is %.1f%% slower (p=%.3f), past the threshold of %g%%",
				setupName(p.New.Setup), change.percent(), change.test.P, threshold))
		}
	}
	return outcome, doc.Printable(reason)
}
