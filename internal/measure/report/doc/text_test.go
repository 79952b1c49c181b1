package doc

import (
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"
)

func TestTextFitsTheTerminal(t *testing.T) {
	words, long := strings.Repeat("word ", 50), strings.Repeat("x", 40)
	d := Doc{
		Heading{Title: words},
		Facts{{Label: "Label", Text: words}},
		Table{
			Columns: []Column{{Title: "a"}, {Title: "b"}, {Title: "last"}},
			Rows:    []Row{{Cells: []string{long, long, long}}}, Note: words,
		},
	}
	for columns, want := range map[int]int{1: minWidth, 80: 80, 300: Width} {
		var out strings.Builder
		if err := d.writeWithin(&out, columns); err != nil || !strings.Contains(out.String(), "last") {
			t.Fatalf("%d columns: %v\n%s", columns, err, &out)
		}
		for line := range strings.SplitSeq(out.String(), "\n") {
			if runewidth.StringWidth(line) > want {
				t.Errorf("%d columns: too wide: %s", columns, line)
			}
		}
	}
}
