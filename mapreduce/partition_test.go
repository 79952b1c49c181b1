package mapreduce_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/mapreduce"
)

// files returns the text of each output file, in number order.
func (b *fixture) files() (texts []string) {
	names := b.glob("out/*")
	slices.SortStableFunc(names, func(x, y string) int { return len(x) - len(y) })
	for _, name := range names {
		text, err := os.ReadFile(name)
		b.check(err)
		texts = append(texts, string(text))
	}
	return texts
}

func (b *fixture) checkTotalOrder() {
	b.Helper()
	if strings.Join(b.files(), "") != strings.Join(append(b.want, ""), "\n") {
		b.Error("the files, one after another, are not the wanted lines in order")
	}
}

func partitioned(partition func(key []byte, reducers int) int) mapreduce.Job {
	job := counting(nothing, nothing)
	job.Partition = partition
	return job
}

// byFirstByte also spoils its key, which must not change the result.
func byFirstByte(key []byte, reducers int) int {
	defer clear(key)
	return int(key[0]) % reducers
}

func TestPartitionChoosesTheFile(t *testing.T) {
	b := newFixture(t)
	long := strings.Repeat("q", 100)
	b.write("in/long", long)
	b.want = slices.Sorted(slices.Values(append(b.want, long+" 1")))
	b.run("partition", "--workers=2", "--reducers=300")
	b.checkOutput()
	for i, text := range b.files() {
		for line := range strings.Lines(text) {
			if int(line[0]) != i {
				t.Fatalf("%q is in file %d", line, i)
			}
		}
	}
}

