package doc

import (
	_ "embed"
	"fmt"
	"html"
	"io"
	"strings"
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

// WriteHTML writes d as one page that needs no other file.
func (d Doc) WriteHTML(w io.Writer, title string) error {
	var body strings.Builder
	for _, block := range d {
		body.WriteString(block.html())
	}
	_, err := fmt.Fprintf(w, pageFormat, escapeHTML(title), styleSheet, body.String())
	return err
}

func escapeHTML(text string) string { return html.EscapeString(Printable(text)) }

// element returns text inside a tag, or nothing if there is no text.
func element(tag, class, text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("<%s class=%q>%s</%[1]s>\n", tag, class, escapeHTML(text))
}

func (h Heading) html() string {
	return element("h2", "title", h.Title) + element("p", "detail", h.Detail)
}

func (f Figure) html() string {
	caption := element("b", "title", f.Title)
	for _, swatch := range f.Legend {
		r, g, b, _ := swatch.Color.RGBA()
		caption += fmt.Sprintf("<span><i style=\"background:#%02x%02x%02x\"></i>%s</span>\n", r>>8, g>>8, b>>8, escapeHTML(swatch.Name))
	}
	return "<figure>\n<figcaption>" + caption + "</figcaption>\n" + f.SVG + "\n" + element("p", "note", f.Note) + "</figure>\n"
}

func (f Facts) html() string {
	if len(f) == 0 {
		return ""
	}
	var out strings.Builder
	for _, fact := range f {
		out.WriteString(element("dt", string(fact.Tone), fact.Label) + element("dd", string(fact.Tone), fact.Text))
	}
	return "<dl>\n" + out.String() + "</dl>\n"
}

func (t Table) html() string {
	columns := t.filled()
	if len(columns) == 0 {
		return ""
	}
	var out strings.Builder
	writeRow := func(tone Tone, tag string, text func(column int) string) {
		fmt.Fprintf(&out, "<tr class=%q>", tone)
		for _, column := range columns {
			class := ""
			if t.Columns[column].Left {
				class = ` class="left"`
			}
			fmt.Fprintf(&out, "<%s%s>%s</%[1]s>", tag, class, escapeHTML(text(column)))
		}
		out.WriteString("</tr>\n")
	}
	out.WriteString("<div class=\"table\">\n<table>\n")
	writeRow("titles", "th", func(column int) string { return oneLine(t.Columns[column].Title) })
	for _, row := range t.Rows {
		writeRow(row.Tone, "td", row.cell)
	}
	return out.String() + "</table>\n" + element("p", "note", t.Note) + "</div>\n"
}
