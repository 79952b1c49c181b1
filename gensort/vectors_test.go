package gensort_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"strconv"
	"testing"

	"github.com/dsort/dsort/extsort"
	"github.com/dsort/dsort/gensort"
)

// vector is a row of testdata/vectors.tsv, which the original gensort and valsort produced.
type vector struct {
	opts                                 gensort.GenerateOptions
	hash, checksum, stableHash, fullHash string
	duplicates                           int64
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readVectors(t *testing.T) (vectors []vector) {
	kinds := map[string]gensort.Kind{
		"none": gensort.Binary, "-a": gensort.ASCII, "-s": gensort.Skew, "-a -s": gensort.ASCIISkew,
	}
	reader := csv.NewReader(bytes.NewReader(must(os.ReadFile("testdata/vectors.tsv"))))
	reader.Comma = '\t'
	for _, row := range must(reader.ReadAll())[1:] {
		v := vector{hash: row[3], checksum: row[4], stableHash: row[5], fullHash: row[6]}
		v.opts.Kind, v.opts.Count = kinds[row[0]], must(strconv.ParseInt(row[2], 10, 64))
		check(t, v.opts.Begin.UnmarshalText([]byte(row[1])))
		v.duplicates = must(strconv.ParseInt(row[7], 10, 64))
		vectors = append(vectors, v)
	}
	return vectors
}

func hash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func TestVectors(t *testing.T) {
	for _, v := range readVectors(t) {
		t.Run(fmt.Sprintf("%s,%v,%d", v.opts.Kind, v.opts.Begin, v.opts.Count), func(t *testing.T) {
			if testing.Short() && v.opts.Count > 100_000 {
				t.Skip("left to make test-long")
			}
			t.Parallel()
			data := bytes.NewBuffer(make([]byte, 0, v.opts.Count*gensort.RecordSize))
			checksum := must(gensort.Generate(t.Context(), data, v.opts))
			if got := hash(data.Bytes()); got != v.hash || checksum.String() != v.checksum {
				t.Fatalf("hash %s and checksum %v, want %s and %s", got, checksum, v.hash, v.checksum)
			}
			sorted := stableSort(t, data.Bytes())
			got := hash(sorted)
			if got != v.stableHash {
				t.Errorf("sorted by key: hash %s, want %s", got, v.stableHash)
			}
			summary := must(gensort.Validate(t.Context(), bytes.NewReader(sorted), gensort.ValidateOptions{}))
			if !summary.Sorted() || summary.Records != v.opts.Count || summary.Checksum != checksum ||
				summary.Duplicates != v.duplicates {
				t.Errorf("summary %+v, want sorted with %d duplicates", summary, v.duplicates)
			}
			if orderTies(sorted) {
				got = hash(sorted)
			}
			if got != v.fullHash {
				t.Errorf("sorted by whole records: hash %s, want %s", got, v.fullHash)
			}
		})
	}
}

// orderTies orders records with equal keys by their payloads, and reports whether any moved.
func orderTies(sorted []byte) (moved bool) {
	const size = gensort.RecordSize
	for next := size; next < len(sorted); next += size {
		for at := next; at > 0 && bytes.Compare(sorted[at-size:at], sorted[at:at+size]) > 0; at -= size {
			a, b := (*[size]byte)(sorted[at-size:]), (*[size]byte)(sorted[at:])
			*a, *b, moved = *b, *a, true
		}
	}
	return moved
}

func stableSort(t *testing.T, data []byte) []byte {
	order := must(extsort.Sort(t.Context(), data, extsort.Options{}))
	sorted := make([]byte, len(data))
	order.Gather(sorted, 0)
	check(t, order.Close())
	return sorted
}

// These are the CHECKSUM counters in the logs of Hadoop teragen jobs.
func TestTeraGenEqualsHadoops(t *testing.T) {
	var sum gensort.Checksum
	var made int64
	for _, want := range []struct {
		rows    int64
		counter uint64
	}{{655_360, 1408100361519672}, {5_000_000, 10735710707299981}, {10_000_000, 21472776955442690}} {
		rest := gensort.GenerateOptions{
			Kind: gensort.TeraGen, Begin: gensort.Number{Lo: uint64(made)}, Count: want.rows - made,
		}
		sum, made = sum.Add(must(gensort.Generate(t.Context(), io.Discard, rest))), want.rows
		if sum != (gensort.Checksum{Lo: want.counter}) {
			t.Errorf("%d rows: checksum %v, want %x", want.rows, sum, want.counter)
		}
	}
}
