package gensort_test

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/test/testkeys"
)

func sized(kind gensort.Kind, size int, first uint64, count int) []byte {
	data := make([]byte, count*size)
	if err := gensort.FillSized(data, kind, size, gensort.Number{Lo: first}); err != nil {
		panic(err)
	}
	return data
}

func TestAnySplitGivesTheSameRecords(t *testing.T) {
	for _, kind := range gensort.AllKinds() {
		for _, size := range []int{3, 12, 100, 333, 1 << 20} {
			const begin = 77
			count := 2_200_000/size + 1 // past the end of one write
			opts := gensort.GenerateOptions{
				Kind: kind, RecordSize: size, Begin: gensort.Number{Lo: begin}, Count: int64(count),
			}
			if opts.Check() != nil {
				continue
			}
			var got bytes.Buffer
			sum := must(gensort.Generate(t.Context(), &got, opts))
			cut := count / 3
			want := append(sized(kind, size, begin, cut), sized(kind, size, begin+uint64(cut), count-cut)...)
			if !bytes.Equal(got.Bytes(), want) || sum != gensort.Sum(want, size) {
				t.Errorf("%s records of %d bytes differ", kind, size)
			}
		}
	}
}

func TestResizedRecordsKeepTheirKeys(t *testing.T) {
	for _, kind := range gensort.AllKinds() {
		if kind == gensort.TeraGen {
			continue
		}
		originals, isText := records(kind, 5, 600), kind == gensort.ASCII || kind == gensort.ASCIISkew
		for _, size := range []int{12, 99, 101, 300} {
			data := sized(kind, size, 5, 600)
			for i := range 600 {
				rec, key := data[i*size:][:size], originals[i*100:][:10]
				if !bytes.HasPrefix(rec, key) || isText && bytes.Index(rec, []byte("\r\n")) != size-2 {
					t.Fatalf("%s record %d of %d bytes is %q", kind, i, size, rec)
				}
			}
		}
	}
}

func TestSortedAndReversedAreStrictlySo(t *testing.T) {
	for _, size := range []int{1, 2, 9, 100} {
		for kind, unordered := range map[gensort.Kind]int64{gensort.Sorted: 0, gensort.Reversed: 255} {
			s := gensort.Summary{Format: gensort.Format{RecordSize: size, KeySize: min(size, 10)}}
			check(t, s.Add(sized(kind, size, uint64(size-1)*200, 256)))
			if s.Unordered != unordered || s.Duplicates != 0 {
				t.Errorf("%s, %d bytes: %d unordered, %d duplicates", kind, size, s.Unordered, s.Duplicates)
			}
		}
	}
}

// frequencies returns how often each key occurs, the commonest first.
func frequencies(kind gensort.Kind, size, count int) []int {
	counts := map[string]int{}
	for rec := range slices.Chunk(sized(kind, size, 0, count), size) {
		counts[string(rec[:min(size, 10)])]++
	}
	return slices.SortedFunc(maps.Values(counts), func(a, b int) int { return b - a })
}

func TestFewAndZipfHaveTheirFrequencies(t *testing.T) {
	for _, size := range []int{1, 100} {
		if few := frequencies(gensort.Few, size, 16_000); len(few) != 16 || few[0] > 1150 || few[15] < 850 {
			t.Errorf("few keys in %d bytes: %v", size, few)
		}
	}
	const count, harmonic = 300_000, 14.44 // the sum of 1/n up to 2^20
	for i, got := range frequencies(gensort.Zipf, 10, count)[:10] {
		if want := count / harmonic / float64(i+1); math.Abs(float64(got)/want-1) > 0.07 {
			t.Errorf("rank %d occurs %d times, want about %.0f", i+1, got, want)
		}
	}
}

func TestSenselessSizesAreRefused(t *testing.T) {
	for _, opts := range []gensort.GenerateOptions{
		{RecordSize: -1}, {RecordSize: 1<<20 + 1}, {Kind: gensort.TeraGen, RecordSize: 101},
		{Kind: gensort.ASCIISkew, RecordSize: 11}, {Kind: gensort.Sorted, RecordSize: 1, Count: 257},
		{Kind: gensort.Reversed, Begin: gensort.Number{Hi: math.MaxUint64, Lo: math.MaxUint64}, Count: 2},
	} {
		if opts.Check() == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}

func TestTypedSummaryEqualsAPlainCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layout := testkeys.TypedLayouts.Draw(t, "layout")
		shape, n := rapid.SampledFrom(testkeys.Shapes).Draw(t, "shape"), rapid.IntRange(1, 500).Draw(t, "records")
		data := testkeys.Records(shape, layout, n, rapid.Uint64().Draw(t, "seed"))
		if rapid.Bool().Draw(t, "sorted") {
			data = testkeys.StableSort(data, layout)
		}
		compare, counts := testkeys.Comparator(layout), map[int]int64{}
		for at := layout.Size; at < len(data); at += layout.Size {
			counts[compare(data[at:], data[at-layout.Size:])]++
		}
		var whole gensort.Summary
		for piece := range slices.Chunk(data, rapid.IntRange(1, n).Draw(t, "piece")*layout.Size) {
			part := gensort.Summary{Format: gensort.Format{RecordSize: layout.Size, Key: layout.Key}}
			if err := part.Add(piece); err != nil {
				t.Fatal(err)
			}
			if err := whole.Append(part); err != nil {
				t.Fatal(err)
			}
		}
		if whole.Unordered != counts[-1] || whole.Duplicates != counts[0] {
			t.Fatalf("%d unordered and %d duplicates, want %v", whole.Unordered, whole.Duplicates, counts)
		}
	})
}
