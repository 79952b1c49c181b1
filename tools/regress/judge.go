package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/perf/benchfmt"

	"github.com/dsort/dsort/internal/measure/compare"
)

// benchmark is a benchmark's name. It leaves out the package, so that a benchmark that has moved is still paired.
type benchmark string

func (b benchmark) String() string { return string(b) }

type slowdown struct {
	benchmark
	change compare.Change
}

func (s slowdown) String() string {
	return fmt.Sprintf("%v: +%.1f%% (%s, p=%.3f)", s.benchmark, s.change.Percent, s.change.Interval(), s.change.P)
}

type verdict struct {
	judged   int
	slower   []slowdown
	unjudged []benchmark // the base's benchmarks that have too few trials on a side
}

func (v verdict) isSlower(b benchmark) bool {
	return slices.ContainsFunc(v.slower, func(s slowdown) bool { return s.benchmark == b })
}

func readTimes(output io.Reader) (map[benchmark][]float64, error) {
	times, homes := map[benchmark][]float64{}, map[benchmark]string{}
	lines := benchfmt.NewReader(output, "go test")
	for lines.Scan() {
		r, ok := lines.Result().(*benchfmt.Result)
		if !ok {
			continue
		}
		b, pkg := benchmark(r.Name.String()), r.GetConfig("pkg")
		if home, seen := homes[b]; seen && home != pkg {
			return nil, fmt.Errorf("%s and %s both have a Benchmark%s; choose one with PKGS", home, pkg, b)
		}
		homes[b] = pkg
		if seconds, ok := r.Value("sec/op"); ok {
			times[b] = append(times[b], seconds)
		}
	}
	return times, lines.Err()
}

// judge applies the gate's test to the time of each of the base's benchmarks. A new benchmark has nothing to lose.
func judge(base, tree io.Reader, threshold float64) (v verdict, _ error) {
	before, baseErr := readTimes(base)
	after, treeErr := readTimes(tree)
	for _, b := range slices.Sorted(maps.Keys(before)) {
		change := compare.Apart(before[b], after[b])
		if !change.HasTrials {
			v.unjudged = append(v.unjudged, b)
			continue
		}
		v.judged++
		if change.Answer(threshold) == compare.Slower {
			v.slower = append(v.slower, slowdown{b, change})
		}
	}
	return v, errors.Join(baseErr, treeErr)
}

// patternFor returns the -bench pattern that runs just these benchmarks.
func patternFor(slower []slowdown) string {
	var patterns []string
	for _, s := range slower {
		base, parts := benchfmt.Name(s.benchmark).Parts()
		pattern := "^Benchmark" + regexp.QuoteMeta(string(base)) + "$"
		for _, part := range parts {
			if level, ok := strings.CutPrefix(string(part), "/"); ok { // not the suffix that counts the cores
				pattern += "/^" + regexp.QuoteMeta(level) + "$"
			}
		}
		patterns = append(patterns, pattern)
	}
	return strings.Join(patterns, "|")
}
