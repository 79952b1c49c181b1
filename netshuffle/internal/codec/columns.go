package codec

import "bytes"

// The column codec cuts a frame into tiles. It reads a tile as rows of one
// record each, and stores every column (byte i of all rows) behind a tag,
// then the bytes that fill no whole row.
//
// Tiles stand alone, so records need not start where a tile does: that only
// rotates the columns. A tile is as long as a run's block, so that the
// checksum and padding between blocks never shift rows within one.
const (
	tileSize  = 64 << 10
	maxPacked = MaxFrame + MaxFrame/tileSize*MaxStride
)

const (
	tagPlain    = iota // a byte for each row
	tagConstant        // one byte for all rows
	tagRepeat          // nothing: the column equals the one before
	tagAlphabet        // 16 symbols, then as tagNibbles
	tagNibbles         // half a byte for each row, indexing the last alphabet
)

type columnCoder struct {
	tile     [tileSize]byte // transposed
	packed   [maxPacked]byte
	alphabet alphabet
}

func (c *columnCoder) pack(src []byte, stride int) []byte {
	out := c.packed[:0]
	c.alphabet.reset()
	for ; len(src) > 0; src = src[min(len(src), tileSize):] {
		tile := src[:min(len(src), tileSize)]
		rows := len(tile) / stride
		transpose(c.tile[:], tile, rows, stride)
		var previous []byte
		for start := 0; start < rows*stride; start += rows {
			column := c.tile[start : start+rows]
			out = c.packColumn(out, column, previous)
			previous = column
		}
		out = append(out, tile[rows*stride:]...)
	}
	return out
}

func (c *columnCoder) packColumn(out, column, previous []byte) []byte {
	switch {
	case bytes.Equal(column, previous):
		return append(out, tagRepeat)
	case bytes.Equal(column[1:], column[:len(column)-1]):
		return append(out, tagConstant, column[0])
	case worthNibbles(column):
		if packed, ok := c.alphabet.pack(append(out, tagNibbles), column); ok {
			return packed
		}
		if c.alphabet.learn(column) {
			out, _ = c.alphabet.pack(append(append(out, tagAlphabet), c.alphabet.symbols[:]...), column)
			return out
		}
	}
	return append(append(out, tagPlain), column...)
}

func (c *columnCoder) unpack(dst, packed []byte, stride int) error {
	c.alphabet.reset()
	for ; len(dst) > 0; dst = dst[min(len(dst), tileSize):] {
		tile := dst[:min(len(dst), tileSize)]
		rows := len(tile) / stride
		var previous []byte
		for start := 0; start < rows*stride; start += rows {
			column := c.tile[start : start+rows]
			used := c.unpackColumn(column, previous, packed)
			if used == 0 {
				return ErrCorrupt
			}
			packed = packed[used:]
			previous = column
		}
		transpose(tile, c.tile[:], stride, rows)
		tail := tile[rows*stride:]
		if copy(tail, packed) < len(tail) {
			return ErrCorrupt
		}
		packed = packed[len(tail):]
	}
	if len(packed) > 0 {
		return ErrCorrupt
	}
	return nil
}

// unpackColumn returns how many bytes of packed it used, or 0 if they are corrupt.
func (c *columnCoder) unpackColumn(column, previous, packed []byte) int {
	if len(packed) == 0 {
		return 0
	}
	tag := packed[0]
	body := packed[1:]
	half := (len(column) + 1) / 2
	switch {
	case tag == tagPlain && len(body) >= len(column):
		return 1 + copy(column, body)
	case tag == tagConstant && len(body) >= 1:
		column[0] = body[0]
		for filled := 1; filled < len(column); filled *= 2 {
			copy(column[filled:], column[:filled])
		}
		return 2
	case tag == tagRepeat && previous != nil:
		copy(column, previous)
		return 1
	case tag == tagAlphabet && len(body) >= alphabetSize+half:
		c.alphabet.symbols = [alphabetSize]byte(body)
		c.alphabet.unpack(column, body[alphabetSize:])
		return 1 + alphabetSize + half
	case tag == tagNibbles && len(body) >= half:
		c.alphabet.unpack(column, body)
		return 1 + half
	}
	return 0
}
