package record

import (
	"context"
	"errors"
	"fmt"

	"github.com/dsort/dsort/internal/mem"
)

// maxRecords leaves at least half of an entry to the key.
const maxRecords = 1<<32 - 1

// Sorted is a view of records in key order. Its methods other than Close may be called concurrently.
type Sorted struct {
	records   []byte
	size      int
	entries   []entry
	indexMask uint64
	free      func() error
}

// Sort orders up to 2^32-1 records without moving or changing them, so they may be a read-only
// mapping. It takes 16 bytes per record while it works, and 8 until the result is closed.
// A mapped file that is cut short during the call gives an error.
func Sort(ctx context.Context, records []byte, layout Layout, threads int) (*Sorted, error) {
	return SortAndScan(ctx, records, layout, threads, nil, func([]byte, int64) {})
}

// SortAndScan is Sort that also shows scan every piece of the records, on any thread, while it is in the cache.
// The pieces are the same whatever the threads. The entries' memory comes from pool, which may be nil.
func SortAndScan(
	ctx context.Context, records []byte, layout Layout, threads int, pool *mem.Pool,
	scan func(piece []byte, offset int64),
) (*Sorted, error) {
	keys, err := layout.Keys()
	if err != nil {
		return nil, err
	}
	n := len(records) / layout.Size
	if n*layout.Size != len(records) {
		return nil, fmt.Errorf("%d bytes are not whole records of %d bytes", len(records), layout.Size)
	}
	if n > maxRecords {
		return nil, fmt.Errorf("%d records are more than the %d of one sort", n, maxRecords)
	}
	final, free, err := pool.GetWords(n)
	if err != nil {
		return nil, err
	}
	spare, freeSpare, err := pool.GetWords(n)
	if err != nil {
		return nil, errors.Join(err, free())
	}
	s := radixSort{keyReader: newKeyReader(records, keys), final: final, spare: spare}
	err = s.run(ctx, threads, scan)
	if err := errors.Join(err, freeSpare()); err != nil {
		return nil, errors.Join(err, free())
	}
	return &Sorted{records: records, size: layout.Size, entries: final, indexMask: s.indexMask(), free: free}, nil
}

// Len returns the number of records.
func (s *Sorted) Len() int { return len(s.entries) }

// Index returns the input position of the record that is rank-th in key order.
func (s *Sorted) Index(rank int) int { return int(s.entries[rank] & s.indexMask) }

// Gather copies records into dst in key order, from the given rank on, until no more fit or none
// are left. It returns the number of records copied.
func (s *Sorted) Gather(dst []byte, rank int) int {
	entries := s.entries[rank:]
	n := min(len(dst)/s.size, len(entries))
	if n > 0 {
		gather(dst[:n*s.size], s.records, entries, s.indexMask, s.size)
	}
	return n
}

// Close frees the order. The records stay the caller's.
func (s *Sorted) Close() error {
	free := s.free
	s.entries = nil
	s.free = func() error { return nil }
	return free()
}
