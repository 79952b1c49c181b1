package mapreduce_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/dsort/dsort/mapreduce"
)

func (b *fixture) runHere(ctx context.Context, job mapreduce.Job) error {
	return mapreduce.Run(ctx, job, mapreduce.Options{
		Inputs: []string{b.path("in")}, Output: b.path("out"), Reducers: 1, Memory: 64_000_000,
	})
}

func emitting(key, value []byte) func(*mapreduce.Input, emitFunc) error {
	return func(_ *mapreduce.Input, emit emitFunc) error {
		emit(key, value)
		emit(key, value)
		return nil
	}
}

func TestValuesComeOnceEachInInputOrder(t *testing.T) {
	b := newFixture(t)
	b.check(b.runHere(t.Context(), mapreduce.Job{
		Name: "order", WholeFiles: true,
		Map: func(in *mapreduce.Input, emit emitFunc) error {
			for _, key := range []string{"all", "", "unread", "z"} {
				emit([]byte(key), []byte(in.Name()[len(in.Name())-1:]))
			}
			return nil
		},
		Reduce: func(key []byte, values iter.Seq[[]byte], out *bufio.Writer) error {
			if string(key) == "unread" {
				return nil
			}
			fmt.Fprintf(out, "%q", key)
			clear(key)
			for range 3 {
				taken := 0
				for value := range values {
					fmt.Fprintf(out, " %s", value)
					taken++
					if taken == 5 {
						break
					}
				}
				fmt.Fprint(out, ";")
			}
			return out.WriteByte('\n')
		},
	}))
	b.want = []string{`"" 0 1 2 3 4; 5 6 7;;`, `"all" 0 1 2 3 4; 5 6 7;;`, `"z" 0 1 2 3 4; 5 6 7;;`}
	b.checkOutput()
}

func TestAppendingToAWordLeavesTheNextAlone(t *testing.T) {
	b := newFixture(t)
	job := counting(nothing, nothing)
	job.Map = func(in *mapreduce.Input, emit emitFunc) error {
		for word := range in.Words() {
			emit(append(word, "suffix"...)[:len(word)], nil)
		}
		return nil
	}
	b.check(b.runHere(t.Context(), job))
	b.checkOutput()
}

func TestWholeFilesAreReadAsTheyAre(t *testing.T) {
	b := newFixture(t)
	b.check(os.RemoveAll(b.path("in")))
	b.write("in/empty", "")
	b.write("in/large", "\ufeff"+strings.Repeat("some bytes\x00\xff\r\n", 3_000_000))
	b.check(b.runHere(t.Context(), mapreduce.Job{
		Name: "sizes", WholeFiles: true, Reduce: counting(nothing, nothing).Reduce,
		Map: func(in *mapreduce.Input, emit emitFunc) error {
			size, err := io.Copy(io.Discard, in)
			emit(fmt.Append(nil, size), nil)
			return err
		},
	}))
	b.want = []string{"0 1", "42000003 1"}
	b.checkOutput()
}

func TestTheLongestKeyAndValuePass(t *testing.T) {
	b := newFixture(t)
	key := bytes.Repeat([]byte("k"), mapreduce.MaxKey)
	value := bytes.Repeat([]byte("x"), mapreduce.MaxValue)
	b.check(b.runHere(t.Context(), mapreduce.Job{Name: "long", Map: emitting(key, value), Reduce: countBytes}))
	b.want = []string{fmt.Sprintf("%s %d", key, 2*documents*mapreduce.MaxValue)}
	b.checkOutput()
}

func TestFailuresSayWhatAndWhere(t *testing.T) {
	small, failure := emitting([]byte("k"), nil), errors.New("out of luck")
	for name, c := range map[string]struct {
		job  mapreduce.Job
		text string
		want []string
	}{
		"no Map": {want: []string{"needs a Name, a Map and a Reduce"}},
		"long key": {
			job:  mapreduce.Job{Map: emitting(make([]byte, mapreduce.MaxKey+1), nil)},
			want: []string{"in/doc", "has 1048577 bytes, and the limit is 1048576; use a shorter key"},
		},
		"long value": {
			job:  mapreduce.Job{Map: emitting([]byte("k"), make([]byte, mapreduce.MaxValue+1))},
			want: []string{`a value of key "k" has 1048577 bytes`},
		},
		"long line": {
			job: mapreduce.Job{Map: emitLines}, text: strings.Repeat("x ", 3<<20),
			want: []string{"in/text", "the line around byte", "raise Memory"},
		},
		"long word": {
			job: counting(nothing, nothing), text: strings.Repeat("x", 2<<20),
			want: []string{"in/text", "the word around byte", "limit of 1.0 MiB"},
		},
		"Map's error": {
			job:  mapreduce.Job{Map: func(*mapreduce.Input, emitFunc) error { return failure }},
			want: []string{"map task", "in/doc", "out of luck (after 4 attempts)"},
		},
		"Goexit": {
			job:  counting(func(string) { runtime.Goexit() }, nothing),
			want: []string{"map task", "ended its goroutine"},
		},
		"Combine's panic": {
			job:  mapreduce.Job{Map: small, Combine: func(sum, _ []byte) []byte { return sum[99:] }},
			want: []string{"map task", "panic at run_test.go:", "out of range"},
		},
		"Reduce's panic": {
			job: mapreduce.Job{
				Map: small, Reduce: func([]byte, iter.Seq[[]byte], *bufio.Writer) error { panic(failure) },
			},
			want: []string{`reduce task 0: key "k": panic at run_test.go:`, "out of luck (after 4 attempts)"},
		},
		"changed input": {
			job:  counting(func(name string) { _ = os.Truncate(name, 1) }, nothing),
			want: []string{"in/doc", "changed during the job"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFixture(t)
			if c.text != "" {
				b.write("in/text", c.text)
			}
			c.job.Name = "failing"
			if c.job.Reduce == nil {
				c.job.Reduce = countBytes
			}
			err := b.runHere(t.Context(), c.job)
			if slices.ContainsFunc(c.want, func(part string) bool { return !strings.Contains(fmt.Sprint(err), part) }) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
			if left := b.glob("out*"); len(left) > 0 {
				t.Errorf("the failed job left %q", left)
			}
		})
	}
}

// Code that was left behind must find its arguments as they were, and be able to go on to its end.
func TestRunReturnsWhileTheJobsCodeStalls(t *testing.T) {
	for _, place := range []string{"Map", "Combine", "Reduce"} {
		t.Run(place, func(t *testing.T) {
			b := newFixture(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			resume, seen := make(chan struct{}), make(chan string, 1)
			var once sync.Once
			stall := func(here string, held []byte) {
				if here == place {
					once.Do(func() {
						cancel()
						<-resume
						seen <- string(held)
					})
				}
			}
			err := b.runHere(ctx, mapreduce.Job{
				Name: "stalling",
				Map: func(in *mapreduce.Input, emit emitFunc) error {
					for word := range in.Words() {
						stall("Map", word)
						emit([]byte("key"), []byte(heldKey))
					}
					return nil
				},
				Combine: func(sum, _ []byte) []byte {
					stall("Combine", sum)
					return sum
				},
				Reduce: func(_ []byte, values iter.Seq[[]byte], out *bufio.Writer) error {
					for value := range values {
						stall("Reduce", value)
						fmt.Fprintf(out, "%1000000s", value)
					}
					return nil
				},
			})
			if !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want the context's error", err)
			}
			close(resume)
			if got := <-seen; got != heldKey {
				t.Errorf("after the stall, the argument is %q", got)
			}
		})
	}
}
