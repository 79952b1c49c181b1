//go:build !amd64 || noasm

package gensort

func maskWindows(dst, fields []byte) { maskWindowsGo(dst, fields) }

func spellPayloads(dst []byte, random []uint128, number byte, p *payload) {
	spellPayloadsGo(dst, random, number, p)
}

func sumCRCs(records []byte, size int) uint64 { return sumCRCsGo(records, size) }
