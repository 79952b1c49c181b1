package report_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

// night returns a result of four trials, each with some change.
func night(name string, change func(*resultfile.Trial)) resultfile.File {
	f := resultfile.File{Name: name, Trials: resulttest.Repeats(10, 10, 10, 10)}
	for i := range f.Trials {
		change(&f.Trials[i])
	}
	return f
}

func history(t *testing.T, format string, files ...resultfile.File) string {
	t.Helper()
	var out strings.Builder
	if err := formats[format](&out, files...); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

func TestHistoryMarksChangedConditions(t *testing.T) {
	same := func(*resultfile.Trial) {}
	otherInput := func(t *resultfile.Trial) { t.Checksum = "1" }
	otherCPU := func(t *resultfile.Trial) { t.Workers[0].Host.CPU = "Faster 1" }
	failed := func(t *resultfile.Trial) { t.Fail(errors.New("lost")) }
	killed := night("b", same)
	killed.Unfinished = true
	for _, c := range []struct {
		later []resultfile.File
		want  []string
	}{
		{[]resultfile.File{night("b", otherInput)},
			[]string{"other input", "inconclusive", "input: checksum 4c4e32cca7d315 in a, checksum 1 in b"}},
		{[]resultfile.File{night("b", otherCPU)}, []string{"other hardware", "Faster 1"}},
		{[]resultfile.File{night("b", func(t *resultfile.Trial) { t.Settings.Threads = 8 })},
			[]string{"other threads", "threads: 2 in a, 8 in b"}},
		{[]resultfile.File{night("b", failed), night("c", otherInput)}, []string{"in a, checksum 1 in c"}},
		{[]resultfile.File{killed}, []string{"unfinished"}},
	} {
		for _, format := range []string{"table", "markdown", "html"} {
			text := history(t, format, append([]resultfile.File{night("a", same)}, c.later...)...)
			for _, want := range c.want {
				if !strings.Contains(text, want) {
					t.Errorf("%s has no %q: %s", format, want, text)
				}
			}
		}
	}
	if text := history(t, "table", night("a", same), night("b", same)); strings.Contains(text, "Note") {
		t.Errorf("nothing changed, but the history has a note: %s", text)
	}
}

func TestHistoryOfProbesMarksOtherHardware(t *testing.T) {
	upgraded := resulttest.Probe()
	upgraded.Workers[0].Host.LinkSpeed *= 4
	files := []resultfile.File{resultfile.New(resulttest.Probe()), resultfile.New(upgraded)}
	points := compare.Histories(files)[0].Points
	if points[0].HasOtherConditions() || !points[1].HasOtherConditions() {
		t.Error("only the second probe should be marked")
	}
}
