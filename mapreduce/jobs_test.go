package mapreduce_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsort/dsort/mapreduce"
)

// jobEnv makes the test binary the program of the job that it names. Workers inherit it.
const jobEnv = "MAPREDUCE_TEST_JOB"

func TestMain(m *testing.M) {
	if name := os.Getenv(jobEnv); name != "" {
		job := jobs[name]
		job.Name = name
		mapreduce.Main(job)
	}
	os.Exit(m.Run())
}

type emitFunc = func(key, value []byte)

// The jobs leave their marks in the working directory, which all processes of a test share.
var jobs = map[string]mapreduce.Job{
	"count": counting(nothing, nothing),
	"meet":  counting(func(string) { meet("map") }, func(string) { meet("reduce") }),
	"marks": counting(func(name string) { mark("mapped-" + filepath.Base(name)) }, nothing),
	"held":  counting(nothing, hold),
	"crash": counting(func(string) { misbehave("map", 3) }, func(string) { misbehave("reduce", 40) }),
	"stall": counting(func(string) { stallOnce("map") }, func(string) { stallOnce("reduce") }),
	"exit":  counting(func(string) { os.Exit(3) }, nothing),
	"panic": counting(func(name string) {
		if filepath.Base(name) == "doc2" {
			panic("no such luck")
		}
	}, nothing),
	"one-key": {Map: emitLines, Reduce: countBytes},

	"held-counted": counted(counting(nothing, hold)),
	"flaky":        counted(counting(failTwice("map"), failTwice("reduce"))),
	"partition":    partitioned(byFirstByte),
	"flags":        flagged(),
	"flag-workers": withFlag("workers"),
	"flag-o":       withFlag("o"),
	"flag-h":       withFlag("h"),
	"flag-trace":   withFlag("trace"),
	"flag-state":   withFlag("state"),
}

func hold(key string) {
	if key == heldKey {
		mark("held")
		await(func() bool { return len(marks("released")) > 0 })
	}
}

func nothing(string) {}

// counting returns a word count that calls a hook before each call of Map and of Reduce.
func counting(beforeMap, beforeReduce func(string)) mapreduce.Job {
	return mapreduce.Job{
		Name: "counting",
		Map: func(in *mapreduce.Input, emit emitFunc) error {
			beforeMap(in.Name())
			for word := range in.Words() {
				emit(word, nil)
			}
			return nil
		},
		Reduce: func(key []byte, values iter.Seq[[]byte], out *bufio.Writer) error {
			beforeReduce(string(key))
			n := 0
			for range values {
				n++
			}
			_, err := fmt.Fprintf(out, "%s %d\n", key, n)
			return err
		},
	}
}

// emitLines gives every line to one key, 100 times.
func emitLines(in *mapreduce.Input, emit emitFunc) error {
	for line := range in.Lines() {
		for range 100 {
			emit([]byte("all"), line)
		}
	}
	return nil
}

func countBytes(key []byte, values iter.Seq[[]byte], out *bufio.Writer) error {
	n := 0
	for value := range values {
		n += bytes.Count(value, []byte("x"))
	}
	_, err := fmt.Fprintf(out, "%s %d\n", key, n)
	return err
}

var marked atomic.Int64

// mark leaves a new file whose name starts with prefix and this process's id.
func mark(prefix string) {
	if err := os.WriteFile(fmt.Sprintf("%s.%d.%d", prefix, os.Getpid(), marked.Add(1)), nil, 0o666); err != nil {
		panic(err)
	}
}

func marks(prefix string) []string {
	names, _ := filepath.Glob(prefix + ".*") // the pattern is well-formed
	return names
}

// first reports whether no process has called it with this name before.
func first(name string) bool { return os.Mkdir(name, 0o777) == nil }

const timeout = time.Minute

func await(done func() bool) {
	for deadline := time.Now().Add(timeout); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic(errors.New("waited in vain"))
		}
	}
}

// meet returns only once another process is in the same phase: neither can leave before the other has come.
func meet(phase string) {
	if len(marks(phase+"."+strconv.Itoa(os.Getpid()))) == 0 {
		mark(phase)
	}
	await(func() bool { return len(marks(phase)) > len(marks(phase+"."+strconv.Itoa(os.Getpid()))) })
}

func stallOnce(phase string) {
	if first("stalled-" + phase) {
		select {}
	}
}

// misbehave exits or stalls in one call of so many, until each has happened a few times in the phase.
func misbehave(phase string, oneIn int) {
	if rand.IntN(oneIn) != 0 && !first(phase+"-begun") {
		return
	}
	for i, fault := range []string{"exit", "exit", "stall", "exit", "stall", "exit"} {
		if first(fmt.Sprintf("%s-%s.%d", phase, fault, i)) {
			if fault == "exit" {
				os.Exit(1)
			}
			time.Sleep(rand.N(4 * time.Second))
			return
		}
	}
}
