package doc

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/sys/unix"
)

// Width is the most columns that a line of text takes.
const Width = 100

const (
	cellWidth  = 30
	labelWidth = 12
	gutter     = "  "
	// minWidth has room for any two columns of a table.
	minWidth = 2*cellWidth + len(gutter)
)

// WriteText writes d for a terminal, and within its width if w is one.
func (d Doc) WriteText(w io.Writer) error {
	columns := Width
	if f, isFile := w.(*os.File); isFile {
		if size, err := unix.IoctlGetWinsize(int(f.Fd()), unix.TIOCGWINSZ); err == nil && size.Col > 0 {
			columns = int(size.Col)
		}
	}
	return d.writeWithin(w, columns)
}

func (d Doc) writeWithin(w io.Writer, columns int) error {
	return d.write(w, func(b Block) string { return b.text(min(max(columns, minWidth), Width)) })
}

func (d Doc) write(w io.Writer, render func(Block) string) error {
	var parts []string
	for _, block := range d {
		if part := render(block); part != "" {
			parts = append(parts, part)
		}
	}
	_, err := io.WriteString(w, strings.Join(parts, "\n"))
	return err
}

// wrap breaks text into lines after label, and indents them all alike. Long words stay whole, so
// that paths can be copied.
func wrap(label, text string, lineWidth int) string {
	if text == "" {
		return ""
	}
	lines := wordwrap.WrapString(Printable(text), uint(lineWidth-len(label)))
	return label + strings.ReplaceAll(lines, "\n", "\n"+strings.Repeat(" ", len(label))) + "\n"
}

func (h Heading) text(lineWidth int) string {
	return wrap("", h.Title, lineWidth) + wrap("", h.Detail, lineWidth)
}

func (f Facts) text(lineWidth int) string {
	var out strings.Builder
	for _, fact := range f {
		out.WriteString(wrap(runewidth.FillRight(fact.Label+": ", labelWidth+1), fact.Text, lineWidth))
	}
	return out.String()
}

// text continues a table that is too wide in another below it, which repeats the first column.
func (t Table) text(lineWidth int) string {
	var columns [][]string
	for _, i := range t.Filled() {
		top, bottom, _ := strings.Cut(t.Columns[i].Title, "\n")
		shorten := func(cell string) string { return Shorten(cell, cellWidth) }
		columns = append(columns, t.padded(i, shorten, top, bottom))
	}
	if len(columns) == 0 {
		return ""
	}
	var out strings.Builder
	lines := columns[0]
	for _, column := range columns[1:] {
		if runewidth.StringWidth(lines[0]+gutter+column[0]) > lineWidth {
			out.WriteString(ruled(lines) + "\n")
			lines = columns[0]
		}
		lines = beside(lines, gutter, column)
	}
	return out.String() + ruled(lines) + wrap("", t.Note, lineWidth)
}

// ruled draws a rule below the two lines of titles, of which the second may be blank, and another below the rows.
func ruled(lines []string) string {
	var out strings.Builder
	rule := []string{strings.Repeat("─", runewidth.StringWidth(lines[0]))}
	for i, line := range slices.Concat(lines[:2], rule, lines[2:], rule) {
		if line = strings.TrimRight(line, " "); line != "" || i != 1 {
			out.WriteString(line + "\n")
		}
	}
	return out.String()
}

// padded returns the lines of a column, all of one width: the title's, and then each cell in the given format.
func (t Table) padded(column int, format func(string) string, title ...string) []string {
	lines, width := title, 0
	for _, row := range t.Rows {
		lines = append(lines, format(row.Cell(column)))
	}
	for _, line := range lines {
		width = max(width, runewidth.StringWidth(line))
	}
	for i, line := range lines {
		lines[i] = runewidth.FillLeft(line, width)
		if t.Columns[column].Left {
			lines[i] = runewidth.FillRight(line, width)
		}
	}
	return lines
}

func beside(left []string, separator string, right []string) []string {
	lines := make([]string, len(left))
	for i := range lines {
		lines[i] = left[i] + separator + right[i]
	}
	return lines
}

// Few returns at most so many items. If there are more, the last counts the rest, which it calls by a word.
func Few(items []string, most int, rest string) []string {
	if len(items) <= most {
		return items
	}
	return append(slices.Clone(items[:most-1]), fmt.Sprintf("%d %s", len(items)-most+1, rest))
}

// Shorten cuts the middle out of a long name: a worker's has its host first and its directory last.
func Shorten(text string, most int) string {
	width := runewidth.StringWidth(text)
	if width <= most {
		return text
	}
	head := runewidth.Truncate(text, most/2+2, "…")
	return runewidth.TruncateLeft(text, width-most+runewidth.StringWidth(head), head)
}