func TestFailuresOfPartition(t *testing.T) {
	b := newFixture(t)
	for want, partition := range map[string]func([]byte, int) int{
		"Partition gave -1 for key":      func([]byte, int) int { return -1 },
		"the reducers are numbered 0 to": func(_ []byte, reducers int) int { return reducers },
		"panic at partition_test.go":     func([]byte, int) int { panic("no") },
	} {
		if err := b.runHere(t.Context(), partitioned(partition)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	both := partitioned(byFirstByte)
	both.TotalOrder = true
	if err := b.runHere(t.Context(), both); !strings.Contains(fmt.Sprint(err), "both Partition and TotalOrder") {
		t.Errorf("got %v", err)
	}
}

func TestAPartitionThatChangesItsAnswersFailsTheJob(t *testing.T) {
	b := newFixture(t)
	var calls atomic.Int64
	job := partitioned(func(_ []byte, reducers int) int { return int(calls.Add(1)) % reducers })
	err := mapreduce.Run(t.Context(), job, mapreduce.Options{
		Inputs: []string{b.path("in")}, Output: b.path("out"), Reducers: 97, Memory: 64_000_000,
	})
	if !strings.Contains(fmt.Sprint(err), "it must give one answer") {
		t.Errorf("got %v", err)
	}
}

func TestRunReturnsWhilePartitionStalls(t *testing.T) {
	b := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	var held sync.WaitGroup
	held.Add(1)
	defer held.Done()
	err := b.runHere(ctx, partitioned(func([]byte, int) int {
		cancel()
		held.Wait()
		return 0
	}))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTotalOrderIsEvenForEveryShapeOfInput(t *testing.T) {
	const reducers = 7
	var sorted []string
	for i := range 60_000 {
		sorted = append(sorted, fmt.Sprintf("a long common start %06d", i))
	}
	text := func(lines []string) string { return strings.Join(lines, "\n") }
	shuffled := slices.Clone(sorted)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(shuffled), func(i, j int) {
		shuffled[i], shuffled[j] = shuffled[j], shuffled[i]
	})
	compressed := func(b *fixture, lines []string) string {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write([]byte(text(lines)))
		b.check(errors.Join(err, w.Close()))
		return packed.String()
	}
	for name, write := range map[string]func(*fixture, *mapreduce.Job){
		"sorted":   func(b *fixture, _ *mapreduce.Job) { b.write("in/a", text(sorted)) },
		"shuffled": func(b *fixture, _ *mapreduce.Job) { b.write("in/a", text(shuffled)) },
		"part compressed": func(b *fixture, _ *mapreduce.Job) {
			b.write("in/a.gz", compressed(b, sorted[:40_000]))
			b.write("in/b", text(sorted[40_000:]))
		},
		"whole files": func(b *fixture, job *mapreduce.Job) {
			b.write("in/a", text(sorted))
			job.WholeFiles = true
		},
		"UTF-16": func(b *fixture, _ *mapreduce.Job) {
			b.write("in/a", "\xff\xfe"+strings.Join(strings.Split(text(sorted), ""), "\x00")+"\x00")
		},
		"small files": func(b *fixture, _ *mapreduce.Job) {
			for lines := range slices.Chunk(sorted, 300) {
				b.write("in/"+lines[0], text(lines))
			}
		},
		"a hot key that combines": func(b *fixture, job *mapreduce.Job) {
			b.write("in/a", text(append(slices.Repeat(sorted[:1], 50_000), shuffled...)))
			job.Combine = func(sum, _ []byte) []byte { return sum }
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFixture(t)
			b.check(os.RemoveAll(b.path("in")))
			job := mapreduce.Job{Name: "sort", TotalOrder: true, Reduce: writeKey,
				Map: func(in *mapreduce.Input, emit emitFunc) error {
					for line := range in.Lines() {
						emit(line, nil)
					}
					return nil
				}}
			write(b, &job)
			b.check(mapreduce.Run(t.Context(), job,
				mapreduce.Options{Inputs: []string{b.path("in")}, Output: b.path("out"), Reducers: reducers}))
			b.want = slices.Clone(sorted)
			b.checkTotalOrder()
			for i, file := range b.files() {
				if share := float64(strings.Count(file, "\n")*reducers) / float64(len(sorted)); share > 1.1 {
					t.Errorf("file %d has %.2f of an even share", i, share)
				}
			}
		})
	}
}

func TestTotalOrderOfFewKeys(t *testing.T) {
	huge := strings.Repeat("m", mapreduce.MaxKey-1)
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"none": {"", nil},
		"one":  {strings.Repeat("a\n", 50_000), []string{"a 50000"}},
		"huge": {"z " + huge + "b a " + huge + "a", []string{"a 1", huge + "a 1", huge + "b 1", "z 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFixture(t)
			b.check(os.RemoveAll(b.path("in")))
			b.write("in", c.text)
			b.run("count", "--total-order", "--reducers=5")
			b.want = c.want
			b.checkTotalOrder()
		})
	}
}

func TestKilledWorkersChangeNeitherTheRangesNorTheCounters(t *testing.T) {
	b := newFixture(t)
	all, exited := b.startCluster("held-counted", 3, "--total-order")
	await(func() bool { return len(b.glob("out/mr-out-*")) == 5 && len(b.glob("held.*")) > 0 })
	b.killAllButOne(all[1:], exited)
	<-exited
	<-exited
	b.checkTotalOrder()
	b.checkCounters(b.trial())
	if n := attempts(b.trial(), resultfile.Map); n <= documents {
		t.Errorf("%d map attempts for %d tasks: none ran again", n, documents)
	}
	before := b.files()
	b.run("count", "--total-order", "--reducers=6", "--force")
	if !slices.Equal(b.files(), before) {
		t.Error("a job in one process has other ranges")
	}
}

func TestSampleTasksThatFailRunAgain(t *testing.T) {
	b := newFixture(t)
	trial := b.run("flaky", "--total-order", "--workers=2", "--threads=1", "--reducers=4")
	b.checkTotalOrder()
	b.checkCounters(trial)
	if n := attempts(trial, resultfile.Sample); n < 3 {
		t.Errorf("the sample took %d attempts, want 3", n)
	}
}
