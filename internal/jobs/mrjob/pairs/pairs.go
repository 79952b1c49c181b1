// Package pairs puts key/value pairs of any length in key order, within a fixed amount of memory.
//
// A Table groups pairs by key and spills them in order, Merge joins such runs, and a Reader walks
// one. In a run, each pair is a record:
//
//	| uvarint: key's length | uvarint: value's length | key | value |
//
// A record may cross the blocks in which a run arrives. Keys compare as unsigned bytes, and
// the values of a key keep the order in which they came.
package pairs

import (
	"encoding/binary"
	"fmt"
)

const (
	// MaxKey and MaxValue are the most bytes in one key and in one value.
	MaxKey   = 1 << 20
	MaxValue = 1 << 20
	// MaxRecord is the most bytes in one record.
	MaxRecord = 2*binary.MaxVarintLen32 + MaxKey + MaxValue
)

// SizeError refuses a pair whose key or value is too long.
type SizeError struct {
	start            string
	keyLen, valueLen int
}

func sizeError(key, value []byte) error {
	return &SizeError{start: string(key[:min(len(key), 32)]), keyLen: len(key), valueLen: len(value)}
}

func (e *SizeError) Error() string {
	if e.keyLen > MaxKey {
		return fmt.Sprintf("the key that starts %q has %d bytes, and the limit is %d; use a shorter key",
			e.start, e.keyLen, MaxKey)
	}
	return fmt.Sprintf("a value of key %q has %d bytes, and the limit is %d; emit it in pieces",
		e.start, e.valueLen, MaxValue)
}

var le = binary.LittleEndian

// firstBytes[n] selects the first n bytes of two little-endian words.
var firstBytes = func() (masks [16][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// load returns the first n bytes of b, where n is below 16, padded with zeros. It reads beyond them,
// within b's capacity, so that no branch depends on n.
func load(b []byte, n int) (lo, hi uint64) {
	mask := &firstBytes[n&15]
	wide := (*[16]byte)(b[:16])
	return le.Uint64(wide[:]) & mask[0], le.Uint64(wide[8:]) & mask[1]
}

// widen returns b if load can take it, and otherwise its copy in spare.
func widen(b []byte, spare *[16]byte) []byte {
	if cap(b) >= len(spare) {
		return b
	}
	return spare[:copy(spare[:], b)]
}
