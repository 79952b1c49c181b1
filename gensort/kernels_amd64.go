//go:build !noasm

package gensort

import (
	"golang.org/x/sys/cpu"
)

func maskWindows(dst, fields []byte) {
	count := len(dst) / RecordSize
	if !cpu.X86.HasAVX2 || count == 0 {
		maskWindowsGo(dst, fields)
		return
	}
	_ = fields[(count+lookahead)*fieldSize-1]
	maskWindowsAVX2(&dst[0], &fields[0], count, &binaryMask)
}

//go:noescape
func maskWindowsAVX2(dst, fields *byte, count int, mask *[RecordSize]byte)

func spellPayloads(dst []byte, random []uint128, number byte, p *payload) {
	if !cpu.X86.HasAVX2 || len(random) == 0 {
		spellPayloadsGo(dst, random, number, p)
		return
	}
	_ = dst[len(random)*RecordSize-1]
	spellPayloadsAVX2(&dst[0], &random[0], len(random), number, &p.template, &p.digitAt)
}

//go:noescape
func spellPayloadsAVX2(dst *byte, random *uint128, count int, number byte,
	template *[RecordSize]byte, digitAt *[64]byte)
