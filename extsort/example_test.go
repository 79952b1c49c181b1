package extsort_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/dsort/dsort/extsort"
)

func ExampleSortFiles() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	in, out := filepath.Join(dir, "in"), filepath.Join(dir, "out")
	if err := os.WriteFile(in, []byte("b1 a1 b2 a2 "), 0o666); err != nil {
		log.Fatal(err)
	}
	err = extsort.SortFiles(context.Background(), out, []string{in}, extsort.ExternalOptions{
		Options: extsort.Options{RecordSize: 3, KeySize: 1},
		Memory:  100_000_000, // however large the input is
	})
	if err != nil {
		log.Fatal(err)
	}
	sorted, err := os.ReadFile(out)
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", sorted)
	// Output: a1 a2 b1 b2
}

func ExampleSortStream() {
	options := extsort.ExternalOptions{Options: extsort.Options{RecordSize: 3, KeySize: 1}}
	if err := extsort.SortStream(context.Background(), os.Stdout, strings.NewReader("b1 a1 b2 "), options); err != nil {
		log.Fatal(err)
	}
	// Output: a1 b1 b2
}

func ExampleSort() {
	records := []byte("b1 a1 b2 a2 ")
	sorted, err := extsort.Sort(context.Background(), records, extsort.Options{RecordSize: 3, KeySize: 1})
	if err != nil {
		log.Fatal(err)
	}
	out := make([]byte, len(records))
	sorted.Gather(out, 0)
	fmt.Printf("%s\n", out)
	if err := sorted.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: a1 a2 b1 b2
}

// blocks is a run that is held in memory.
type blocks []string

func (b *blocks) Next() ([]byte, error) {
	if len(*b) == 0 {
		return nil, io.EOF
	}
	block := (*b)[0]
	*b = (*b)[1:]
	return []byte(block), nil
}

func ExampleMerger() {
	runs := []extsort.Run{&blocks{"a1 c1 ", "d1 "}, &blocks{"b2 c2 "}}
	merger, err := extsort.NewMerger(runs, extsort.Options{RecordSize: 3, KeySize: 1})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := io.Copy(os.Stdout, merger); err != nil {
		log.Fatal(err)
	}
	// Output: a1 b2 c1 c2 d1
}

// A record is a letter and a little-endian number. The largest number comes first, and the letter breaks ties.
func ExampleOptions_typedKey() {
	records := []byte("c\x05\x00" + "a\xff\xff" + "d\x00\x01" + "b\x05\x00")
	options := extsort.Options{RecordSize: 3, Key: "1:i16le:desc,0:bytes1"}
	sorted, err := extsort.Sort(context.Background(), records, options)
	if err != nil {
		log.Fatal(err)
	}
	for rank := range sorted.Len() {
		rec := records[3*sorted.Index(rank):]
		fmt.Printf("%c %d\n", rec[0], int16(binary.LittleEndian.Uint16(rec[1:])))
	}
	if err := sorted.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// d 256
	// b 5
	// c 5
	// a -1
}
