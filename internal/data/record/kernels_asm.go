//go:build (amd64 || arm64) && !noasm

package record

import "bytes"

// suitsVectors reports whether records are for the kernels, which copy 32 bytes at a time. With wider ones, the
// hardware's own prefetcher and memmove do as well.
func suitsVectors(recordSize int) bool { return recordSize >= 32 && recordSize <= 1024 }

var allOnes = bytes.Repeat([]byte{0xff}, CachedBytes)

// headMask returns the bits of a node that the key fills, if a kernel can load the whole key as one.
func (l Layout) headMask() (mask Node, fits bool) {
	if l.KeySize > CachedBytes || l.KeyOffset+CachedBytes > l.Size {
		return Node{}, false
	}
	return Head(0, allOnes[:l.KeySize]), true
}

//go:noescape
func prefetchKeys(entries []entry, keys []byte, indexMask uint64, stride int)
