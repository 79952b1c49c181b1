//go:build !(amd64 || arm64) || noasm

package record

var (
	extract      = extractGo
	loadTyped    = loadTypedGo
	spread       = (*histogram).move
	gather       = gatherGo
	mergeRecords = mergeRecordsGo
)

// prefetchKeys is only a hint, which plain Go cannot give.
func prefetchKeys([]entry, []byte, uint64, int) {}
