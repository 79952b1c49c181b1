package runstore

import (
	"context"
	"iter"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

// Records is a run of fixed-width records, any part of which can be gathered on any thread.
type Records struct {
	Attempt AttemptID
	Size    int // of a record
	// Cuts has the rank at which each partition starts, and then the number of records.
	Cuts []int
	// Gather fills dst with the records from a rank on.
	Gather func(dst []byte, rank int) int
	Meter  *meter.Meter
}

// recordBlob lays out Records as a blob.
type recordBlob struct {
	Records
	store  *Store
	blob   *blob
	bounds []int64
}

// block is a block that is yet to be gathered.
type block struct {
	offset  int64
	rank    int
	payload int
}

func (s *Store) layOut(r Records) *recordBlob {
	w := &recordBlob{Records: r, store: s, blob: s.newBlob(r.Attempt, nil), bounds: make([]int64, len(r.Cuts))}
	for i := range len(r.Cuts) - 1 {
		w.bounds[i+1] = w.bounds[i] + s.Format.Stored(int64((r.Cuts[i+1]-r.Cuts[i])*r.Size))
	}
	return w
}

func (w *recordBlob) length() int64 { return w.bounds[len(w.bounds)-1] }

// WriteRun stores a run on all threads and all disks, and adds it.
func (s *Store) WriteRun(ctx context.Context, r Records) error {
	w := s.layOut(r)
	// A stripe has one write under way, so a deep device needs many of them.
	if writers := int64(s.wantedWriters()); writers > 2*int64(s.sizes.writers) {
		piece := int64(s.sizes.piece)
		w.blob.stripe = min(w.blob.stripe, max(w.length()/writers/piece, 1)*piece)
	}
	step := w.blob.stripe
	err := parallel.EachWidening(ctx, s.wantedWriters, int(parallel.DivideUp(w.length(), step)), func(_, i int) error {
		return w.fillStripe(int64(i)*step, min(int64(i+1)*step, w.length()))
	})
	if err == nil {
		s.AddRun(r.Attempt, Run{Blob: w.blob.id, Stripe: step, bounds: w.bounds})
	}
	return err
}

// blocks yields the blocks that have bytes in a range.
func (w *recordBlob) blocks(from, to int64) iter.Seq[block] {
	format := w.store.Format
	return func(yield func(block) bool) {
		partition := sort.Search(len(w.bounds), func(i int) bool { return w.bounds[i] > from }) - 1
		skipped := (from - w.bounds[partition]) / format.Stride()
		b := block{
			offset: w.bounds[partition] + skipped*format.Stride(),
			rank:   w.Cuts[partition] + int(skipped)*(format.Payload/w.Size),
		}
		for b.offset < to {
			for b.rank == w.Cuts[partition+1] {
				partition++
			}
			b.payload = min(format.Payload, (w.Cuts[partition+1]-b.rank)*w.Size)
			if !yield(b) {
				return
			}
			b.offset += int64(b.payload + crcSize)
			b.rank += b.payload / w.Size
		}
	}
}

// gather builds a block at the start of dst, and seals it while it is still in the cache.
func (w *recordBlob) gather(dst []byte, b block) (length int) {
	w.Gather(dst[:b.payload], b.rank)
	return seal(dst, b.payload, w.blob.id, b.offset)
}

// fillStripe writes one stripe. A block that crosses the end of a stripe is built twice, once for each stripe.
func (w *recordBlob) fillStripe(from, to int64) error {
	s := w.store
	wanted := s.wantedWriters()
	buffer, err := s.writers.take(wanted)
	if err != nil {
		return err
	}
	defer func() { s.writers.idle <- buffer }()
	out := stripeWriter{
		store: s, blob: w.blob, meter: w.Meter, writers: wanted, buffer: buffer, offset: from, end: to,
	}
	defer out.close()
	for b := range w.blocks(from, to) {
		length := w.gather(out.room(), b)
		if b.offset < from {
			length = copy(out.room(), out.room()[from-b.offset:length])
		} else {
			w.Meter.Done.Add(int64(b.payload))
		}
		if err := out.advance(length); err != nil {
			return err
		}
	}
	return out.flush()
}

// writers bounds the stripes that are being written, for all runs together.
type writers struct {
	// memory returns room for the most buffers. They lie in one piece, and so on huge pages.
	memory func() ([]byte, error)
	size   int // of a buffer
	count  atomic.Int64
	idle   chan []byte
}

func (s *Store) newWriters() *writers {
	return &writers{
		memory: sync.OnceValues(func() ([]byte, error) { return s.alloc(int64(s.sizes.mostWriters * s.sizes.buffer)) }),
		size:   s.sizes.buffer, idle: make(chan []byte, s.sizes.mostWriters),
	}
}

// take returns the buffer of an idle writer, or of a new one if there are fewer than wanted.
func (w *writers) take(wanted int) ([]byte, error) {
	memory, err := w.memory()
	if err != nil {
		return nil, err
	}
	for count := w.count.Load(); len(w.idle) == 0 && count < int64(wanted); count = w.count.Load() {
		if w.count.CompareAndSwap(count, count+1) {
			return memory[int(count)*w.size:][:w.size], nil
		}
	}
	return <-w.idle, nil // this waits for another stripe's writes at most
}

// wantedWriters returns how many stripes it takes to fill the disks' queues, as far as there is memory.
func (s *Store) wantedWriters() int {
	return min(max(s.sizes.writers, s.disks.depth()), s.sizes.mostWriters)
}
