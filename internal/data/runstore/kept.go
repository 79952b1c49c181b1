package runstore

import (
	"io"

	"github.com/dsort/dsort/internal/parallel"
)

const (
	// gatherBytes is divided among a merge's kept runs, so that gathered records are still in the cache when they are
	// merged.
	gatherBytes = 256 << 10
	// minGather keeps each gather large enough to be worth its call, however many runs there are.
	minGather = 2 << 10
)

// Origin is what a kept run gathers its records from.
type Origin interface {
	// Recheck is given the outcome of gathering. It returns an error if the records may have changed meanwhile.
	Recheck(outcome error) error
	io.Closer
}

// KeptRun is a run in memory that is never written: its records stay where they lie, and are gathered when a
// merge or a peer wants them. That saves filling fresh memory, and reading it again.
type KeptRun struct {
	*recordBlob
	origin Origin
}

// KeepRun adds a run that stays in memory. The store closes its origin.
func (s *Store) KeepRun(r Records, origin Origin) {
	k := &KeptRun{s.layOut(r), origin}
	s.mu.Lock()
	k.blob.kept = k
	s.origins = append(s.origins, origin)
	s.mu.Unlock()
	s.AddRun(r.Attempt, Run{Blob: k.blob.id, bounds: k.bounds})
	r.Meter.Done.Add(int64(r.Cuts[len(r.Cuts)-1]) * int64(r.Size))
}

// keptRange is a range of a kept run's blob, for a peer.
type keptRange struct {
	*KeptRun
	start, end int64
}

// ReadAt is asked for whole pages of the blob, and builds only the bytes that belong to the range.
func (r keptRange) ReadAt(pages []byte, offset int64) (int, error) {
	from, to := max(offset, r.start), min(offset+int64(len(pages)), r.end)
	err := r.origin.Recheck(parallel.Guard(func() error {
		for b := range r.blocks(from, to) {
			if b.offset >= from && b.offset+int64(b.payload+crcSize) <= to {
				r.gather(pages[b.offset-offset:], b)
				continue
			}
			whole := r.store.blocks.Get().(*[]byte)
			length := r.gather(*whole, b)
			first := max(from, b.offset)
			copy(pages[first-offset:to-offset], (*whole)[first-b.offset:length])
			r.store.blocks.Put(whole)
		}
		return nil
	}))
	if err != nil {
		return 0, err
	}
	return len(pages), nil
}

// KeptCursor reads a slice of a kept run for this worker's own merge, with no blocks and no CRCs.
type KeptCursor struct {
	run       *KeptRun
	rank, end int
	buffer    []byte
	fail      func(error) error
}

// BufferSize returns the size of a cursor's buffer, in a merge that reads the given number of kept runs.
func (k *KeptRun) BufferSize(runs int) int {
	return max(max(gatherBytes/runs, minGather)/k.Size, 1) * k.Size
}

// Cursor reads the slice between two offsets of the run's blob. It passes its errors through fail.
func (k *KeptRun) Cursor(start, end int64, buffer []byte, fail func(error) error) *KeptCursor {
	c := &KeptCursor{run: k, buffer: buffer, fail: fail}
	for b := range k.blocks(start, start+1) {
		c.rank = b.rank
		c.end = b.rank + int(k.store.Format.DataIn(end-start))/k.Size
	}
	return c
}

// Left returns how many bytes of records are left to read.
func (c *KeptCursor) Left() int64 { return int64((c.end - c.rank) * c.run.Size) }

// Next gathers the next records into the buffer.
func (c *KeptCursor) Next() ([]byte, error) {
	if c.rank == c.end {
		return nil, io.EOF
	}
	records := c.buffer[:min(int64(len(c.buffer)), c.Left())]
	err := parallel.Guard(func() error {
		c.rank += c.run.Gather(records, c.rank)
		return nil
	})
	if err != nil || c.rank == c.end {
		if err = c.run.origin.Recheck(err); err != nil {
			return nil, c.fail(err)
		}
	}
	return records, nil
}
