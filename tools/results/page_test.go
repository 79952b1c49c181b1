package main

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sectionWith(t *testing.T, what string, value float64) string {
	s := sheet{intro: "Intro."}
	s.atMost(what, value, 2, " x")
	text, err := s.markdown("Title")
	must(t, err)
	return text
}

func TestPageKeepsProseAndOtherSections(t *testing.T) {
	p := page(newPage).withSection("plan", sectionWith(t, "late", 3)) + "\nClosing words.\n"
	p = p.withSection("memory", sectionWith(t, "stale", 1))
	p = p.withSection("memory", sectionWith(t, "early against `cp`", 1.5))
	rest := string(p)
	for _, want := range []string{
		"# Results",
		"against `cp`](#in-memory) | 1.50 x | at most 2 x |\n",
		"| [bound](#against-the-hardwares-bound) | not measured |",
		"| [memory](#in-memory) | 1 of 1 |  |  |  |\n",
		"| [plan](#planning) | 0 of 1 | late | at most 2 x | 3 x |\n",
		"Every output is validated", "begin memory", "| early ", "begin plan", "| late |", "Closing words.",
	} {
		_, after, found := strings.Cut(rest, want)
		if !found {
			t.Fatalf("%q is missing or out of place in:\n%s", want, p)
		}
		rest = after
	}
	if strings.Contains(string(p), "stale") {
		t.Errorf("an old figure is left in:\n%s", p)
	}
}

func TestReadPage(t *testing.T) {
	for text, good := range map[string]bool{
		"prose\r\n<!-- begin plan -->\r\nold\r\n<!-- end plan -->\r\n":         true,
		"<!-- begin plan -->\nprose\n":                                         false,
		"<!-- end plan -->\nprose\n<!-- begin plan -->\n":                      false,
		"<!-- begin plan -->\nprose\n<!-- begin plan -->\n<!-- end plan -->\n": false,
	} {
		path := filepath.Join(t.TempDir(), "RESULTS.md")
		must(t, os.WriteFile(path, []byte(text), 0o666))
		if _, err := readPage(path); (err == nil) != good {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestTargetRows(t *testing.T) {
	for want, target := range map[string]target{
		"at least 4 x | 4 x | met":          {value: 4, bound: 4, atLeast: true},
		"at least 4 x | 3.90 x | MISSED":    {value: 3.9, bound: 4, atLeast: true},
		"at most 1.1 x | 1.1004 x | MISSED": {value: 1.1004, bound: 1.1},
		"at most 1,000,000 x | 2,000 x":     {value: 2000, bound: 1e6},
		"at most 2 x |  | not measured":     {value: figures{}.median(), bound: 2},
		"at least 2 x |  | not measured":    {value: math.Inf(1), bound: 2, atLeast: true},
	} {
		target.unit = " x"
		if got := target.row(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTrialLeavesTheResultsAlone(t *testing.T) {
	opts := options{rounds: 1, scale: 0.5, only: []string{"Plan", " memory"}}
	chosen, err := opts.settle()
	if err != nil || len(chosen) != 2 || chosen[0].name != "plan" || opts.page == "RESULTS.md" {
		t.Errorf("got %v, %v and page %s", chosen, err, opts.page)
	}
}

func TestPageNamesEachCommitAndMachineOnce(t *testing.T) {
	const machine = ", go1.26.8. A CPU @ 2.00GHz, 2 cores, 25.3 GB, Linux 6.1.0-x, ext4"
	p := page(newPage)
	measure := func(name, commit string) {
		s := sheet{setting: "2026-01-02, commit " + commit + machine, versions: []string{"fio 3.33"}}
		text, err := s.markdown("Title")
		must(t, err)
		p = p.withSection(name, text)
	}
	measure("memory", "aaa")
	measure("plan", "aaa")
	measure("soak", "bbb")
	want := "- At commit aaa" + machine + ": memory, plan.\n- At commit bbb" + machine + ": soak.\n"
	if !strings.Contains(string(p), want) {
		t.Errorf("%q is missing from:\n%s", want, p)
	}
	measure("soak", "aaa")
	if want := "Every section was measured at commit aaa" + machine + ".\n"; !strings.Contains(string(p), want) {
		t.Errorf("%q is missing from:\n%s", want, p)
	}
}

func TestPageHasOneCommandOfEachKind(t *testing.T) {
	want := []string{"# a\ndsort sort a", "dsort master 2\ndsort worker", "cp a b", "cp a c"}
	got := oneOfEachKind(append(want, "# `dsort validate`\ndsort sort b", "dsort master 4\ndsort worker"))
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
