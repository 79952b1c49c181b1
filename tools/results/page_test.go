package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dsort/dsort/tools/results/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sectionWith(t *testing.T, what string, value float64) string {
	s := harness.Sheet{Intro: "Intro."}
	s.AtMost(what, value, 2, " x")
	text, err := s.Markdown("Title")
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

func TestTrialLeavesTheResultsAlone(t *testing.T) {
	opts := options{Options: harness.Options{Rounds: 1, Scale: 0.5}, only: []string{"Plan", " memory"}}
	chosen, err := opts.settle()
	if err != nil || len(chosen) != 2 || chosen[0].Name != "plan" || opts.page == "RESULTS.md" {
		t.Errorf("got %v, %v and page %s", chosen, err, opts.page)
	}
}

func TestPageNamesEachCommitAndMachineOnce(t *testing.T) {
	const machine = ", go1.26.8. A CPU @ 2.00GHz, 2 cores, 25.3 GB, Linux 6.1.0-x, ext4"
	p := page(newPage)
	measure := func(name, commit string) {
		s := harness.Sheet{Setting: "2026-01-02, commit " + commit + machine, Versions: []string{"fio 3.33"}}
		text, err := s.Markdown("Title")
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
