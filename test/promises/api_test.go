package promises

import (
	"bufio"
	"bytes"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

var quotedName = regexp.MustCompile("`([^`]+)`")

// listedRemovals returns the names in the first column of the changelog's table of removals, such as
// "bench.Options.Network" or "sort --tmp". A mention anywhere else allows nothing, since it names what still works.
func listedRemovals(changelog string) (names []string) {
	_, rest, _ := strings.Cut(changelog, "### Names that are gone\n")
	table, _, _ := strings.Cut(rest, "\n#")
	for row := range strings.Lines(table) {
		if cells, isRow := strings.CutPrefix(row, "|"); isRow {
			first, _, _ := strings.Cut(cells, "|")
			for _, name := range quotedName.FindAllStringSubmatch(first, -1) {
				names = append(names, name[1])
			}
		}
	}
	return names
}

func readChangelog(t *testing.T) string { return string(readFile(t, "../../CHANGELOG.md")) }

// releasedPackage returns a package as the last release had it.
func releasedPackage(t *testing.T, name string) *types.Package {
	data := bufio.NewReader(bytes.NewReader(readFile(t, "testdata/api/"+name+".export")))
	path, err := data.ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	released, err := gcexportdata.Read(data, token.NewFileSet(), map[string]*types.Package{}, strings.TrimSpace(path))
	if err != nil {
		t.Fatal(err)
	}
	return released
}

// currentPackages type-checks packages of the working tree. The overlay stands in for the files that it names.
func currentPackages(t *testing.T, overlay map[string][]byte, names ...string) []*types.Package {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = module + name
	}
	// This call also lets the cache of test results see the sources.
	goTool(t, append([]string{"list"}, paths...)...)
	config := packages.Config{Context: t.Context(), Mode: packages.NeedName | packages.NeedTypes, Overlay: overlay}
	loaded, err := packages.Load(&config, paths...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("cannot load %v: %v", names, err)
	}
	var current []*types.Package
	for _, p := range loaded {
		current = append(current, p.Types)
	}
	return current
}

// unlistedBreaks returns the changes to a package that would stop a program, unless the changelog lists them.
func unlistedBreaks(t *testing.T, current *types.Package, changelog string) (breaks []string) {
	listed := listedRemovals(changelog)
	// apidiff writes a method as (*T).M, and may add whose method set it means.
	receiver := strings.NewReplacer("(*", "", ")", "")
	for _, change := range apidiff.Changes(releasedPackage(t, current.Name()), current).Changes {
		subject, what, _ := strings.Cut(change.Message, ": ")
		subject, _, _ = strings.Cut(subject, ", ")
		name := current.Name() + "." + receiver.Replace(subject)
		if !change.Compatible && !slices.Contains(listed, name) {
			breaks = append(breaks, name+": "+what)
		}
	}
	return breaks
}

func TestAPIBreaksOnlyWhatTheChangelogLists(t *testing.T) {
	public := currentPackages(t, nil, "bench", "extsort", "gensort", "mapreduce", "netshuffle", "sampler")
	for _, current := range public {
		for _, change := range unlistedBreaks(t, current, readChangelog(t)) {
			t.Errorf(`%s; undo that, or list the name under "Names that are gone" in CHANGELOG.md`, change)
		}
	}
}

func TestAPICheckFindsAPlantedBreak(t *testing.T) {
	file, err := filepath.Abs("../../gensort/records.go")
	if err != nil {
		t.Fatal(err)
	}
	planted := bytes.Replace(readFile(t, file), []byte("func Kinds("), []byte("func OriginalKinds("), 1)
	broken := currentPackages(t, map[string][]byte{file: planted}, "gensort")[0]
	const heading = "### Names that are gone\n\n| Name | Upgrade step |\n|---|---|\n"
	for changelog, isAllowed := range map[string]bool{
		readChangelog(t): false,
		heading + "| `gensort.Fill`, `gensort.Kinds` | None |\n":      true,
		heading + "| `gensort.KindsOf`, `gensort` | None |\n":         false,
		heading + "| `gensort.Fill` | Call `gensort.Kinds` |\n":       false,
		heading + "\n### Inputs\n\n| `gensort.Kinds` | Is longer |\n": false,
	} {
		breaks := unlistedBreaks(t, broken, changelog)
		if slices.Contains(breaks, "gensort.Kinds: removed") == isAllowed {
			t.Errorf("the breaks are %q, with this changelog:\n%.200s", breaks, changelog)
		}
	}
}
