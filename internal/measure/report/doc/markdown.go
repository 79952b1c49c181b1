package doc

import (
	"fmt"
	"io"
	"strings"
)

// WriteMarkdown writes d as GitHub-flavoured Markdown.
func (d Doc) WriteMarkdown(w io.Writer) error { return d.write(w, Block.markdown) }

// markdownEscaper covers inline markup and bare links. Block markup cannot arise, as no line
// starts with a user's text.
var markdownEscaper = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", `*`, `\*`, `_`, `\_`, `[`, `\[`, `]`, `\]`, `|`, `\|`, `~`, `\~`, `#`, `\#`, `$`, `\$`,
	`<`, `&lt;`, `>`, `&gt;`, `&`, `&amp;`, `://`, `\://`, `www.`, `www\.`)

func escapeMarkdown(text string) string { return markdownEscaper.Replace(Printable(text)) }

func markdownNote(text string) string {
	if text == "" {
		return ""
	}
	return "\n*" + escapeMarkdown(strings.TrimSpace(text)) + "*\n"
}

func (h Heading) markdown() string {
	return "## " + escapeMarkdown(h.Title) + "\n" + markdownNote(h.Detail)
}

func (f Facts) markdown() string {
	var out strings.Builder
	for _, fact := range f {
		fmt.Fprintf(&out, "- **%s:** %s\n", escapeMarkdown(fact.Label), escapeMarkdown(fact.Text))
	}
	return out.String()
}

func (t Table) markdown() string {
	lines := make([]string, len(t.Rows)+2)
	for _, i := range t.Filled() {
		column := t.padded(i, escapeMarkdown, escapeMarkdown(strings.ReplaceAll(t.Columns[i].Title, "\n", " ")), "")
		dashes := strings.Repeat("-", len(column[1])+1)
		for j, cell := range column {
			column[j] = " " + cell + " "
		}
		column[1] = dashes + ":"
		if t.Columns[i].Left {
			column[1] = ":" + dashes
		}
		lines = beside(lines, "|", column)
	}
	if lines[0] == "" {
		return ""
	}
	return strings.Join(lines, "|\n") + "|\n" + markdownNote(t.Note)
}
