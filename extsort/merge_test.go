package extsort

import (
	"bufio"
	"bytes"
	"container/heap"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/test/testkeys"
)

type blockRun struct {
	rest      []byte
	blockSize int
	end       error
}

func (r *blockRun) Next() ([]byte, error) {
	if len(r.rest) == 0 {
		return nil, r.end
	}
	block := r.rest[:min(r.blockSize, len(r.rest))]
	r.rest = r.rest[len(block):]
	return block, nil
}

// sortedPieces cuts data into k consecutive pieces and sorts each.
func sortedPieces(t rapid.TB, data []byte, layout record.Layout, k int) [][]byte {
	pieces := make([][]byte, k)
	for i := range pieces {
		lo, hi := parallel.Share(len(data)/layout.Size, k, i)
		pieces[i] = sortedCopy(t, data[lo*layout.Size:hi*layout.Size], layout, 1)
	}
	return pieces
}

func mergerOf(t rapid.TB, pieces [][]byte, layout record.Layout, blockRecords int) *Merger {
	runs := make([]Run, len(pieces))
	for i, piece := range pieces {
		runs[i] = &blockRun{rest: piece, blockSize: blockRecords * layout.Size, end: io.EOF}
	}
	m, err := NewMerger(runs, optionsFor(layout, 1))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestMergeEqualsStableSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layout := testkeys.Layouts.Draw(t, "layout")
		shape := rapid.SampledFrom(testkeys.Shapes).Draw(t, "shape")
		n := rapid.IntRange(0, 2000).Draw(t, "records")
		data := testkeys.Records(shape, layout, n, rapid.Uint64().Draw(t, "seed"))
		pieces := sortedPieces(t, data, layout, rapid.IntRange(1, 70).Draw(t, "runs"))
		m := mergerOf(t, pieces, layout, rapid.IntRange(1, 50).Draw(t, "block"))
		var out bytes.Buffer
		buf := make([]byte, layout.Size+rapid.IntRange(0, 5000).Draw(t, "buffer"))
		if _, err := io.CopyBuffer(struct{ io.Writer }{&out}, m, buf); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(out.Bytes(), testkeys.StableSort(data, layout)) {
			t.Fatal("differs from a stable sort")
		}
	})
}

func TestMergerIsAnOrdinaryReader(t *testing.T) {
	for _, size := range []int{10, 100, 100_000} {
		layout := record.Layout{Size: size, KeySize: 10}
		data := testkeys.Records(testkeys.Uniform, layout, 7, 1)
		pieces, want := sortedPieces(t, data, layout, 3), testkeys.StableSort(data, layout)
		if err := iotest.TestReader(mergerOf(t, pieces, layout, 2), want); err != nil {
			t.Errorf("records of %d bytes: %.200v", size, err)
		}
		got, err := io.ReadAll(bufio.NewReader(mergerOf(t, pieces, layout, 2)))
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("records of %d bytes: ReadAll gave %d of %d bytes, %v", size, len(got), len(want), err)
		}
	}
}

func TestMergeErrors(t *testing.T) {
	broken := fmt.Errorf("connection closed: %w", io.EOF)
	m, err := NewMerger([]Run{&blockRun{rest: make([]byte, 200), blockSize: 100, end: broken}}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	if n, err := m.Read(make([]byte, 99)); n != 99 || err != nil {
		t.Errorf("short buffer: got %d bytes, %v", n, err)
	}
	if _, err := io.ReadAll(m); !errors.Is(err, broken) {
		t.Errorf("failing run: got %v", err)
	}
	if _, err := NewMerger([]Run{&blockRun{rest: make([]byte, 150), blockSize: 150}}, Options{}); err == nil {
		t.Error("a block with half a record was accepted")
	}
}

// runHeap is the textbook merge that the loser tree is measured against.
type runHeap [][]byte

func (h runHeap) Len() int           { return len(h) }
func (h runHeap) Less(i, j int) bool { return bytes.Compare(h[i][:10], h[j][:10]) < 0 }
func (h runHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(run any)      { *h = append(*h, run.([]byte)) }
func (h *runHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h *runHeap) Read(p []byte) (n int, err error) {
	if len(*h) == 0 {
		return 0, io.EOF
	}
	for len(*h) > 0 && n+100 <= len(p) {
		n += copy(p[n:], (*h)[0][:100])
		if (*h)[0] = (*h)[0][100:]; len((*h)[0]) == 0 {
			heap.Pop(h)
		} else {
			heap.Fix(h, 0)
		}
	}
	return n, nil
}

func BenchmarkMerge(b *testing.B) {
	data := testkeys.Records(testkeys.Uniform, record.Gensort, 2_000_000, 1)
	buf := make([]byte, 256<<10)
	for _, k := range []int{2, 16, 256, 4096} {
		pieces := sortedPieces(b, data, record.Gensort, k)
		run := func(with string, open func() io.Reader) {
			b.Run(fmt.Sprintf("runs=%d/with=%s", k, with), func(b *testing.B) {
				b.SetBytes(int64(len(data)))
				b.ReportAllocs()
				for b.Loop() {
					n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, open(), buf)
					if err != nil || int(n) != len(data) {
						b.Fatalf("merged %d bytes: %v", n, err)
					}
				}
			})
		}
		run("tree", func() io.Reader { return mergerOf(b, pieces, record.Gensort, 655) })
		run("heap", func() io.Reader {
			h := runHeap(slices.Clone(pieces))
			heap.Init(&h)
			return &h
		})
	}
}
