package runstore

import (
	"encoding/binary"
	"errors"
	"math"
)

// MaxGroup is the most partitions in a Group.
const MaxGroup = 1<<(32-firstBits) - 1

// firstBits is how many low bits of a group's number hold its first partition. The other bits hold its count.
const firstBits = 20

// Group is some neighbouring partitions.
type Group struct{ First, Count int }

// Has reports whether a partition is in the group.
func (g Group) Has(partition int) bool { return partition >= g.First && partition < g.First+g.Count }

// Number encodes the group for Store.Index.
func (g Group) Number() uint32 { return uint32(g.Count<<firstBits | g.First) }

func groupOf(number uint32) Group {
	return Group{First: int(number & (1<<firstBits - 1)), Count: int(number >> firstBits)}
}

// Run says where the slices of a run lie. The zero value is a run with no records.
type Run struct {
	Attempt AttemptID
	Blob    BlobID
	// Stripe is the length of the blob's stripes, which no range may cross, or zero if it has none.
	Stripe int64
	// bounds has the offset of each slice, and then the end of the last. Slices past those are empty.
	bounds []int64
}

// within returns the run with the slices of a group only.
func (r Run) within(g Group) Run {
	r.bounds = r.bounds[min(g.First, len(r.bounds)):min(g.First+g.Count+1, len(r.bounds))]
	return r
}

// Bound returns the offset of the i-th slice.
func (r Run) Bound(i int) int64 {
	if len(r.bounds) == 0 {
		return 0
	}
	return r.bounds[min(i, len(r.bounds)-1)]
}

// appendIndex encodes runs for a peer, as a row of varints. Bounds go as their differences.
func appendIndex(index []byte, runs []Run) []byte {
	for _, r := range runs {
		for _, n := range []uint64{uint64(r.Attempt), uint64(r.Blob), uint64(r.Stripe), uint64(len(r.bounds))} {
			index = binary.AppendUvarint(index, n)
		}
		var last int64
		for _, bound := range r.bounds {
			index = binary.AppendUvarint(index, uint64(bound-last))
			last = bound
		}
	}
	return index
}

var errMalformedIndex = errors.New("malformed list of runs")

// ParseIndex decodes the result of a peer's Store.Index.
func ParseIndex(index []byte) (runs []Run, err error) {
	next := func(most uint64) uint64 {
		n, size := binary.Uvarint(index)
		if size <= 0 || n > most {
			index = nil
			err = errMalformedIndex
			return 0
		}
		index = index[size:]
		return n
	}
	const maxLength = 1 << 48 // so that no sum overflows
	for len(index) > 0 {
		r := Run{
			Attempt: AttemptID(next(math.MaxUint64)),
			Blob:    BlobID(next(math.MaxUint64)),
			Stripe:  int64(next(maxLength)),
		}
		r.bounds = make([]int64, next(min(MaxGroup+1, uint64(len(index)))))
		var last int64
		for i := range r.bounds {
			last += int64(next(maxLength))
			r.bounds[i] = last
		}
		runs = append(runs, r)
	}
	return runs, err
}
