package main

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
	l := &lab{ctx: t.Context(), options: options{rounds: 2, scale: 0.001}, work: t.TempDir(), env: env}
	g, s := generator{lab: l}, l.newSheet()
	in := g.file("in", gensort.ASCII, 100_000)
	must(t, g.err)
	right := l.sorter("right", in, nil, "test ! -e out && sort in -o out")
	must(t, l.race(s, right,
		l.sorter("unsorted", in, nil, "cp in out"),
		l.sorter("short", in, nil, "sort in | sed 1d >out"),
		l.sorter("altered", in, nil, "sort in | sed '$s/0000/1111/' >out"),
		l.sorter("failing", in, nil, "sort in -o out; false"),
		l.sorter("absent", in, &peer{"Absent", "false", "install it"}, "sort in -o out")))

	var gaps []string
	for _, gap := range s.gaps {
		gaps = append(gaps, strings.Fields(gap.Text)[0])
	}
	want := []string{"Absent", "unsorted", "short", "altered", "failing"}
	if len(right.runs) != 2 || !slices.Equal(gaps, want) {
		t.Errorf("%d runs counted, and the gaps are %v", len(right.runs), s.gaps)
	}
}

func TestExternalRunMustReadTheDisk(t *testing.T) {
	c, s := contestant{input: dataset{bytes: 1000}, external: true}, sheet{}
	c.record(&s, 1, run{seconds: 1, diskRead: 1790}, nil)
	c.record(&s, 2, run{seconds: 2, diskRead: 1800}, nil)
	if !slices.Equal(c.times(), figures{2}) || len(s.gaps) != 1 {
		t.Errorf("counted %v, with gaps %v", c.times(), s.gaps)
	}
}
