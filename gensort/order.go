package gensort

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"github.com/dsort/dsort/internal/data/record"
)

// Format says how wide records are and how they are ordered. The zero Format is the benchmark's.
type Format struct {
	RecordSize int  `json:"record_size,omitzero"` // in bytes; 0 means 100
	KeySize    int  `json:"key_size,omitzero"`    // in bytes; 0 means 10
	KeyOffset  int  `json:"key_offset,omitzero"`  // bytes before the key
	IgnoreCase bool `json:"ignore_case,omitzero"` // compare A-Z as a-z

	// Key, in place of KeySize, KeyOffset and IgnoreCase, is typed keys as the Key of extsort.Options
	// has them: "8:i64le:desc,0:bytes4".
	Key string `json:"key,omitzero"`
}

// order compares records by key.
type order struct {
	record.Layout
	ignoreCase bool
	keys       record.Keys
}

func (f Format) order() (order, error) {
	layout, err := record.FromOptions(f.RecordSize, f.KeySize, f.KeyOffset, f.Key)
	if err != nil {
		return order{}, err
	}
	if f.IgnoreCase && f.Key != "" {
		return order{}, errors.New("a typed key has no letter case to ignore")
	}
	keys, err := layout.Keys()
	return order{layout, f.IgnoreCase, keys}, err
}

func (o *order) compare(a, b []byte) int {
	if !o.ignoreCase {
		return o.keys.Compare(a, b)
	}
	return slices.CompareFunc(o.PlainKey(a), o.PlainKey(b), func(x, y byte) int {
		return cmp.Compare(lower(x), lower(y))
	})
}

func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + ('a' - 'A')
	}
	return b
}

// count returns how many records are below the record before them, and how many equal it. prev is the record before
// the first.
func (o *order) count(prev, records []byte) (below, equal int64) {
	if !o.ignoreCase && o.Key == "" && o.KeySize >= 8 && o.KeySize <= 16 {
		return countTwoWords(o.PlainKey(prev), records[o.KeyOffset:], o.Size)
	}
	for rec := range slices.Chunk(records, o.Size) {
		switch o.compare(rec, prev) {
		case -1:
			below++
		case 0:
			equal++
		}
		prev = rec
	}
	return below, equal
}

// countTwoWords reads a key as its first and its last eight bytes, which may overlap. It does not
// branch on keys, as unsorted ones would defeat prediction.
func countTwoWords(prevKey, keys []byte, stride int) (below, equal int64) {
	tail := len(prevKey) - 8
	prevHi, prevLo := binary.BigEndian.Uint64(prevKey), binary.BigEndian.Uint64(prevKey[tail:])
	for at := 0; at < len(keys); at += stride {
		hi, lo := binary.BigEndian.Uint64(keys[at:at+8]), binary.BigEndian.Uint64(keys[at+tail:at+tail+8])
		diffLo, borrow := bits.Sub64(lo, prevLo, 0)
		diffHi, borrow := bits.Sub64(hi, prevHi, borrow)
		below += int64(borrow)
		if diffHi|diffLo == 0 {
			equal++
		}
		prevHi = hi
		prevLo = lo
	}
	return below, equal
}

// firstBelow returns the index of the first record that is below the one before it. There must be one.
func (o *order) firstBelow(prev, records []byte) (index int64) {
	for o.compare(records, prev) >= 0 {
		prev = records
		records = records[o.Size:]
		index++
	}
	return index
}
