package extsort

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/testkeys"
)

func optionsFor(l record.Layout, threads int) Options {
	return Options{RecordSize: l.Size, KeySize: l.KeySize, KeyOffset: l.KeyOffset, Threads: threads}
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
		data := testkeys.Records(shape, layout, rapid.IntRange(0, 3000).Draw(t, "records"), rapid.Uint64().Draw(t, "seed"))
		if !bytes.Equal(sortedCopy(t, data, layout, 2), testkeys.StableSort(data, layout)) {
			t.Fatal("differs from a stable sort")
		}
	})
}

// Inputs this large leave the cache, so that scatters and crowded buckets run on several threads.
func TestSortLargeInputs(t *testing.T) {
	check := func(shape testkeys.Shape, layout record.Layout, n int) {
		data := testkeys.Records(shape, layout, n, 1)
		if !bytes.Equal(sortedCopy(t, data, layout, 3), testkeys.StableSort(data, layout)) {
			t.Errorf("%s keys in %+v: differs from a stable sort", shape, layout)
		}
	}
	for _, shape := range testkeys.Shapes {
		check(shape, record.Layout{Size: 20, KeySize: 14, KeyOffset: 5}, 3*stepEntries)
	}
	check(testkeys.Staircase, record.Layout{Size: 204, KeySize: 200}, cacheEntries+1000)
}

func TestSortFindsAKeyThatTheSampleMisses(t *testing.T) {
	layout := record.Layout{Size: 12, KeySize: 10}
	data := testkeys.Records(testkeys.Uniform, layout, 2*stepEntries, 1)
	for r := range slices.Chunk(data, layout.Size) {
		r[0] = 0
	}
	data[layout.Size] = 1
	if !bytes.Equal(sortedCopy(t, data, layout, 2), testkeys.StableSort(data, layout)) {
		t.Error("differs from a stable sort")
	}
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

func TestSortOfTruncatedMappingIsAnError(t *testing.T) {
	const size = 100 * 4 * stepEntries
	f, err := os.Create(filepath.Join(t.TempDir(), "input"))
	if err != nil {
		t.Fatal(err)
	}
	mapped, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err := errors.Join(err, f.Truncate(size/2), f.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := Sort(t.Context(), mapped, Options{Threads: 2}); !errors.Is(err, mem.ErrFault) {
		t.Errorf("got %v, want %v", err, mem.ErrFault)
	}
	if err := mem.Free(mapped); err != nil {
		t.Fatal(err)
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
