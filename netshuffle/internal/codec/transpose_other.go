//go:build !amd64 || noasm

package codec

func transpose(dst, src []byte, rows, columns int) { transposeGo(dst, src, rows, columns) }
