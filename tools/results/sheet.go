package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/internal/report/doc"
)

// sheet is what one section found.
type sheet struct {
	intro    string // Markdown
	setting  string
	peers    map[*peer]bool // whether each was found
	versions []string
	targets  []target
	tables   doc.Doc
	gaps     doc.Facts // what could not be measured
	commands []string
}

// target is a figure and the bound that it should keep.
type target struct {
	what         string
	value, bound float64
	unit         string
	atLeast      bool
}

// The verdicts on a target.
const (
	met      = "met"
	missed   = "MISSED"
	unjudged = "not measured"
)

func (t target) verdict() string {
	switch {
	case math.IsNaN(t.value) || math.IsInf(t.value, 0):
		return unjudged
	case t.atLeast && t.value >= t.bound, !t.atLeast && t.value <= t.bound:
		return met
	}
	return missed
}

func (t target) row() string {
	goal, figure := "at most", ""
	if t.atLeast {
		goal = "at least"
	}
	switch {
	case t.verdict() == unjudged:
	case t.value == math.Trunc(t.value):
		figure = fmt.Sprintf("%.0f%s", t.value, t.unit)
	case doc.Number(t.value) == doc.Number(t.bound): // rounding would hide the side that it is on
		figure = fmt.Sprintf("%.5g%s", t.value, t.unit)
	default:
		figure = doc.Number(t.value) + t.unit
	}
	return fmt.Sprintf("| %s | %s %g%s | %s | %s |\n", t.what, goal, t.bound, t.unit, figure, t.verdict())
}

func (s *sheet) atMost(what string, value, bound float64, unit string) {
	s.targets = append(s.targets, target{what, value, bound, unit, false})
}

func (s *sheet) atLeast(what string, value, bound float64, unit string) {
	s.targets = append(s.targets, target{what, value, bound, unit, true})
}

func (s *sheet) gap(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	fmt.Fprintln(os.Stderr, text)
	s.gaps = append(s.gaps, doc.Fact{Label: "Incomplete", Text: text})
}

func newTable(first string, figures ...string) doc.Table {
	table := doc.Table{Columns: []doc.Column{{Title: first, Left: true}}}
	for _, title := range figures {
		table.Columns = append(table.Columns, doc.Column{Title: title})
	}
	return table
}

func (s *sheet) addRace(field []*contestant) {
	table := newTable("Contestant",
		"Runs", "Median, s", "Range, s", "x the first", "MB/s", "Peak RSS, MB", "Disk reads, x input")
	for _, c := range field {
		times, size, reads := c.times(), float64(c.input.bytes), ""
		if c.cache == cold {
			reads = doc.Number(c.each(func(r run) float64 { return float64(r.diskRead) / size }).median())
		}
		table.Add("", c.name, strconv.Itoa(len(times)), doc.Number(times.median()), times.span(),
			doc.Number(c.over(field[0])), doc.Number(size/mb/times.median()), doc.Number(c.peakMB()), reads)
		s.commands = append(s.commands, "# "+c.name+"\n"+c.command)
	}
	s.tables = append(s.tables, table)
}

const targetsHeader = "| Target | Goal | Measured | Verdict |\n|:--|:--|--:|:--|\n"

func (s *sheet) markdown(title string) (string, error) {
	var out strings.Builder
	fmt.Fprintf(&out, "## %s\n\n%s\n\n%s", title, s.intro, targetsHeader)
	for _, t := range s.targets {
		out.WriteString(t.row())
	}
	out.WriteString("\n")
	blocks := s.tables
	if len(s.gaps) > 0 {
		blocks = append(slices.Clip(blocks), s.gaps)
	}
	if err := blocks.WriteMarkdown(&out); err != nil {
		return "", err
	}
	const details = "<details><summary>Machine, versions and commands</summary>\n\n" +
		"%s.\n\n```sh\n%s\n```\n\n</details>\n"
	machine := strings.Join(append([]string{s.setting}, s.versions...), ". ")
	return strings.TrimSpace(out.String()) + "\n\n" + fmt.Sprintf(details, machine, strings.Join(s.commands, "\n")), nil
}
