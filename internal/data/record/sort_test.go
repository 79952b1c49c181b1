package record_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/test/testkeys"
)

func sortedCopy(t rapid.TB, data []byte, layout record.Layout, threads int) []byte {
	sorted, err := record.Sort(context.Background(), data, layout, threads)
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

// Inputs this large leave the cache, so that scatters and large buckets run on several threads.
func TestSortLargeInputs(t *testing.T) {
	if testing.Short() {
		t.Skip("left to make test-long")
	}
	check := func(shape testkeys.Shape, layout record.Layout, n int) {
		data := testkeys.Records(shape, layout, n, 1)
		want := testkeys.StableSort(data, layout)
		if !bytes.Equal(sortedCopy(t, data, layout, 1), want) || !bytes.Equal(sortedCopy(t, data, layout, 3), want) {
			t.Errorf("%s keys in %+v: differs from a stable sort", shape, layout)
		}
	}
	for _, shape := range testkeys.Shapes {
		check(shape, record.Layout{Size: 20, KeySize: 14, KeyOffset: 5}, 3*record.StepEntries)
		check(shape, testkeys.Typed(20, "12:f64le:desc,1:i16be,3:bytes3"), record.CacheEntries+1000)
	}
	check(testkeys.Staircase, record.Layout{Size: 204, KeySize: 200}, record.CacheEntries+1000)
	check(testkeys.Staircase, testkeys.Typed(404, "2:bytes400:desc"), 3000)
}

func TestSortOnAnyNumberOfThreads(t *testing.T) {
	layout := record.Layout{Size: 12, KeySize: 9}
	// Forty buckets are all large on many threads, and none is on few.
	fewFirstBytes := testkeys.Records(testkeys.Uniform, layout, 32*record.StepEntries, 1)
	for r := range slices.Chunk(fewFirstBytes, layout.Size) {
		r[0], r[1] = r[0]%40*6, 0
	}
	inputs := map[testkeys.Shape][]byte{"few first bytes": fewFirstBytes}
	for _, shape := range testkeys.Shapes {
		inputs[shape] = testkeys.Records(shape, layout, 8*record.StepEntries, 1)
	}
	for shape, data := range inputs {
		want := sortedCopy(t, data, layout, 1) // which the test above compares with a stable sort
		for _, threads := range []int{2, 16, 64, 256} {
			if !bytes.Equal(sortedCopy(t, data, layout, threads), want) {
				t.Errorf("%s keys on %d threads: differs from one thread", shape, threads)
			}
		}
	}
}

func TestSortFindsAKeyThatTheSampleMisses(t *testing.T) {
	layout := record.Layout{Size: 12, KeySize: 10}
	data := testkeys.Records(testkeys.Uniform, layout, 2*record.StepEntries, 1)
	for r := range slices.Chunk(data, layout.Size) {
		r[0] = 0
	}
	data[layout.Size] = 1
	if !bytes.Equal(sortedCopy(t, data, layout, 2), testkeys.StableSort(data, layout)) {
		t.Error("differs from a stable sort")
	}
}

func TestSortOfTruncatedMappingIsAnError(t *testing.T) {
	const size = 100 * 4 * record.StepEntries
	f, err := os.Create(filepath.Join(t.TempDir(), "input"))
	if err != nil {
		t.Fatal(err)
	}
	mapped, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err := errors.Join(err, f.Truncate(size/2), f.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := record.Sort(t.Context(), mapped, record.Gensort, 2); !errors.Is(err, parallel.ErrFault) {
		t.Errorf("got %v, want %v", err, parallel.ErrFault)
	}
	if err := mem.Free(mapped); err != nil {
		t.Fatal(err)
	}
}

func TestKernelsEqualTheirTwins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layout := testkeys.Layouts.Draw(t, "layout")
		shape := rapid.SampledFrom(testkeys.Shapes).Draw(t, "shape")
		n := rapid.IntRange(8, 200).Draw(t, "records")
		data := testkeys.Records(shape, layout, n, rapid.Uint64().Draw(t, "seed"))
		runs := make([][]byte, rapid.IntRange(2, 8).Draw(t, "runs"))
		for i := range runs {
			lo, hi := parallel.Share(n, len(runs), i)
			runs[i] = testkeys.StableSort(data[lo*layout.Size:hi*layout.Size], layout)
		}
		record.CompareKernels(t, layout, data, runs)
	})
}

func TestAScanSeesTheSamePiecesOnAnyNumberOfThreads(t *testing.T) {
	records := make([]byte, 100_003*record.Gensort.Size)
	var first map[int64]int
	for _, threads := range []int{1, 3, 12} {
		var mu sync.Mutex
		pieces, total := map[int64]int{}, 0
		sorted, err := record.SortAndScan(t.Context(), records, record.Gensort, threads, nil, func(p []byte, at int64) {
			mu.Lock()
			defer mu.Unlock()
			if &p[0] == &records[at] {
				pieces[at], total = len(p), total+len(p)
			}
		})
		if err != nil || sorted.Close() != nil {
			t.Fatal(err)
		}
		if first == nil {
			first = pieces
		}
		if total != len(records) || !maps.Equal(pieces, first) {
			t.Errorf("%d threads: %d pieces of %d bytes in all", threads, len(pieces), total)
		}
	}
}
