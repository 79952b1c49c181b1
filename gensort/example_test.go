package gensort_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/dsort/dsort/gensort"
)

func ExampleFill() {
	record := make([]byte, gensort.RecordSize)
	if err := gensort.Fill(record, gensort.ASCII, gensort.Number{Lo: 1}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", record[:44])
	// Output: ~sHd0jDv6X  00000000000000000000000000000001
}

func ExampleSum() {
	records := make([]byte, 10*gensort.RecordSize)
	if err := gensort.Fill(records, gensort.ASCII, gensort.Number{}); err != nil {
		log.Fatal(err)
	}
	front, back := gensort.Sum(records[:300], gensort.RecordSize), gensort.Sum(records[300:], gensort.RecordSize)
	fmt.Println(back.Add(front))
	// Output: 469302dca
}

func ExampleGenerate() {
	opts := gensort.GenerateOptions{Kind: gensort.TeraGen, Count: 1000}
	checksum, err := gensort.Generate(context.Background(), io.Discard, opts)
	fmt.Println(checksum, err)
	// Output: 1f9ffe645ec <nil>
}

func ExampleGenerateFile() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	third := gensort.GenerateOptions{Begin: gensort.Number{Lo: 2000}, Count: 1000}
	fmt.Println(gensort.GenerateFile(context.Background(), dir+"/third-thousand", third))
	// Output: 1f3bc308515 <nil>
}

func ExampleGenerateDir() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	fmt.Println(gensort.GenerateDir(context.Background(), dir, 2, gensort.GenerateOptions{Count: 1000}))
	fmt.Println(os.ReadDir(dir))
	// Output:
	// 1ea6370b955 <nil>
	// [- part-000000 - part-000001] <nil>
}

func ExampleValidateFiles() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	ctx := context.Background()
	if _, err := gensort.GenerateDir(ctx, dir, 3, gensort.GenerateOptions{Kind: gensort.ASCII, Count: 10}); err != nil {
		log.Fatal(err)
	}

	summary, err := gensort.ValidateFiles(ctx, []string{dir}, gensort.ValidateOptions{})
	fmt.Println(summary.Records, summary.Checksum, summary.Sorted(), err)
	// Output: 10 469302dca false <nil>
}

func ExampleValidate() {
	opts := gensort.ValidateOptions{Format: gensort.Format{RecordSize: 6, KeySize: 3}}
	summary, err := gensort.Validate(context.Background(), strings.NewReader("ant 1\nbee 2\nbee 0\n"), opts)
	fmt.Println(summary.Sorted(), summary.Duplicates, err)
	// Output: true 1 <nil>
}

// Parts that are each in order need not be in order together.
func ExampleSummary_Append() {
	var whole gensort.Summary
	for _, records := range []string{"abd", "", "cef"} {
		part := gensort.Summary{Format: gensort.Format{RecordSize: 1, KeySize: 1}}
		if err := part.Add([]byte(records)); err != nil {
			log.Fatal(err)
		}
		if err := whole.Append(part); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(whole.Records, whole.Sorted(), whole.FirstUnordered)
	// Output: 6 false 3
}

func ExampleFillSized() {
	records := make([]byte, 3*2)
	err := gensort.FillSized(records, gensort.Reversed, 2, gensort.Number{Lo: 1})
	fmt.Printf("% x %v\n", records, err)
	// Output: ff fe ff fd ff fc <nil>
}

func ExampleGenerateOptions_Check() {
	fmt.Println(gensort.GenerateOptions{Kind: gensort.Zipf, RecordSize: 8, Count: 1e9}.Check())
	fmt.Println(gensort.GenerateOptions{Kind: gensort.ASCII, RecordSize: 8}.Check())
	// Output:
	// <nil>
	// ascii records need at least 12 bytes for the key and CR LF, not 8
}

func ExampleAllKinds() {
	fmt.Println(gensort.AllKinds()[len(gensort.Kinds()):])
	// Output: [sorted reversed few zipf]
}

func ExampleFormat_typedKey() {
	opts := gensort.ValidateOptions{Format: gensort.Format{RecordSize: 2, Key: "0:i16le"}}
	const minusOneToTwo = "\xff\xff" + "\x00\x00" + "\x01\x00" + "\x02\x00"
	summary, err := gensort.Validate(context.Background(), strings.NewReader(minusOneToTwo), opts)
	fmt.Println(summary.Sorted(), err)
	// Output: true <nil>
}

func ExampleIsGenerated() {
	records := make([]byte, 3*gensort.RecordSize)
	if err := gensort.Fill(records, gensort.ASCII, gensort.Number{Lo: 1000}); err != nil {
		log.Fatal(err)
	}
	data := io.NewSectionReader(bytes.NewReader(records), 0, int64(len(records)))
	fmt.Println(gensort.IsGenerated(data, gensort.GenerateOptions{}))
	records[len(records)/2] = '!'
	fmt.Println(gensort.IsGenerated(data, gensort.GenerateOptions{}))
	// Output:
	// true <nil>
	// false <nil>
}
