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

// WriteText writes d for a terminal, within the terminal's width if w is a terminal.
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

// Few returns at most so many items. If there are more, the last item counts the rest, as in "3 more".
func Few(items []string, most int, rest string) []string {
	if len(items) <= most {
		return items
	}
	return append(slices.Clone(items[:most-1]), fmt.Sprintf("%d %s", len(items)-most+1, rest))
}

// Shorten cuts the middle out of a long name, since a worker's name has its host first and its directory last.
func Shorten(text string, most int) string {
	width := runewidth.StringWidth(text)
	if width <= most {
		return text
	}
	head := runewidth.Truncate(text, most/2+2, "…")
	return runewidth.TruncateLeft(text, width-most+runewidth.StringWidth(head), head)
}

// ShortenStart cuts the start off a long path, since the paths of a host's disks differ at their ends.
func ShortenStart(path string, most int) string {
	if excess := runewidth.StringWidth(path) - most; excess > 0 {
		return runewidth.TruncateLeft(path, excess+1, "…")
	}
	return path
}
