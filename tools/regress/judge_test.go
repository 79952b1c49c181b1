package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func runs(name string, nanoseconds ...int) io.Reader {
	return runsIn("example/extsort", name, nanoseconds...)
}

func runsIn(pkg, name string, nanoseconds ...int) io.Reader {
	text := "pkg: " + pkg + "\n"
	for _, ns := range nanoseconds {
		text += fmt.Sprintf("Benchmark%s 10 %d ns/op 5 MB/s\nPASS\n", name, ns)
	}
	return strings.NewReader(text)
}

func TestJudge(t *testing.T) {
	const name = "Merge/runs=16-2"
	const slower = "1 [Merge/runs=16-2: +20.0% (+16.5% to +23.6%, p=0.008)] []"
	for _, c := range []struct {
		why  string
		tree io.Reader
		want string
	}{
		{"alike", runs(name, 101, 99, 103, 100, 98), "1 [] []"},
		{"faster", runs(name, 50, 51, 52, 53, 54), "1 [] []"},
		{"slower", runs(name, 118, 119, 120, 121, 122), slower},
		{"moved", runsIn("example/moved", name, 118, 119, 120, 121, 122), slower},
		{"slower within the threshold", runs(name, 104, 105, 106, 107, 108), "1 [] []"},
		{"slower but noisy", runs(name, 80, 90, 130, 140, 150), "1 [] []"},
		{"too few runs", runs(name, 200, 201, 202), "0 [] [Merge/runs=16-2]"},
		{"renamed", runs("Other-2", 200, 201, 202, 203, 204), "0 [] [Merge/runs=16-2]"},
	} {
		v, err := judge(runs(name, 98, 99, 100, 101, 102), c.tree, 10)
		if got := fmt.Sprint(v.judged, v.slower, v.unjudged); err != nil || got != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.why, got, err, c.want)
		}
	}
}

func TestOneNameInTwoPackagesIsNotJudged(t *testing.T) {
	_, err := judge(runs("Job", 1), io.MultiReader(runs("Job", 1), runsIn("example/other", "Job", 2)), 10)
	if err == nil || !strings.Contains(err.Error(), "example/extsort and example/other") {
		t.Errorf("got %v", err)
	}
}

func TestPatternFor(t *testing.T) {
	got := patternFor([]slowdown{{benchmark: "Codec/method=columns+s2/op=encode-64"}, {benchmark: "Gather"}})
	if want := `^BenchmarkCodec$/^method=columns\+s2$/^op=encode$|^BenchmarkGather$`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
