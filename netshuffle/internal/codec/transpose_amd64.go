//go:build !noasm

package codec

import "golang.org/x/sys/cpu"

const (
	stripRows    = 32
	stripColumns = 8
)

// transposeStripAVX2 transposes 32 rows of at least 8 columns, from src, whose
// rows are columns bytes apart, to dst, whose rows are rows bytes apart.
//
//go:noescape
func transposeStripAVX2(dst, src *byte, rows, columns int)

func transpose(dst, src []byte, rows, columns int) {
	if !cpu.X86.HasAVX2 || rows < stripRows || columns < stripColumns {
		transposeGo(dst, src, rows, columns)
		return
	}
	dst = dst[:rows*columns]
	src = src[:rows*columns]
	for r := 0; r < rows; r += stripRows {
		first := min(r, rows-stripRows) // the last strip overlaps the one before
		transposeStripAVX2(&dst[first], &src[first*columns], rows, columns)
	}
}
