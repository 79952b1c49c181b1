package main

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/measure/report/doc"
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
		figure = humanize.Commaf(t.value) + t.unit
	case doc.Number(t.value) == doc.Number(t.bound): // rounding would hide the side that it is on
		figure = fmt.Sprintf("%.5g%s", t.value, t.unit)
	default:
		figure = doc.Number(t.value) + t.unit
	}
	return fmt.Sprintf("| %s | %s %s | %s | %s |\n", t.what, goal, humanize.Commaf(t.bound)+t.unit, figure, t.verdict())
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

// plain drops the marks of code from a name, which a table would show as they are.
func plain(name string) string { return strings.ReplaceAll(name, "`", "") }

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
		table.Add("", plain(c.name), strconv.Itoa(len(times)), doc.Number(times.median()), times.span(),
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
	if err := (doc.Doc{s.gaps}).WriteMarkdown(&out); err != nil {
		return "", err
	}
	var tables strings.Builder
	if err := s.tables.WriteMarkdown(&tables); err != nil {
		return "", err
	}
	parts := []string{
		strings.TrimSpace(out.String()), "<details><summary>Figures, commands and machine</summary>",
		strings.TrimSpace(tables.String()), "```sh\n" + strings.Join(oneOfEachKind(s.commands), "\n") + "\n```",
		strings.Join(append([]string{s.setting}, s.versions...), ". ") + ".", "</details>\n",
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"), nil
}

var dsortCommand = regexp.MustCompile(`(?m)(^|&& )dsort \w+`)

// oneOfEachKind leaves out the runs of dsort that differ from an earlier one only in their arguments.
func oneOfEachKind(commands []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(commands), func(command string) bool {
		kind := strings.Join(dsortCommand.FindAllString(command, -1), " ")
		isRepeat := seen[kind]
		seen[kind] = kind != ""
		return isRepeat
	})
}
