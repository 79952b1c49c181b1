// Package doc lays out a document for a terminal, as Markdown or as CSV.
// Callers hand it plain text, and each format keeps that text from being taken as anything else.
package doc

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Doc is a sequence of blocks.
type Doc []Block

// Block is one part of a document, in each format.
type Block interface {
	text(lineWidth int) (string, error)
	markdown() (string, error)
}

// Heading starts a section, with a line of detail below it.
type Heading struct{ Title, Detail string }

// Facts is a list of labelled sentences.
type Facts []Fact

// Fact is one labelled sentence.
type Fact struct {
	Label, Text string
	Tone        Tone
}

// MaxListed bounds a list of errors or warnings.
const MaxListed = 10

// Bounded returns the first MaxListed facts, and a last fact that counts the rest.
func (f Facts) Bounded() Facts {
	if len(f) <= MaxListed {
		return f
	}
	rest := f[MaxListed]
	rest.Text = fmt.Sprintf("and %d more", len(f)-MaxListed)
	return append(f[:MaxListed], rest)
}

// Troubles returns a bounded list of errors or warnings, each on one line.
func Troubles(label string, texts ...string) (facts Facts) {
	for _, text := range texts {
		facts = append(facts, Fact{Label: label, Text: strings.Join(strings.Fields(text), " "), Tone: Bad})
	}
	return facts.Bounded()
}

// Tone is how a fact or a row stands out, in a format that can show it.
type Tone string

// The tones. The empty one is plain.
const (
	Strong Tone = "strong"
	Faint  Tone = "faint"
	Bad    Tone = "bad"
)

// Table is a table whose first column names the rows. Columns with no text are left out.
type Table struct {
	Columns []Column
	Rows    []Row
	Note    string
}

// Column is a table's column. A line break in its title is a hint for narrow formats.
type Column struct {
	Title string
	Left  bool // words rather than figures
}

// Row is a table's row. It may have fewer cells than the table has columns.
type Row struct {
	Cells []string
	Tone  Tone
}

// Add appends a row.
func (t *Table) Add(tone Tone, cells ...string) {
	t.Rows = append(t.Rows, Row{cells, tone})
}

// Cell returns the printable text in a column.
func (r Row) Cell(column int) string {
	if column >= len(r.Cells) {
		return ""
	}
	return Printable(r.Cells[column])
}

// Filled returns the indices of the columns that have text.
func (t Table) Filled() []int {
	var columns []int
	for i := range t.Columns {
		if slices.ContainsFunc(t.Rows, func(r Row) bool { return r.Cell(i) != "" }) {
			columns = append(columns, i)
		}
	}
	return columns
}

// Printable spells out line breaks, terminal controls and other invisible characters.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// Join joins the parts that are not empty.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
