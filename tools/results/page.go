package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/sections"
)

// page is Markdown in which each generated part stands between two comments. All else is kept.
type page string

const summaryPart, machinePart = "targets", "machine"

const newPage = "# Results\n" + `
<!-- begin targets -->
<!-- end targets -->

## Method

Times are medians of whole processes, from launch to exit, and ratios are within one section's run. Contestants take
turns in each round. Each starts on an idle disk with no dirty pages, with its input wholly in the page cache (warm) or
wholly out of it (cold), and writes a fresh file. A warm input is on huge pages, as dsort gen leaves it where the file
system has them. Every output is validated. Peak RSS is the highest of any process in any round, and is left out where
it is too small to tell from the measuring program's own. Free memory is touched just before each run, because a
virtual machine may hand idle pages back to its host, which slows whoever uses them next.
`

func markers(name string) (begin, end string) {
	return "<!-- begin " + name + " -->\n", "<!-- end " + name + " -->"
}

// readPage refuses a page whose markers do not pair up, where a rewrite could swallow prose.
func readPage(path string) (page, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return newPage, nil
	}
	p := page(strings.ReplaceAll(string(data), "\r\n", "\n"))
	for _, s := range append([]harness.Section{{Name: summaryPart}, {Name: machinePart}}, sections.All...) {
		begin, end := markers(s.Name)
		_, _, _, found := p.cut(s.Name)
		count := strings.Count(string(p), begin) + strings.Count(string(p), end)
		if count > 0 && (count != 2 || !found) {
			return "", fmt.Errorf("%s must have one line %s and then one line %s, or neither",
				path, strings.TrimSpace(begin), end)
		}
	}
	return p, err
}

func (p page) cut(name string) (before, part, after string, found bool) {
	begin, end := markers(name)
	before, rest, _ := strings.Cut(string(p), begin)
	part, after, found = strings.Cut(rest, end)
	return before, part, after, found
}

// with replaces a part. A new one goes before the first of the later parts that is there.
func (p page) with(name, text string, later []harness.Section) page {
	begin, end := markers(name)
	part := begin + text + end
	if before, _, after, found := p.cut(name); found {
		return page(before + part + after)
	}
	for _, s := range later {
		if before, _, _, found := p.cut(s.Name); found {
			return page(before+part+"\n\n") + p[len(before):]
		}
	}
	return page(strings.TrimRight(string(p), "\n") + "\n\n" + part + "\n")
}

// withSection replaces a section, and sums up all of them anew.
func (p page) withSection(name, text string) page {
	i := slices.IndexFunc(sections.All, func(s harness.Section) bool { return s.Name == name })
	p = p.with(name, text, sections.All[i+1:])
	return p.with(summaryPart, p.summary(), sections.All).with(machinePart, p.machines(), sections.All)
}

// publish reads the page afresh, so that its prose can be edited during a run.
func publish(path string, s harness.Section, found *harness.Sheet) error {
	text, err := found.Markdown(s.Title)
	if err != nil {
		return err
	}
	fmt.Print(text)
	p, err := readPage(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return output.WriteFile(disk.FS{}, path, []byte(p.withSection(s.Name, text)), output.DraftOptions{Replace: true})
}
