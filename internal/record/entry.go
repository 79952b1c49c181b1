package record

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// An entry stands for a record while it is sorted: a window of the key's bits above the record's
// index. Entries that compare as numbers are thus in stable key order, as far as the window tells.
// Where windows tie, they slide deeper into the key.
type entry = uint64

// keyReader makes the entries of one chunk.
type keyReader struct {
	records   []byte
	layout    Layout
	indexBits int
}

func (k *keyReader) indexMask() uint64 { return 1<<k.indexBits - 1 }

// deeper returns where the window after the one at depth starts. It is past the key's end if
// the window at depth held the rest of the key.
func (k *keyReader) deeper(depth int) int { return depth + (64-k.indexBits)/8 }

// windowMask selects the key's bits from eight bytes read at depth.
func (k *keyReader) windowMask(depth int) uint64 {
	return ^(^uint64(0) >> (8 * min(k.layout.KeySize-depth, 8))) &^ k.indexMask()
}

// word reads eight bytes at a depth in a record's key. Those past the end of the chunk are zero.
func (k *keyReader) word(index uint64, depth int) uint64 {
	rest := k.records[int(index)*k.layout.Size+k.layout.KeyOffset+depth:]
	if len(rest) >= 8 {
		return binary.BigEndian.Uint64(rest)
	}
	var padded [8]byte
	copy(padded[:], rest)
	return binary.BigEndian.Uint64(padded[:])
}

// extract fills entries with the first windows of consecutive records.
func (k *keyReader) extract(entries []entry, first int) {
	mask := k.windowMask(0)
	keys := k.records[first*k.layout.Size+k.layout.KeyOffset:]
	whole := 0
	if len(keys) >= 8 {
		whole = min(len(entries), (len(keys)-8)/k.layout.Size+1)
		extract(entries[:whole], keys, k.layout.Size, mask, uint64(first))
	}
	for i := whole; i < len(entries); i++ {
		entries[i] = k.word(uint64(first+i), 0)&mask | uint64(first+i)
	}
}

// reloadAhead is how many keys reload asks for at a time.
const reloadAhead = 32

// prefetch asks for the keys of entries, at depth.
func (k *keyReader) prefetch(entries []entry, depth int) {
	prefetchKeys(entries, k.records[k.layout.KeyOffset+depth:], k.indexMask(), k.layout.Size)
}

// reload moves the windows of entries to depth.
func (k *keyReader) reload(entries []entry, depth int) {
	mask, indexMask := k.windowMask(depth), k.indexMask()
	for i, e := range entries {
		if next := i + reloadAhead; i%reloadAhead == 0 && next < len(entries) {
			k.prefetch(entries[next:min(next+reloadAhead, len(entries))], depth)
		}
		entries[i] = k.word(e&indexMask, depth)&mask | e&indexMask
	}
}

// varying returns the window bits in which some of entries differ from like.
func (k *keyReader) varying(entries []entry, like entry) (differ uint64) {
	for _, e := range entries {
		differ |= e ^ like
	}
	return differ &^ k.indexMask()
}

// compareSort orders entries whose keys agree before depth, in O(n log n) comparisons.
func (k *keyReader) compareSort(entries []entry, depth int) {
	mask := k.indexMask()
	key := func(e entry) []byte { return k.layout.Key(k.records[int(e&mask)*k.layout.Size:])[depth:] }
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(bytes.Compare(key(a), key(b)), cmp.Compare(a&mask, b&mask))
	})
}
