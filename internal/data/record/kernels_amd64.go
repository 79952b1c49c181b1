//go:build !noasm

package record

import "golang.org/x/sys/cpu"

func vectorised(recordSize int) bool {
	return cpu.X86.HasAVX2 && suitsVectors(recordSize)
}

func gather(dst, records []byte, entries []entry, indexMask uint64, size int) {
	if vectorised(size) {
		gatherAVX2(dst, records, entries, indexMask, size)
	} else {
		gatherGo(dst, records, entries, indexMask, size)
	}
}

func loadTyped(entries []entry, records []byte, size int, w *window, windowMask, indexMask uint64, ahead int) {
	if cpu.X86.HasAVX2 && size >= 8 {
		loadTypedAVX2(entries, records, size, w, windowMask, indexMask, ahead)
	} else {
		loadTypedGo(entries, records, size, w, windowMask, indexMask, ahead)
	}
}

func mergeRecords(m *Merger, dst []byte) int {
	l := m.layout
	mask, fits := l.headMask()
	if !vectorised(l.Size) || !fits {
		return mergeRecordsGo(m, dst)
	}
	return mergeAVX2(dst, m.tree.Nodes, m.cursors, l.Size, l.KeyOffset, mask.Hi, mask.Lo, m.typed)
}

//go:noescape
func extract(entries []entry, keys []byte, stride int, windowMask, first uint64)

//go:noescape
func spread(places *histogram, to, from []entry, d digit)

//go:noescape
func gatherAVX2(dst, records []byte, entries []entry, indexMask uint64, size int)

//go:noescape
func loadTypedAVX2(entries []entry, records []byte, size int, w *window, windowMask, indexMask uint64, ahead int)

//go:noescape
func mergeAVX2(
	dst []byte, nodes []Node, cursors []cursor, size, keyOffset int, maskHi, maskLo uint64, typed *[2]window,
) int
