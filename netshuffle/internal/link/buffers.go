package link

import "github.com/valyala/bytebufferpool"

// Buffers lends buffers of one size. That size must be a power of two, or the library would round it up. A buffer of
// over 32 KiB starts at a page, as direct I/O needs, because Go gives large objects pages of their own.
type Buffers struct {
	Size int
	pool bytebufferpool.Pool
}

// Buffer is memory that is taken from its pool at its first use, so that a path that needs none takes none.
type Buffer struct {
	From  *Buffers
	taken *bytebufferpool.ByteBuffer
}

// Bytes returns the whole buffer.
func (b *Buffer) Bytes() []byte {
	if b.taken == nil {
		b.taken = b.From.pool.Get()
		if cap(b.taken.B) < b.From.Size {
			b.taken.B = make([]byte, b.From.Size)
		}
		// The library learns which buffers to keep from their lengths, so the length is always the full size.
		b.taken.B = b.taken.B[:b.From.Size]
	}
	return b.taken.B
}

// Release returns the memory to its pool. The next call of Bytes takes new memory.
func (b *Buffer) Release() {
	if b.taken != nil {
		b.From.pool.Put(b.taken)
		b.taken = nil
	}
}
