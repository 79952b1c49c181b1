//go:build !noasm

package mem

import "unsafe"

// GetWords is Get for n 64-bit words. It returns them with the function that puts them back.
func (p *Pool) GetWords(n int) (words []uint64, put func() error, err error) {
	b, err := p.Get(8 * n)
	words = unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/8)
	return words, func() error { return p.Put(b) }, err
}
