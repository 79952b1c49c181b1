//go:build !noasm

package recgen

import (
	"golang.org/x/sys/cpu"

	"github.com/dsort/dsort/internal/uint128"
)

func maskWindows(dst, fields []byte) {
	count := len(dst) / Size
	if !cpu.X86.HasAVX2 || count == 0 {
		maskWindowsGo(dst, fields)
		return
	}
	_ = fields[(count+lookahead)*fieldSize-1]
	maskWindowsAVX2(&dst[0], &fields[0], count, &binaryMask)
}

//go:noescape
func maskWindowsAVX2(dst, fields *byte, count int, mask *[Size]byte)

func spellPayloads(dst []byte, random []uint128.Uint128, number byte, p *payload) {
	if !cpu.X86.HasAVX2 || len(random) == 0 {
		spellPayloadsGo(dst, random, number, p)
		return
	}
	_ = dst[len(random)*Size-1]
	spellPayloadsAVX2(&dst[0], &random[0], len(random), number, &p.template, &p.digitAt)
}

//go:noescape
func spellPayloadsAVX2(dst *byte, random *uint128.Uint128, count int, number byte, template *[Size]byte, digitAt *[64]byte)
