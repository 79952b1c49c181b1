package doc

import (
	"fmt"
	"io"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"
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

func (h Heading) markdown() (string, error) {
	return "## " + escapeMarkdown(h.Title) + "\n" + markdownNote(h.Detail), nil
}

func (f Facts) markdown() (string, error) {
	var out strings.Builder
	for _, fact := range f {
		fmt.Fprintf(&out, "- **%s:** %s\n", escapeMarkdown(fact.Label), escapeMarkdown(fact.Text))
	}
	return out.String(), nil
}

func (t Table) markdown() (string, error) {
	columns := t.Filled()
	if len(columns) == 0 {
		return "", nil
	}
	var out strings.Builder
	table := tablewriter.NewTable(&out,
		tablewriter.WithRenderer(renderer.NewMarkdown()),
		tablewriter.WithHeaderAutoFormat(tw.Off),
		tablewriter.WithHeaderAutoWrap(tw.WrapNone),
		tablewriter.WithRowAutoWrap(tw.WrapNone),
		tablewriter.WithAlignment(t.alignment(columns)))
	err := t.fill(table, columns, func(title string) string { return escapeMarkdown(oneLine(title)) }, escapeMarkdown)
	return out.String() + markdownNote(t.Note), err
}

func oneLine(title string) string { return strings.Join(strings.Fields(title), " ") }
