package record

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
)

// An entry stands for a record while it is sorted: a window of the key's bits above the record's
// index. Entries that compare as numbers are thus in stable key order, as far as the window tells.
// Where windows tie, they slide deeper into the key.
type entry = uint64

// keyReader makes the entries of one chunk.
type keyReader struct {
	Keys
	records   []byte
	indexBits int
	// typed has the window at each depth that the sort can reach. It is nil for a plain key.
	typed []window
}

func newKeyReader(records []byte, keys Keys) keyReader {
	k := keyReader{Keys: keys, records: records, indexBits: bits.Len(uint(len(records) / keys.layout.Size))}
	k.typed = k.windows(0, k.deeper(0))
	return k
}

func (k *keyReader) typedAt(depth int) *window { return &k.typed[uint32(depth)/uint32(k.deeper(0))] }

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
	if k.typed != nil {
		for i := range entries {
			entries[i] = uint64(first + i)
		}
		loadTyped(entries, k.records, k.layout.Size, &k.typed[0], mask, k.indexMask(), extractAhead)
		return
	}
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

const (
	// extractAhead is how many records ahead extract prefetches typed keys.
	extractAhead = 48
	// reloadAhead is how many keys reload prefetches at a time.
	reloadAhead = 32
)

// prefetch starts to load the entries' keys, at depth, into the cache.
func (k *keyReader) prefetch(entries []entry, depth int) {
	if k.typed == nil {
		prefetchKeys(entries, k.records[k.layout.KeyOffset+depth:], k.indexMask(), k.layout.Size)
		return
	}
	parts := k.typedAt(depth).parts
	for i := range parts {
		prefetchKeys(entries, k.records[parts[i].at:], k.indexMask(), k.layout.Size)
	}
}

// reload moves the windows of entries to depth.
func (k *keyReader) reload(entries []entry, depth int) {
	mask, indexMask := k.windowMask(depth), k.indexMask()
	if k.typed != nil {
		for w := k.typedAt(depth); len(entries) > 0; {
			batch := entries[:min(reloadAhead, len(entries))]
			if entries = entries[len(batch):]; len(entries) > 0 {
				k.prefetch(entries[:min(reloadAhead, len(entries))], depth)
			}
			loadTyped(batch, k.records, k.layout.Size, w, mask, indexMask, 0)
		}
		return
	}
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
	rec := func(e entry) []byte { return k.records[int(e&mask)*k.layout.Size:] }
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(k.compareFrom(rec(a), rec(b), depth), cmp.Compare(a&mask, b&mask))
	})
}
