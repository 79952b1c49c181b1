package doc

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
	"github.com/mitchellh/go-wordwrap"
	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/tw"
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
	return d.write(w, func(b Block) (string, error) { return b.text(min(max(columns, minWidth), Width)) })
}

func (d Doc) write(w io.Writer, render func(Block) (string, error)) error {
	var parts []string
	for _, block := range d {
		part, err := render(block)
		if err != nil {
			return err
		}
		if part != "" {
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

func (h Heading) text(lineWidth int) (string, error) {
	return wrap("", h.Title, lineWidth) + wrap("", h.Detail, lineWidth), nil
}

func (f Facts) text(lineWidth int) (string, error) {
	var out strings.Builder
	for _, fact := range f {
		out.WriteString(wrap(runewidth.FillRight(fact.Label+": ", labelWidth+1), fact.Text, lineWidth))
	}
	return out.String(), nil
}

// text continues a table that is too wide in another below it, which repeats the first column.
func (t Table) text(lineWidth int) (string, error) {
	columns := t.Filled()
	if len(columns) == 0 {
		return "", nil
	}
	var parts []string
	for first, rest := columns[0], columns[1:]; len(parts) == 0 || len(rest) > 0; {
		n, width := 0, t.width(first)
		for ; n < len(rest) && width+len(gutter)+t.width(rest[n]) <= lineWidth; n++ {
			width += len(gutter) + t.width(rest[n])
		}
		part, err := t.grid(slices.Concat([]int{first}, rest[:n]))
		if err != nil {
			return "", err
		}
		parts, rest = append(parts, part), rest[n:]
	}
	return strings.Join(parts, "\n") + wrap("", t.Note, lineWidth), nil
}

func (t Table) width(column int) int {
	width := 0
	for line := range strings.SplitSeq(t.Columns[column].Title, "\n") {
		width = max(width, runewidth.StringWidth(line))
	}
	for _, row := range t.Rows {
		width = max(width, runewidth.StringWidth(row.Cell(column)))
	}
	return min(width, cellWidth)
}

func (t Table) grid(columns []int) (string, error) {
	var out strings.Builder
	table := tablewriter.NewTable(&out,
		tablewriter.WithRendition(tw.Rendition{
			Borders:  tw.Border{Left: tw.Off, Right: tw.Off, Top: tw.Off, Bottom: tw.On},
			Symbols:  tw.NewSymbolCustom("rules").WithRow("─").WithColumn(" ").WithCenter("─").WithBottomMid("─"),
			Settings: tw.Settings{Separators: tw.Separators{BetweenColumns: tw.Off}},
		}),
		tablewriter.WithPadding(tw.Padding{Right: gutter, Overwrite: true}),
		tablewriter.WithHeaderAutoFormat(tw.Off),
		tablewriter.WithHeaderAutoWrap(tw.WrapNone),
		tablewriter.WithRowAutoWrap(tw.WrapNone),
		tablewriter.WithTrimSpace(tw.Off),
		tablewriter.WithAlignment(t.alignment(columns)))
	shorten := func(cell string) string { return Shorten(cell, cellWidth) }
	if err := t.fill(table, columns, func(title string) string { return title }, shorten); err != nil {
		return "", err
	}
	// The last column's gutter is not wanted, in the rows or in the rules.
	var trimmed strings.Builder
	for line := range strings.Lines(out.String()) {
		trimmed.WriteString(strings.TrimSuffix(strings.TrimRight(line, " \n"), "──") + "\n")
	}
	return trimmed.String(), nil
}

func (t Table) alignment(columns []int) tw.Alignment {
	alignment := tw.MakeAlign(len(columns), tw.AlignRight)
	for i, column := range columns {
		if t.Columns[column].Left {
			alignment[i] = tw.AlignLeft
		}
	}
	return alignment
}

// fill renders the given columns through table, with each title and cell put into its format.
func (t Table) fill(table *tablewriter.Table, columns []int, title, cell func(string) string) error {
	titles := make([]string, len(columns))
	for i, column := range columns {
		titles[i] = title(t.Columns[column].Title)
	}
	table.Header(titles)
	for _, row := range t.Rows {
		cells := make([]string, len(columns))
		for i, column := range columns {
			cells[i] = cell(row.Cell(column))
		}
		if err := table.Append(cells); err != nil {
			return err
		}
	}
	return table.Render()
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
