package mapreduce_test

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"iter"
	"log"
	"os"
	"path/filepath"

	"github.com/dsort/dsort/mapreduce"
)

func emitWords(in *mapreduce.Input, emit func(key, value []byte)) error {
	for word := range in.Words() {
		emit(word, nil)
	}
	return nil
}

func writeKey(key []byte, _ iter.Seq[[]byte], out *bufio.Writer) error {
	_, err := fmt.Fprintf(out, "%s\n", key)
	return err
}

// show runs a job on a text, and prints the words of each output file.
func show(job mapreduce.Job, reducers int, text string) {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	in, out := filepath.Join(dir, "in"), filepath.Join(dir, "out")
	if err := os.WriteFile(in, []byte(text), 0o666); err != nil {
		log.Fatal(err)
	}
	options := mapreduce.Options{Inputs: []string{in}, Output: out, Reducers: reducers}
	if err := mapreduce.Run(context.Background(), job, options); err != nil {
		log.Fatal(err)
	}
	for i := range reducers {
		name := fmt.Sprint("mr-out-", i)
		written, err := os.ReadFile(filepath.Join(out, name))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %s\n", name, bytes.Fields(written))
	}
}

func ExampleJob_flags() {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	least := flags.Int("min-length", 1, "leave out words of fewer than `N` bytes")
	job := mapreduce.Job{
		Name: "long-words", Flags: flags, Reduce: writeKey,
		Map: func(in *mapreduce.Input, emit func(key, value []byte)) error {
			for word := range in.Words() {
				if len(word) >= *least {
					emit(word, nil)
				}
			}
			return nil
		},
	}
	// mapreduce.Main(job) would take the flag from the command line.
	if err := flags.Set("min-length", "4"); err != nil {
		log.Fatal(err)
	}
	show(job, 1, "owl wren jay heron")
	// Output: mr-out-0: [heron wren]
}

func ExampleJob_partition() {
	byLength := func(key []byte, reducers int) int { return len(key) % reducers }
	show(mapreduce.Job{Name: "lengths", Map: emitWords, Reduce: writeKey, Partition: byLength}, 2, "owl wren jay rook")
	// Output:
	// mr-out-0: [rook wren]
	// mr-out-1: [jay owl]
}

func ExampleJob_totalOrder() {
	job := mapreduce.Job{Name: "words", Map: emitWords, Reduce: writeKey, TotalOrder: true}
	show(job, 3, "wren rook kite lark dove swan")
	// Output:
	// mr-out-0: [dove kite]
	// mr-out-1: [lark rook]
	// mr-out-2: [swan wren]
}

func ExampleCounter() {
	job := mapreduce.Job{
		Name: "words",
		Map: func(in *mapreduce.Input, emit func(key, value []byte)) error {
			words := in.Counter("words")
			for word := range in.Words() {
				words.Add(1)
				emit(word, nil)
			}
			return nil
		},
		Reduce: writeKey,
		Finish: func(counters map[string]int64) error {
			fmt.Println(counters)
			return nil
		},
	}
	show(job, 1, "owl wren owl")
	// Output:
	// map[words:3]
	// mr-out-0: [owl wren]
}

func ExampleOutput() {
	job := mapreduce.Job{
		Name: "words", Map: emitWords,
		ReduceTo: func(word []byte, _ iter.Seq[[]byte], out *mapreduce.Output) error {
			out.Counter("distinct").Add(1)
			_, err := fmt.Fprintf(out, "%s\n", word)
			return err
		},
		Finish: func(counters map[string]int64) error {
			fmt.Println(counters)
			return nil
		},
	}
	show(job, 1, "owl wren owl")
	// Output:
	// map[distinct:2]
	// mr-out-0: [owl wren]
}
