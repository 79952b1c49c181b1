package mapreduce_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"iter"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/dsort/dsort/mapreduce"
)

// lastSeen finds the latest date for each name in lines of "name date".
var lastSeen = mapreduce.Job{
	Name: "last-seen",
	Map: func(in *mapreduce.Input, emit func(key, value []byte)) error {
		for line := range in.Lines() {
			if name, date, ok := bytes.Cut(line, []byte(" ")); ok {
				emit(name, date)
			}
		}
		return nil
	},
	Combine: later,
	Reduce: func(name []byte, dates iter.Seq[[]byte], out *bufio.Writer) error {
		var last []byte
		for date := range dates {
			last = slices.Clone(later(last, date))
		}
		_, err := fmt.Fprintf(out, "%s %s\n", name, last)
		return err
	},
}

func later(a, b []byte) []byte {
	if bytes.Compare(a, b) < 0 {
		return b
	}
	return a
}

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	sightings, out := filepath.Join(dir, "sightings"), filepath.Join(dir, "out")
	const text = "wren 2024-05-01\nowl 2023-11-30\nwren 2025-01-15\nwren 2024-12-24\n"
	if err := os.WriteFile(sightings, []byte(text), 0o666); err != nil {
		log.Fatal(err)
	}

	options := mapreduce.Options{Inputs: []string{sightings}, Output: out, Reducers: 1}
	err = mapreduce.Run(context.Background(), lastSeen, options)
	if err != nil {
		log.Fatal(err)
	}

	lines, err := os.ReadFile(filepath.Join(out, "mr-out-0"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(lines))
	// Output:
	// owl 2023-11-30
	// wren 2025-01-15
}

func ExampleMain() {
	mapreduce.Main(lastSeen)
}
