package record

import "encoding/binary"

// These loops, and histogram.move, touch every record. They are the plain Go twins of the assembly kernels, which add
// the prefetch instructions that Go lacks.

// extractGo makes entries from eight bytes at every stride of keys, with indexes from first on.
func extractGo(entries []entry, keys []byte, stride int, windowMask, first uint64) {
	for i := range entries {
		entries[i] = binary.BigEndian.Uint64(keys[i*stride:])&windowMask | (first + uint64(i))
	}
}

// loadTypedGo gives each entry the window w on its record. The last argument is how far ahead the assembly prefetches.
func loadTypedGo(entries []entry, records []byte, size int, w *window, windowMask, indexMask uint64, _ int) {
	for i, e := range entries {
		entries[i] = w.of(records[int(e&indexMask)*size:])&windowMask | e&indexMask
	}
}

// gatherGo fills dst with the records of the first entries.
func gatherGo(dst, records []byte, entries []entry, indexMask uint64, size int) {
	for i, e := range entries[:len(dst)/size] {
		copy(dst[i*size:(i+1)*size], records[int(e&indexMask)*size:])
	}
}

// mergeRecordsGo copies winners to dst until it is full or the winner's block ends, and returns the
// bytes copied. A source whose block has ended is left as the winner, for the caller to refill.
func mergeRecordsGo(m *Merger, dst []byte) (n int) {
	size := m.layout.Size
	for n < len(dst) {
		source, _ := m.tree.Winner()
		c := &m.cursors[source]
		n += copy(dst[n:n+size], c.block[c.at:])
		c.at += size
		if c.at == len(c.block) {
			break
		}
		if m.typed != nil {
			m.tree.Replace(m.head(source, c.block[c.at:]))
		} else {
			m.tree.Replace(Head(source, m.layout.PlainKey(c.block[c.at:])))
		}
	}
	return n
}
