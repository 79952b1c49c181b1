package harness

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

// Sheet is what one section found.
type Sheet struct {
	Intro    string // Markdown
	Setting  string
	peers    map[*Peer]bool // whether each was found
	Versions []string
	targets  []target
	Tables   doc.Doc
	Gaps     doc.Facts // what could not be measured
	Commands []string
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
	Met      = "met"
	missed   = "MISSED"
	Unjudged = "not measured"
)

func (t target) verdict() string {
	switch {
	case math.IsNaN(t.value) || math.IsInf(t.value, 0):
		return Unjudged
	case t.atLeast && t.value >= t.bound, !t.atLeast && t.value <= t.bound:
		return Met
	}
	return missed
}

func (t target) row() string {
	goal, figure := "at most", ""
	if t.atLeast {
		goal = "at least"
	}
	switch {
	case t.verdict() == Unjudged:
	case t.value == math.Trunc(t.value):
		figure = humanize.Commaf(t.value) + t.unit
	case doc.Number(t.value) == doc.Number(t.bound): // rounding would hide the side that it is on
		figure = fmt.Sprintf("%.5g%s", t.value, t.unit)
	default:
		figure = doc.Number(t.value) + t.unit
	}
	return fmt.Sprintf("| %s | %s %s | %s | %s |\n", t.what, goal, humanize.Commaf(t.bound)+t.unit, figure, t.verdict())
}

func (s *Sheet) AtMost(what string, value, bound float64, unit string) {
	s.targets = append(s.targets, target{what, value, bound, unit, false})
}

func (s *Sheet) AtLeast(what string, value, bound float64, unit string) {
	s.targets = append(s.targets, target{what, value, bound, unit, true})
}

func (s *Sheet) Gap(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	fmt.Fprintln(os.Stderr, text)
	s.Gaps = append(s.Gaps, doc.Fact{Label: "Incomplete", Text: text})
}

// Plain drops the marks of code from a name, which a table would show as they are.
func Plain(name string) string { return strings.ReplaceAll(name, "`", "") }

func NewTable(first string, figures ...string) doc.Table {
	table := doc.Table{Columns: []doc.Column{{Title: first, Left: true}}}
	for _, title := range figures {
		table.Columns = append(table.Columns, doc.Column{Title: title})
	}
	return table
}

func (s *Sheet) addRace(field []*Contestant) {
	table := NewTable("Contestant",
		"Runs", "Median, s", "Range, s", "x the first", "MB/s", "Peak RSS, MB", "Disk reads, x input")
	for _, c := range field {
		times := c.Times()
		size := float64(c.Input.Bytes)
		reads := ""
		if c.Cache == Cold {
			reads = doc.Number(c.Each(func(r Measurement) float64 { return float64(r.diskRead) / size }).Median())
		}
		table.Add("", Plain(c.Name), strconv.Itoa(len(times)), doc.Number(times.Median()), times.Span(),
			doc.Number(c.Over(field[0])), doc.Number(size/mb/times.Median()), doc.Number(c.PeakMB()), reads)
		s.Commands = append(s.Commands, "# "+c.Name+"\n"+c.Command)
	}
	s.Tables = append(s.Tables, table)
}

const TargetsHeader = "| Target | Goal | Measured | Verdict |\n|:--|:--|--:|:--|\n"

func (s *Sheet) Markdown(title string) (string, error) {
	var out strings.Builder
	fmt.Fprintf(&out, "## %s\n\n%s\n\n%s", title, s.Intro, TargetsHeader)
	for _, t := range s.targets {
		out.WriteString(t.row())
	}
	out.WriteString("\n")
	if err := (doc.Doc{s.Gaps}).WriteMarkdown(&out); err != nil {
		return "", err
	}
	var tables strings.Builder
	if err := s.Tables.WriteMarkdown(&tables); err != nil {
		return "", err
	}
	parts := []string{
		strings.TrimSpace(out.String()), "<details><summary>Figures, commands and machine</summary>",
		strings.TrimSpace(tables.String()), "```sh\n" + strings.Join(oneOfEachKind(s.Commands), "\n") + "\n```",
		strings.Join(append([]string{s.Setting}, s.Versions...), ". ") + ".", "</details>\n",
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"), nil
}

var dsortCommand = regexp.MustCompile(`(?m)(^|&& )dsort(-[0-9a-f]{7})? \w+`)

// oneOfEachKind leaves out the dsort commands that differ from an earlier one only in their arguments.
func oneOfEachKind(commands []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(commands), func(command string) bool {
		kind := strings.Join(dsortCommand.FindAllString(command, -1), " ")
		isRepeat := seen[kind]
		seen[kind] = kind != ""
		return isRepeat
	})
}
