package doc

import (
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"
)

func (t Table) markdown() (string, error) {
	columns := t.Filled()
	if len(columns) == 0 {
		return "", nil
	}
	// The library escapes nothing, not even a cell's "|".
	title := func(text string) string { return escapeMarkdown(strings.ReplaceAll(text, "\n", " ")) }
	table, err := t.render(columns, title, escapeMarkdown, tablewriter.WithRenderer(renderer.NewMarkdown()))
	return table + markdownNote(t.Note), err
}

// text continues a table that is too wide in another below it, which repeats the first column. The library would wrap
// or cut the cells instead, and so break figures.
func (t Table) text(lineWidth int) (string, error) {
	columns := t.Filled()
	if len(columns) == 0 {
		return "", nil
	}
	groups := [][]int{{columns[0]}}
	width := t.width(columns[0])
	for _, column := range columns[1:] {
		if width+len(gutter)+t.width(column) > lineWidth {
			groups = append(groups, []int{columns[0]})
			width = t.width(columns[0])
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], column)
		width += len(gutter) + t.width(column)
	}
	var parts []string
	for _, group := range groups {
		part, err := t.ruled(group)
		if err != nil {
			return "", err
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "\n") + wrap("", t.Note, lineWidth), nil
}

// width returns how wide a column is on a terminal.
func (t Table) width(column int) (width int) {
	for line := range strings.SplitSeq(t.Columns[column].Title, "\n") {
		width = max(width, runewidth.StringWidth(line))
	}
	for _, row := range t.Rows {
		width = max(width, min(runewidth.StringWidth(row.Cell(column)), cellWidth))
	}
	return width
}

// ruled renders some columns with one rule below the titles, and another below the rows.
func (t Table) ruled(columns []int) (string, error) {
	table, err := t.render(columns,
		func(title string) string { return title },
		func(cell string) string { return Shorten(cell, cellWidth) },
		tablewriter.WithRendition(tw.Rendition{
			Borders:  tw.Border{Left: tw.Off, Right: tw.Off, Top: tw.Off, Bottom: tw.On},
			Symbols:  tw.NewSymbolCustom("rules").WithRow("─").WithColumn(" ").WithCenter("─").WithBottomMid("─"),
			Settings: tw.Settings{Separators: tw.Separators{BetweenColumns: tw.Off}},
		}),
		tablewriter.WithPadding(tw.Padding{Right: gutter, Overwrite: true}),
		tablewriter.WithTrimSpace(tw.Off))
	// The last column's gutter is not wanted, in the rows or in the rules.
	var trimmed strings.Builder
	for line := range strings.Lines(table) {
		if strings.Trim(line, "─\n") == "" {
			line = strings.Replace(line, "─", "", len(gutter))
		}
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String(), err
}

// render lays out some columns, after it has put each title and cell into the format. It renders into memory, since
// the library ignores write errors.
func (t Table) render(columns []int, title, cell func(string) string, style ...tablewriter.Option) (string, error) {
	titles := make([]string, len(columns))
	alignment := tw.MakeAlign(len(columns), tw.AlignRight)
	for i, column := range columns {
		titles[i] = title(t.Columns[column].Title)
		if t.Columns[column].Left {
			alignment[i] = tw.AlignLeft
		}
	}
	var out strings.Builder
	table := tablewriter.NewTable(&out, slices.Concat(style, []tablewriter.Option{
		tablewriter.WithHeaderAutoFormat(tw.Off), // which would turn "MB/s" into "MB / S"
		tablewriter.WithHeaderAutoWrap(tw.WrapNone),
		tablewriter.WithRowAutoWrap(tw.WrapNone),
		tablewriter.WithAlignment(alignment),
	})...)
	table.Header(titles)
	for _, row := range t.Rows {
		cells := make([]string, len(columns))
		for i, column := range columns {
			cells[i] = cell(row.Cell(column))
		}
		if err := table.Append(cells); err != nil {
			return "", err
		}
	}
	err := table.Render()
	return out.String(), err
}
