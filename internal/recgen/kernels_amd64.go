//go:build !noasm

package recgen

import "golang.org/x/sys/cpu"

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
