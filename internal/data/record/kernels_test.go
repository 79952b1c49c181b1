package record

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/mem"
)

// fenced copies data to just before a page that faults, so that reading past its end is fatal.
func fenced(t *rapid.T, data []byte) []byte {
	page := os.Getpagesize()
	fence := (len(data)/page + 1) * page
	all, err := mem.Alloc(fence + page)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := mem.Free(all); err != nil {
			t.Error(err)
		}
	})
	if err := unix.Mprotect(all[fence:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	copy(all[fence-len(data):], data)
	return all[fence-len(data) : fence]
}

// guarded returns what fill leaves in a buffer of n bytes and in the guard bytes on both sides of it.
func guarded(n int, fill func(dst []byte)) []byte {
	const guard = 64
	buf := bytes.Repeat([]byte{0xa5}, guard+n+guard)
	fill(buf[guard : guard+n])
	return buf
}

func TestSpreadEqualsItsTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.SliceOf(rapid.Uint64()).Draw(t, "entries")
		shift, width := rapid.UintRange(0, 63).Draw(t, "shift"), rapid.IntRange(1, maxDigitBits).Draw(t, "width")
		d := digit{shift: shift, mask: 1<<width - 1}
		const guard = 8
		var places histogram
		places.count(from, d, 0)
		next := uint32(guard)
		for i, n := range places {
			places[i], next = next, next+n
		}
		twin := places
		got := slices.Repeat([]entry{0xa5}, guard+len(from)+guard)
		want := slices.Clone(got)
		spread(&places, got, from, d)
		twin.move(want, from, d)
		if !slices.Equal(got, want) || places != twin {
			t.Fatal("spread differs")
		}
	})
}

// The tests that draw key shapes are outside the package, because testkeys imports it.
const (
	StepEntries  = stepEntries
	CacheEntries = cacheEntries
)

// oneBlock is a run that arrives whole.
type oneBlock []byte

func (b oneBlock) Next() ([]byte, error) { return b, nil }

func fencedMerger(t *rapid.T, blocks [][]byte, layout Layout) *Merger {
	var runs []Run
	for _, block := range blocks {
		runs = append(runs, oneBlock(fenced(t, block)))
	}
	m, err := NewMerger(runs, layout)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// CompareKernels fails unless each kernel and its plain twin agree on the records and their sorted runs.
func CompareKernels(t *rapid.T, layout Layout, records []byte, runs [][]byte) {
	data, n := fenced(t, records), len(records)/layout.Size
	seed := rapid.Uint64().Draw(t, "order")

	whole := (len(data)-8)/layout.Size + 1
	got, want := make([]entry, whole+1), make([]entry, whole+1)
	extract(got[:whole], data, layout.Size, ^uint64(0xff), 3)
	extractGo(want[:whole], data, layout.Size, ^uint64(0xff), 3)
	if !slices.Equal(got, want) {
		t.Fatal("extract differs")
	}

	entries := make([]entry, n)
	for i, index := range rand.New(rand.NewPCG(seed, 0)).Perm(n) {
		entries[i] = seed<<8 | uint64(index)
	}
	keys, err := layout.Keys()
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range keys.windows(0, 3) {
		got, want := slices.Clone(entries), slices.Clone(entries)
		loadTyped(got, data, layout.Size, &w, ^uint64(0xff), 0xff, extractAhead)
		loadTypedGo(want, data, layout.Size, &w, ^uint64(0xff), 0xff, extractAhead)
		if !slices.Equal(got, want) {
			t.Fatal("loadTyped differs")
		}
	}
	size := rapid.IntRange(1, n).Draw(t, "wanted") * layout.Size
	if !bytes.Equal(
		guarded(size, func(dst []byte) { gather(dst, data, entries, 0xff, layout.Size) }),
		guarded(size, func(dst []byte) { gatherGo(dst, data, entries, 0xff, layout.Size) })) {
		t.Fatal("gather differs")
	}

	fast, plain := fencedMerger(t, runs, layout), fencedMerger(t, runs, layout)
	var fastBytes, plainBytes int
	if !bytes.Equal(
		guarded(size, func(dst []byte) { fastBytes = mergeRecords(fast, dst) }),
		guarded(size, func(dst []byte) { plainBytes = mergeRecordsGo(plain, dst) })) ||
		fastBytes != plainBytes || !slices.Equal(fast.tree.Nodes, plain.tree.Nodes) {
		t.Fatal("merge differs")
	}
}
