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
