package extsort

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/test/testkeys"
)

func optionsFor(l record.Layout, threads int) Options {
	o := Options{Threads: threads}
	o.RecordSize, o.KeySize, o.KeyOffset, o.Key = l.Options()
	return o
}

func sortedCopy(t rapid.TB, data []byte, layout record.Layout, threads int) []byte {
	sorted, err := Sort(context.Background(), data, optionsFor(layout, threads))
	if err != nil {
		t.Fatal(err)
	}
	out := make([]byte, len(data))
	if n := sorted.Gather(out, 0); n != len(data)/layout.Size {
		t.Fatalf("gathered %d of %d records", n, len(data)/layout.Size)
	}
	if err := sorted.Close(); err != nil {
		t.Fatal(err)
	}
	return out
}

func TestSortEqualsStableSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layout := testkeys.Layouts.Draw(t, "layout")
		shape := rapid.SampledFrom(testkeys.Shapes).Draw(t, "shape")
		n := rapid.IntRange(0, 3000).Draw(t, "records")
		data := testkeys.Records(shape, layout, n, rapid.Uint64().Draw(t, "seed"))
		if !bytes.Equal(sortedCopy(t, data, layout, 2), testkeys.StableSort(data, layout)) {
			t.Fatal("differs from a stable sort")
		}
	})
}

func TestSortRefusals(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Sort(cancelled, make([]byte, 1000), Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled sort: got %v", err)
	}
	if _, err := Sort(t.Context(), make([]byte, 150), Options{}); err == nil {
		t.Error("half a record was accepted")
	}
	if _, err := Sort(t.Context(), nil, Options{KeyOffset: 91}); err == nil {
		t.Error("a key outside the record was accepted")
	}
}

func BenchmarkRadixSort(b *testing.B) {
	for _, shape := range testkeys.Shapes {
		b.Run("keys="+string(shape), func(b *testing.B) {
			data := testkeys.Records(shape, record.Gensort, 2_000_000, 1)
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				sorted, err := Sort(b.Context(), data, Options{})
				if err != nil || sorted.Close() != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkGather(b *testing.B) {
	data := testkeys.Records(testkeys.Uniform, record.Gensort, 4_000_000, 1)
	sorted, err := Sort(b.Context(), data, Options{})
	if err != nil {
		b.Fatal(err)
	}
	block := make([]byte, 256<<10)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		for rank := 0; rank < sorted.Len(); {
			rank += sorted.Gather(block, rank)
		}
	}
	if err := sorted.Close(); err != nil {
		b.Fatal(err)
	}
}
