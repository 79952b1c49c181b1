// Package extsort sorts fixed-width records that need not fit in memory. [SortFiles] and [SortStream]
// do the whole job, with the engine of the dsort command. Its two halves are here too: [Sort] orders a
// chunk that is in memory or mapped from a file, and [Merger] merges sorted runs.
//
// All are stable. Keys compare as unsigned bytes, unless [Options.Key] gives them types.
package extsort

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"github.com/dsort/dsort/internal/data/record"
)

// Options describes the records. The zero value means gensort's: 100 bytes with a 10-byte key first.
type Options struct {
	RecordSize int // at most 1 MiB
	KeySize    int
	KeyOffset  int
	Threads    int // for sorting; zero means all usable cores

	// Key, in place of KeySize and KeyOffset, is up to 16 typed keys between commas, of which the first
	// weighs most: "8:i64le:desc,0:bytes4". Each is OFFSET:TYPE[:desc]. TYPE is bytesN, u8, i8, or one of
	// u16, u32, u64, i16, i32, i64, f32 and f64 followed by le or be. Floats are in IEEE 754's total order:
	// -NaN, -Inf, negative numbers, -0, +0, positive numbers, +Inf, +NaN.
	Key string
}

func (o Options) layout() (record.Layout, error) {
	layout, err := record.FromOptions(o.RecordSize, o.KeySize, o.KeyOffset, o.Key)
	if err != nil {
		return layout, fmt.Errorf("extsort: %w", err)
	}
	return layout, nil
}

func (o Options) threads() int { return cmp.Or(max(o.Threads, 0), runtime.GOMAXPROCS(0)) }

// Sorted is a view of records in key order. Its methods other than Close may be called concurrently.
type Sorted struct{ order record.Sorted }

// Sort orders up to 2^32-1 records without moving or changing them, so they may be a read-only
// mapping. It takes 16 bytes per record while it works, and 8 until the result is closed.
// A mapped file that is cut short during the call gives an error.
func Sort(ctx context.Context, records []byte, options Options) (*Sorted, error) {
	layout, err := options.layout()
	if err != nil {
		return nil, err
	}
	order, err := record.Sort(ctx, records, layout, options.threads())
	if err != nil {
		return nil, err
	}
	return &Sorted{*order}, nil
}

// Len returns the number of records.
func (s *Sorted) Len() int { return s.order.Len() }

// Index returns the input position of the record that is rank-th in key order.
func (s *Sorted) Index(rank int) int { return s.order.Index(rank) }

// Gather copies records into dst in key order, from the given rank on, until no more fit or none
// are left. It returns the number of records copied.
func (s *Sorted) Gather(dst []byte, rank int) int { return s.order.Gather(dst, rank) }

// Close frees the order. The records stay the caller's.
func (s *Sorted) Close() error { return s.order.Close() }
