//go:build !noasm

package mem

import "unsafe"

// AllocWords is Alloc for n 64-bit words. It returns them with the function that frees them.
func AllocWords(n int) (words []uint64, free func() error, err error) {
	b, err := Alloc(8 * n)
	words = unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/8)
	return words, func() error { return Free(b) }, err
}
