package html

import (
	_ "embed"
	"fmt"
	"html"
	"strings"

	"github.com/dsort/dsort/internal/measure/report/doc"
)

//go:embed page.css
var styleSheet string

// pageFormat forbids scripts and every fetch. It is not an html/template, whose use of reflection
// makes the linker keep every method in the program, which is each worker's program too.
const pageFormat = `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s</title>
<style>
%s</style>
</head>
<body>
<main>
<h1>%[1]s</h1>
%[3]s</main>
</body>
</html>
`

// markup returns blocks as HTML.
func markup(blocks ...doc.Block) string {
	var out strings.Builder
	for _, block := range blocks {
		switch block := block.(type) {
		case doc.Heading:
			out.WriteString(element("h2", "title", block.Title) + element("p", "detail", block.Detail))
		case doc.Facts:
			out.WriteString(factsMarkup(block))
		case doc.Table:
			out.WriteString(tableMarkup(block))
		}
	}
	return out.String()
}

func escape(text string) string { return html.EscapeString(doc.Printable(text)) }

// element returns text inside a tag, or nothing if there is no text.
func element(tag, class, text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("<%s class=%q>%s</%[1]s>\n", tag, class, escape(text))
}

func (f figure) markup() (string, error) {
	svg, err := f.plot.svg()
	if err != nil {
		return "", fmt.Errorf("cannot draw %q: %w", f.title, err)
	}
	caption := element("b", "title", f.title)
	for _, s := range f.legend {
		const entry = "<span><i style=\"background:#%02x%02x%02x\"></i>%s</span>\n"
		caption += fmt.Sprintf(entry, s.color.R, s.color.G, s.color.B, escape(s.name))
	}
	note := element("p", "note", f.note)
	return "<figure>\n<figcaption>" + caption + "</figcaption>\n" + svg + "\n" + note + "</figure>\n", nil
}

func factsMarkup(f doc.Facts) string {
	if len(f) == 0 {
		return ""
	}
	var out strings.Builder
	for _, fact := range f {
		out.WriteString(element("dt", string(fact.Tone), fact.Label) + element("dd", string(fact.Tone), fact.Text))
	}
	return "<dl>\n" + out.String() + "</dl>\n"
}

func tableMarkup(t doc.Table) string {
	columns := t.Filled()
	if len(columns) == 0 {
		return ""
	}
	var out strings.Builder
	writeRow := func(tone doc.Tone, tag string, text func(column int) string) {
		fmt.Fprintf(&out, "<tr class=%q>", tone)
		for _, column := range columns {
			class := ""
			if t.Columns[column].Left {
				class = ` class="left"`
			}
			fmt.Fprintf(&out, "<%s%s>%s</%[1]s>", tag, class, escape(text(column)))
		}
		out.WriteString("</tr>\n")
	}
	out.WriteString("<div class=\"table\">\n<table>\n")
	writeRow("titles", "th", func(column int) string { return strings.ReplaceAll(t.Columns[column].Title, "\n", " ") })
	for _, row := range t.Rows {
		writeRow(row.Tone, "td", row.Cell)
	}
	return out.String() + "</table>\n" + element("p", "note", t.Note) + "</div>\n"
}
