package page

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/tools/results/harness"
)

var rewrite = flag.Bool("rewrite", false, "write the tables and charts of RESULTS.md anew from its data file")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestThePageShowsItsData(t *testing.T) {
	const root = "../../.."
	p, err := Read(root)
	must(t, err)
	if *rewrite {
		must(t, p.Write(root))
	}
	files, err := p.files()
	must(t, err)
	for path, want := range files {
		got, err := os.ReadFile(filepath.Join(root, path))
		must(t, err)
		if string(got) != want {
			t.Errorf("%s does not show %s; run go test ./tools/results/page -rewrite", path, dataPath)
		}
	}
}

func TestPartsComeFromTheRunsAndProseStays(t *testing.T) {
	p, err := parse("First.\r\n<!-- begin memory -->\r\nstale\r\n<!-- end memory -->\r\nSecond.\n" +
		"<!-- begin soak -->\n<!-- end soak -->\n<!-- begin gate -->\n<!-- end gate -->\n" +
		"<!-- begin settings -->\n<!-- end settings -->\nLast.\n")
	must(t, err)
	memory := harness.Record{Setting: harness.Setting{Date: "2026-01-02", Commit: "aaa", Machine: "2 cores"}}
	memory.ShowSeries(
		harness.Series{Name: "quick", Bytes: 8e6, Seconds: harness.Figures{4, 1, 2}, Bound: 1.6},
		harness.Series{Name: "slow", Bytes: 8e6, Seconds: harness.Figures{5}, PeakMB: harness.Figures{7}})
	soak := harness.Record{Setting: harness.Setting{Date: "2026-01-03", Commit: "bbb", Machine: "2 cores"}}
	soak.Note("Faults", 2006)
	p.Records = map[string]harness.Record{"memory": memory, "soak": soak}
	files, err := p.files()
	must(t, err)

	rest := regexp.MustCompile(` +`).ReplaceAllString(files[pagePath], " ")
	for _, want := range []string{
		"First.\n<!-- begin memory -->\n![Speed in memory](docs/results/memory.svg)",
		"| quick | 3 | 2.00 | 1.00-4.00 | 4.00 | 1.00 | 1.25 | |\n",
		"| slow | 1 | 5.00 | | 1.60 | 2.50 | | 7.00 |\n",
		"Second.", "| Faults | 2,006 |", "<!-- begin gate -->\nNot measured.",
		"On 2 cores:\n\n- 2026-01-02, commit aaa: memory.\n- 2026-01-03, commit bbb: soak.\n", "Last.",
	} {
		_, after, found := strings.Cut(rest, want)
		if !found {
			t.Fatalf("%q is missing or out of place in:\n%s", want, files[pagePath])
		}
		rest = after
	}
	if !strings.Contains(files["docs/results/memory.svg"], ">slow: 1.60 MB/s<") {
		t.Error("the chart lacks a series")
	}
}

func TestMarkersMustPairUp(t *testing.T) {
	for _, text := range []string{
		"<!-- begin plan -->\nprose\n",
		"<!-- end plan -->\nprose\n<!-- begin plan -->\n",
		"<!-- begin plan -->\nprose\n<!-- begin plan -->\n<!-- end plan -->\n",
		"<!-- begin plan -->\n<!-- end plan -->\nprose\n<!-- begin plan -->\n<!-- end plan -->\n",
	} {
		if _, err := parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestPageHasOneCommandOfEachKind(t *testing.T) {
	got := oneOfEachKind([]string{
		"# a\ndsort sort a", "dsort master 2\ndsort worker", "cp a b", "cp a c",
		"# `dsort validate`\ndsort sort b", "dsort master 4\ndsort worker", "# again\ncp a b",
	})
	if want := []string{"dsort sort a", "dsort master 2\ndsort worker", "cp a b", "cp a c"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
