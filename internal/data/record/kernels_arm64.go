//go:build !noasm

package record

var (
	extract   = extractGo
	loadTyped = loadTypedGo
	spread    = (*histogram).move
)

func gather(dst, records []byte, entries []entry, indexMask uint64, size int) {
	if suitsVectors(size) {
		gatherNEON(dst, records, entries, indexMask, size)
	} else {
		gatherGo(dst, records, entries, indexMask, size)
	}
}

func mergeRecords(m *Merger, dst []byte) int {
	l := m.layout
	mask, fits := l.headMask()
	if !suitsVectors(l.Size) || !fits || m.typed != nil {
		return mergeRecordsGo(m, dst)
	}
	return mergeNEON(dst, m.tree.Nodes, m.cursors, l.Size, l.KeyOffset, mask.Hi, mask.Lo)
}

//go:noescape
func gatherNEON(dst, records []byte, entries []entry, indexMask uint64, size int)

//go:noescape
func mergeNEON(dst []byte, nodes []Node, cursors []cursor, size, keyOffset int, maskHi, maskLo uint64) int
