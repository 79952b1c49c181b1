package sampler_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"slices"
	"sort"
	"testing"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/sampler"
	"github.com/dsort/dsort/test/testkeys"
)

func Example() {
	keys := []byte("aaaaaaaaaazz")
	samples := sampler.Points{KeySize: 1}
	for position := range sampler.Positions(sampler.Options{Records: 12, Samples: 12}, 0, 12) {
		samples.Add(keys[position:position+1], position)
	}
	splitters, err := sampler.Splitters(context.Background(), samples, 2)
	if err != nil {
		log.Fatal(err)
	}
	// The run of equal keys is cut in the middle.
	fmt.Println(splitters.Compare([]byte("a"), 5, 0), splitters.Compare([]byte("a"), 6, 0))
	// Output: -1 0
}

func ExampleKey() {
	key, err := sampler.ParseKey("0:i8", 1)
	if err != nil {
		log.Fatal(err)
	}
	samples := sampler.Points{KeySize: key.Size()}
	for position, value := range []int8{3, -7, -2, 5} {
		samples.Add(key.Append(nil, []byte{byte(value)}), sampler.Position(position))
	}
	splitters, err := sampler.Splitters(context.Background(), samples, 2)
	if err != nil {
		log.Fatal(err)
	}
	for _, value := range []int8{-1, 4} {
		fmt.Println(value, splitters.Compare(key.Append(nil, []byte{byte(value)}), 0, 0))
	}
	// Output:
	// -1 -1
	// 4 1
}

func TestAKeysBytesCompareAsItsValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layout := testkeys.TypedLayouts.Draw(t, "layout")
		shape := rapid.SampledFrom(testkeys.Shapes).Draw(t, "shape")
		data := testkeys.Records(shape, layout, 200, rapid.Uint64().Draw(t, "seed"))
		key, err := sampler.ParseKey(layout.Key, layout.Size)
		if err != nil {
			t.Fatal(err)
		}
		compare, prev := testkeys.Comparator(layout), data[:layout.Size]
		for rec := range slices.Chunk(data, layout.Size) {
			a, b := key.Append(nil, prev), key.Append(nil, rec)
			if len(a) != key.Size() || bytes.Compare(a, b) != compare(prev, rec) {
				t.Fatalf("%x and %x have the keys %x and %x", prev, rec, a, b)
			}
			prev = rec
		}
	})
}

func TestDrawIsTheSameHoweverTheInputIsDivided(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := sampler.Options{
			Records: rapid.Int64Range(0, 1e13).Draw(t, "records"),
			Samples: rapid.IntRange(0, 500).Draw(t, "samples"),
			Seed:    rapid.Uint64().Draw(t, "seed"),
		}
		end := sampler.Position(options.Records)
		cut := sampler.Position(rapid.Int64Range(0, options.Records).Draw(t, "cut"))
		whole := slices.Collect(sampler.Positions(options, 0, end))
		parts := slices.Collect(sampler.Positions(options, 0, cut))
		parts = slices.AppendSeq(parts, sampler.Positions(options, cut, end))
		if !slices.Equal(whole, parts) || !slices.IsSorted(whole) ||
			int64(len(whole)) != min(int64(options.Samples), options.Records) {
			t.Fatalf("whole %v, in parts %v", whole, parts)
		}
	})
}

func splittersOf(tb testing.TB, keys []byte, partitions, samplesEach int) sampler.Points {
	n := len(keys) / 10
	samples := sampler.Points{KeySize: 10}
	options := sampler.Options{Records: int64(n), Samples: partitions * samplesEach}
	for position := range sampler.Positions(options, 0, sampler.Position(n)) {
		samples.Add(keys[position*10:][:10], position)
	}
	splitters, err := sampler.Splitters(tb.Context(), samples, partitions)
	if err != nil {
		tb.Fatal(err)
	}
	return splitters
}

var bareKeys = record.Layout{Size: 10, KeySize: 10}

func TestPartitionsAreWithinFivePercentOfEven(t *testing.T) {
	const records, workers = 400_000, 4
	for _, shape := range testkeys.Shapes {
		keys := testkeys.Records(shape, bareKeys, records, 7)
		splitters := splittersOf(t, keys, workers, 10_000)
		var sizes [workers]int
		for i := range records {
			sizes[sort.Search(splitters.Len(), func(s int) bool {
				return splitters.Compare(keys[i*10:][:10], sampler.Position(i), s) < 0
			})]++
		}
		if slices.Max(sizes[:]) > records/workers*105/100 || slices.Min(sizes[:]) < records/workers*95/100 {
			t.Errorf("%s keys: partitions of %v", shape, sizes)
		}
	}
}

func BenchmarkSampler(b *testing.B) {
	const workers, samplesEach = 64, 10_000
	keys := testkeys.Records(testkeys.Skewed, bareKeys, 4_000_000, 1)
	b.SetBytes(workers * samplesEach * 10)
	b.ReportAllocs()
	for b.Loop() {
		splittersOf(b, keys, workers, samplesEach)
	}
}
