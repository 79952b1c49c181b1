// Package page keeps the tables and charts of RESULTS.md true to its data file.
//
// The prose of the page is written by hand. What is generated for a section stands between the lines
// <!-- begin NAME --> and <!-- end NAME -->.
package page

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/tools/results/harness"
)

// These paths start at the root of the repository.
const (
	pagePath = "RESULTS.md"
	dataDir  = "docs/results/"
	dataPath = dataDir + "runs.json"
)

// settingsPart is the part that says when and where all sections were measured.
const settingsPart = "settings"

// Page is RESULTS.md and its data.
type Page struct {
	Records map[string]harness.Record // by section
	text    string
	parts   []string // in the page's order
}

var marker = regexp.MustCompile(`(?m)^<!-- (begin|end) (\S+) -->$`)

// Read reads the page and the data file below root.
func Read(root string) (*Page, error) {
	text, err := os.ReadFile(filepath.Join(root, pagePath))
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(root, dataPath))
	if err != nil {
		return nil, err
	}
	p, err := parse(string(text))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &p.Records); err != nil {
		return nil, fmt.Errorf("%s: %w", dataPath, err)
	}
	return p, nil
}

// parse refuses a page whose markers do not pair up, where a rewrite could swallow prose.
func parse(text string) (*Page, error) {
	p := &Page{Records: map[string]harness.Record{}, text: strings.ReplaceAll(text, "\r\n", "\n")}
	for pair := range slices.Chunk(marker.FindAllStringSubmatch(p.text, -1), 2) {
		name := pair[0][2]
		if len(pair) < 2 || pair[0][0] != begin(name) || pair[1][0] != end(name) || p.Shows(name) {
			return nil, fmt.Errorf("%s must have one line %s and then one line %s", pagePath, begin(name), end(name))
		}
		p.parts = append(p.parts, name)
	}
	return p, nil
}

func begin(name string) string { return "<!-- begin " + name + " -->" }
func end(name string) string   { return "<!-- end " + name + " -->" }

// Shows reports whether the page has a place for a section.
func (p *Page) Shows(name string) bool { return slices.Contains(p.parts, name) }

// files returns the page, its charts and its data file, by path.
func (p *Page) files() (map[string]string, error) {
	data, err := json.MarshalIndent(p.Records, "", " ")
	if err != nil {
		return nil, err
	}
	files := map[string]string{dataPath: string(data) + "\n"}
	text := p.text
	for _, name := range p.parts {
		part, err := p.part(name, files)
		if err != nil {
			return nil, fmt.Errorf("section %s: %w", name, err)
		}
		before, rest, _ := strings.Cut(text, begin(name))
		_, after, _ := strings.Cut(rest, end(name))
		text = before + begin(name) + "\n" + strings.TrimSpace(part) + "\n" + end(name) + after
	}
	files[pagePath] = text
	return files, nil
}

// Write writes the page, its charts and its data file below root.
func (p *Page) Write(root string) error {
	files, err := p.files()
	if err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		err := output.WriteFile(disk.FS{}, filepath.Join(root, path), []byte(files[path]),
			output.DraftOptions{Replace: true})
		if err != nil {
			return err
		}
	}
	return nil
}
