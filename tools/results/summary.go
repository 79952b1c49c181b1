package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/sections"
)

// headlines are the figures that a reader wants first. Each is the first target of a section that has some words.
var headlines = []struct{ section, target, says string }{
	{"memory", "against `cp`", "Time to sort 1 GB in memory, against `cp`"},
	{"rivals", "DuckDB", "Speed of that against DuckDB"},
	{"external", "two `dd` copies", "Time to sort more than fits in memory, against two copies by `dd`"},
	{"bound", "12 MB/s: 8 x memory", "Time against the hardware's bound, where disks are the limit"},
	{"bound", "four passes, QUIC", "The same, where links are the limit"},
	{"store", "against the bound", "The same, from S3 to S3"},
	{"scale-bench", "in memory", "The same, with a server's disks and links for each core"},
	{"spark", "scale model", "Speed against Spark on those hosts"},
	{"scaling", "Time of ten times", "Time for ten times the data"},
	{"recovery", "killed worker", "Time with a worker killed, against without"},
	{"resume", "killed at 50%", "Time with the master killed, against without"},
	{"soak", "Wrong outputs", "Wrong outputs under random faults"},
}

// targetRow is the cells of one: what, the goal, the figure and the verdict.
type targetRow []string

func (p page) targets(section string) (rows []targetRow) {
	_, part, _, _ := p.cut(section)
	_, table, _ := strings.Cut(part, harness.TargetsHeader)
	table, _, _ = strings.Cut(table, "\n\n")
	for line := range strings.Lines(table) {
		if cells := strings.Split(strings.Trim(line, "| \n"), " | "); len(cells) == 4 {
			rows = append(rows, cells)
		}
	}
	return rows
}

var notInAnchors = regexp.MustCompile(`[^a-z0-9 -]`)

func link(s harness.Section, text string) string {
	anchor := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(s.Title), ""), " ", "-")
	return fmt.Sprintf("[%s](#%s)", text, anchor)
}

// summary has the headlines, and then for each section how many targets it meets and which it does not.
func (p page) summary() string {
	text := "| Figure | Measured | Goal |\n|:--|--:|:--|\n"
	for _, h := range headlines {
		rows, figure := p.targets(h.section), harness.Unjudged+" | "
		if i := slices.IndexFunc(rows, func(r targetRow) bool { return strings.Contains(r[0], h.target) }); i >= 0 {
			figure = rows[i][2] + " | " + rows[i][1]
		}
		s := sections.All[slices.IndexFunc(sections.All, func(s harness.Section) bool { return s.Name == h.section })]
		text += fmt.Sprintf("| %s | %s |\n", link(s, h.says), figure)
	}
	text += "\n## Targets\n\n" +
		"`make results` measures them all; `ONLY=memory,external` picks sections by these names.\n\n" +
		"| Section | Met | Not met | Goal | Measured |\n|:--|--:|:--|:--|--:|\n"
	for _, s := range sections.All {
		all := p.targets(s.Name)
		unmet := slices.DeleteFunc(slices.Clone(all), func(r targetRow) bool { return r[3] == harness.Met })
		start := fmt.Sprintf("%s | %d of %d", link(s, s.Name), len(all)-len(unmet), len(all))
		if len(all) == 0 {
			start = link(s, s.Name) + " | " + harness.Unjudged
		}
		if len(unmet) == 0 {
			unmet = []targetRow{{"", "", ""}}
		}
		for _, r := range unmet {
			text += fmt.Sprintf("| %s | %s |\n", start, strings.Join(r[:3], " | "))
			start = " | "
		}
	}
	return text
}

// settingLine finds a section's commit and machine, between its date and its peers' versions.
var settingLine = regexp.MustCompile(`(?m)^\d{4}-\d\d-\d\d, (commit .*?, Linux \S+, [^.]*)\.`)

// machines says at which commit and on which machine the sections were measured, once for each.
func (p page) machines() (text string) {
	var settings []string
	names := map[string][]string{}
	for _, s := range sections.All {
		_, part, _, _ := p.cut(s.Name)
		if found := settingLine.FindStringSubmatch(part); found != nil {
			if names[found[1]] == nil {
				settings = append(settings, found[1])
			}
			names[found[1]] = append(names[found[1]], s.Name)
		}
	}
	if len(settings) == 1 {
		return "Every section was measured at " + settings[0] + ".\n"
	}
	for _, setting := range settings {
		text += fmt.Sprintf("- At %s: %s.\n", setting, strings.Join(names[setting], ", "))
	}
	return text
}
