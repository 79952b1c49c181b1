package promises

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^a-z0-9 _-]`)
)

// anchorsOf returns the anchors that GitHub gives the headings of a page.
func anchorsOf(page []byte) (anchors []string) {
	for _, found := range heading.FindAllSubmatch(fenced.ReplaceAll(page, nil), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(string(found[1])), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	top, _ := filepath.Glob("../../*.md")
	links := 0
	for _, page := range append(pages, top...) {
		for _, found := range link.FindAllStringSubmatch(string(readFile(t, page)), -1) {
			links++
			target := page
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(page), found[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if found[2] != "" && !slices.Contains(anchorsOf(readFile(t, target)), found[2]) {
				t.Errorf("%s: %s has no heading %s", page, target, found[2])
			}
		}
	}
	if links < 50 {
		t.Errorf("only %d links were found", links)
	}
}

// checkTroubleshooting demands that the program has each message which that page quotes.
func checkTroubleshooting(t *testing.T, program string) {
	binary := string(readFile(t, program))
	quotes := 0
	for line := range strings.Lines(string(readFile(t, "../../docs/troubleshooting.md"))) {
		if cells := strings.Split(line, "|"); strings.HasPrefix(line, "| `") {
			for i, quote := range strings.Split(cells[1], "`") {
				if i%2 == 1 && !strings.Contains(binary, quote) {
					t.Errorf("no message has %q", quote)
				}
				quotes += i % 2
			}
		}
	}
	if quotes < 10 {
		t.Errorf("only %d messages were found", quotes)
	}
}
