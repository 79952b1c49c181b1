package runstore

import (
	"context"
	"iter"
	"sort"

	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/sched"
)

// memoryStep is how much of a run in memory one thread fills at a time: a huge page.
const memoryStep = 2 << 20

// Records is a run of fixed-width records that any thread can copy any part of.
type Records struct {
	Attempt sched.AttemptID
	Size    int // of a record
	// Cuts has the rank at which each partition starts, and then the number of records.
	Cuts []int
	// Gather fills dst with the records from a rank on.
	Gather   func(dst []byte, rank int) int
	InMemory bool
	Meter    *meter.Meter
}

// runWriter lays out Records as a blob.
type runWriter struct {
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

// WriteRun stores a run on all threads and all disks, and adds it.
func (s *Store) WriteRun(ctx context.Context, r Records) error {
	w := runWriter{Records: r, store: s, bounds: make([]int64, len(r.Cuts))}
	for i := range len(r.Cuts) - 1 {
		w.bounds[i+1] = w.bounds[i] + s.Format.Stored(int64((r.Cuts[i+1]-r.Cuts[i])*r.Size))
	}
	length := w.bounds[len(w.bounds)-1]
	run := Run{bounds: w.bounds}
	threads, step, fill := s.sizes.writers, s.sizes.stripe, w.fillStripe
	var memory []byte
	var err error
	if r.InMemory {
		threads, step, fill = s.threads, memoryStep, w.fillMemory
		if memory, err = s.alloc(length); err != nil {
			return err
		}
	} else {
		run.stripe = step
	}
	w.blob = s.newBlob(r.Attempt, memory)
	run.blob = w.blob.id
	err = parallel.Each(ctx, threads, int(divideUp(length, step)), func(_, i int) error {
		return fill(int64(i)*step, min(int64(i+1)*step, length))
	})
	if err == nil {
		s.AddRun(r.Attempt, run)
	}
	return err
}

// blocks yields the blocks that have bytes in a range.
func (w *runWriter) blocks(from, to int64) iter.Seq[block] {
	format := w.store.Format
	return func(yield func(block) bool) {
		partition := sort.Search(len(w.bounds), func(i int) bool { return w.bounds[i] > from }) - 1
		skipped := (from - w.bounds[partition]) / format.stride()
		b := block{
			offset: w.bounds[partition] + skipped*format.stride(),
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
			b.offset, b.rank = b.offset+int64(b.payload+crcSize), b.rank+b.payload/w.Size
		}
	}
}

// gather builds a block at the start of dst, and seals it while it is still in the cache.
func (w *runWriter) gather(dst []byte, b block) (length int) {
	w.Gather(dst[:b.payload], b.rank)
	return seal(dst, b.payload, w.blob.id, b.offset)
}

// fillMemory builds the blocks that start in a range.
func (w *runWriter) fillMemory(from, to int64) error {
	for b := range w.blocks(from, to) {
		if b.offset >= from {
			w.gather(w.blob.memory[b.offset:], b)
			w.Meter.Done.Add(int64(b.payload))
		}
	}
	return nil
}

// fillStripe writes one stripe. A block that lies in two is built for each.
func (w *runWriter) fillStripe(from, to int64) (err error) {
	s := w.store
	buffer := <-s.buffers // no wait outlasts another stripe's writes
	defer func() { s.buffers <- buffer }()
	if buffer == nil {
		if buffer, err = s.alloc(int64(s.sizes.buffer)); err != nil {
			return err
		}
	}
	out := stripeWriter{
		store: s, blob: w.blob, meter: w.Meter, writers: s.sizes.writers, buffer: buffer, offset: from, end: to,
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
