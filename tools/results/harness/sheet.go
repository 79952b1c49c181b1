package harness

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/measure/report/doc"
)

// Sheet is what one section found.
type Sheet struct {
	// Record is what RESULTS.md may show.
	Record
	Intro   string         // the method, unless RESULTS.md gives it
	peers   map[*Peer]bool // whether each was found
	targets []target
	Tables  doc.Doc
	Gaps    doc.Facts // what could not be measured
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

func (s *Sheet) AtMost(what string, value, bound float64, unit string) {
	s.targets = append(s.targets, target{what, value, bound, unit, false})
	s.addFigure(what, value, unit)
}

func (s *Sheet) AtLeast(what string, value, bound float64, unit string) {
	s.targets = append(s.targets, target{what, value, bound, unit, true})
	s.addFigure(what, value, unit)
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

// Print writes the targets and all that the section found, for the terminal.
func (s *Sheet) Print(w io.Writer) error {
	text := doc.Join("\n\n", s.Intro, "| Target | Goal | Measured | Verdict |\n|:--|:--|--:|:--|\n")
	for _, t := range s.targets {
		text += t.row()
	}
	_, err := fmt.Fprintln(w, text)
	return errors.Join(err, append(doc.Doc{s.Gaps}, s.Tables...).WriteMarkdown(w))
}
