package harness

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/gensort"
)

func TestRaceCountsOnlyRightOutput(t *testing.T) {
	// Stand in for sync, which would wait for every other test's files.
	env := append(os.Environ(), "LC_ALL=C", "BASH_FUNC_sync%%=() { :; }")
	l := &Lab{Ctx: t.Context(), Options: Options{Rounds: 2, Scale: 0.001}, Work: t.TempDir(), env: env}
	g, s := Generator{Lab: l}, l.NewSheet()
	in := g.File("in", gensort.ASCII, 100_000)
	must(t, g.Err)
	right := l.Sorter("right", in, nil, "test ! -e out && sort in -o out")
	must(t, l.Race(s, right,
		l.Sorter("unsorted", in, nil, "cp in out"),
		l.Sorter("short", in, nil, "sort in | sed 1d >out"),
		l.Sorter("altered", in, nil, "sort in | sed '$s/0000/1111/' >out"),
		l.Sorter("failing", in, nil, "sort in -o out; false"),
		l.Sorter("absent", in, &Peer{
			Name:    "Absent",
			Version: "false",
			Install: "install it",
		}, "sort in -o out")))

	var gaps []string
	for _, gap := range s.Gaps {
		gaps = append(gaps, strings.Fields(gap.Text)[0])
	}
	want := []string{"Absent", "unsorted", "short", "altered", "failing"}
	if len(right.Measurements) != 2 || !slices.Equal(gaps, want) {
		t.Errorf("%d runs counted, and the gaps are %v", len(right.Measurements), s.Gaps)
	}
}

func TestExternalRunMustReadTheDisk(t *testing.T) {
	c, s := Contestant{Input: Dataset{Bytes: 1000}, External: true}, Sheet{}
	c.record(&s, 1, Measurement{Seconds: 1, diskRead: 1790}, nil)
	c.record(&s, 2, Measurement{Seconds: 2, diskRead: 1800}, nil)
	if !slices.Equal(c.Times(), Figures{2}) || len(s.Gaps) != 1 {
		t.Errorf("counted %v, with gaps %v", c.Times(), s.Gaps)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
