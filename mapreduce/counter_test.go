package mapreduce_test

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/mapreduce"
)

// counted has a job count its documents and keys before it maps or reduces them.
func counted(job mapreduce.Job) mapreduce.Job {
	mapSplit, reduce := job.Map, job.Reduce
	job.Map = func(in *mapreduce.Input, emit emitFunc) error {
		in.Counter("documents").Add(1)
		in.Counter("both").Add(-1)
		return mapSplit(in, emit)
	}
	job.Reduce, job.ReduceTo = nil, func(key []byte, values iter.Seq[[]byte], out *mapreduce.Output) error {
		out.Counter("keys").Add(1)
		out.Counter("both").Add(1)
		return reduce(key, values, out.Writer)
	}
	return job
}

// failTwice panics in the first call of a phase, and exits in the second.
func failTwice(phase string) func(string) {
	return func(string) {
		if first(phase + "-panicked") {
			panic("once")
		}
		if first(phase + "-exited") {
			os.Exit(1)
		}
	}
}

func (b *fixture) checkCounters(trial resultfile.Trial) {
	b.Helper()
	keys := int64(len(b.want))
	want := map[string]int64{"documents": documents, "keys": keys, "both": keys - documents}
	if !maps.Equal(trial.Counters, want) {
		b.Errorf("the counters are %v, want %v", trial.Counters, want)
	}
}

func TestAttemptsThatFailAreNotCounted(t *testing.T) {
	b := newFixture(t)
	trial := b.run("flaky", "--workers=2", "--threads=1", "--reducers=4")
	b.checkOutput()
	b.checkCounters(trial)
	if trial.Retries < 4 {
		t.Errorf("only %d attempts were retries", trial.Retries)
	}
}

func TestCountersThatAreRefusedFailTheJob(t *testing.T) {
	type names func(document string) []string
	only := func(name string) names { return func(string) []string { return []string{name} } }
	numbered := func(prefix string, count int) (all []string) {
		for i := range count {
			all = append(all, fmt.Sprint(prefix, i))
		}
		return all
	}
	for name, c := range map[string]struct {
		names
		want string
	}{
		"empty":       {only(""), "has 0 bytes; give it 1 to 64"},
		"long":        {only(strings.Repeat("x", 65)), "has 65 bytes"},
		"line break":  {only("a\nb"), "not printable"},
		"not UTF-8":   {only("\xff"), "not printable"},
		"in one task": {func(string) []string { return numbered("n", 101) }, `"n100" is one more than the 100`},
		"in all":      {func(document string) []string { return numbered(document, 13) }, "one more than the 100"},
		"the most":    {func(string) []string { return numbered(strings.Repeat("x", 62), 100) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFixture(t)
			err := b.runHere(t.Context(), mapreduce.Job{Name: "names", Reduce: writeKey,
				Map: func(in *mapreduce.Input, _ emitFunc) error {
					for _, name := range c.names(filepath.Base(in.Name())) {
						in.Counter(name).Add(1)
					}
					return nil
				}})
			if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestFinishCanRefuseTheResult(t *testing.T) {
	b, tooFew := newFixture(t), errors.New("too few")
	job := counted(counting(nothing, nothing))
	job.Finish = func(map[string]int64) error { return tooFew }
	if err := b.runHere(t.Context(), job); !errors.Is(err, tooFew) || len(b.glob("out/*")) > 0 {
		t.Errorf("got %v and the files %q", err, b.glob("out/*"))
	}
	job.Finish = func(map[string]int64) error { panic("no") }
	if err := b.runHere(t.Context(), job); !strings.Contains(fmt.Sprint(err), "Finish: panic at counter_test.go") {
		t.Errorf("got %v", err)
	}
}
