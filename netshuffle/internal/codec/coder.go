package codec

import (
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

const (
	// MaxFrame is the most that one call encodes or decodes.
	MaxFrame = 256 << 10
	// MaxStride is the largest record for which columns are tried. Above it a
	// tile holds too few rows to gain from them.
	MaxStride = 2048
	// CoderMemory bounds what a Coder holds once it has used every method.
	CoderMemory = 2_000_000
)

// ErrCorrupt marks a frame that does not decode to the size that it claims.
var ErrCorrupt = errors.New("corrupt compressed frame")

// Method is a way to encode a frame. Its values are part of the wire format.
type Method uint8

// The methods. Those with columns regroup fixed-width records first.
const (
	Raw Method = iota
	S2
	Zstd
	ColumnsS2
	ColumnsZstd
	methodCount
)

// Valid reports whether m is a known method.
func (m Method) Valid() bool { return m < methodCount }

func (m Method) String() string {
	return [...]string{"raw", "s2", "zstd", "columns+s2", "columns+zstd"}[m]
}

func (m Method) usesColumns() bool { return m == ColumnsS2 || m == ColumnsZstd }
func (m Method) usesZstd() bool    { return m == Zstd || m == ColumnsZstd }

// Coder encodes and decodes frames, one at a time. Its zero value is ready,
// and takes memory only for the methods that it is asked for.
type Coder struct {
	columns  *columnCoder
	output   []byte
	zEncoder *zstd.Encoder
	zDecoder *zstd.Decoder
}

// Encode returns src encoded, in memory that the next call reuses. Column
// methods need a stride from 1 to MaxStride.
func (c *Coder) Encode(method Method, stride int, src []byte) []byte {
	if c.output == nil {
		c.output = make([]byte, s2.MaxEncodedLen(maxPacked))
	}
	if method.usesColumns() {
		src = c.columnCoder().pack(src, stride)
	}
	if method.usesZstd() {
		return c.zstdEncoder().EncodeAll(src, c.output[:0])
	}
	return s2.EncodeSnappy(c.output, src)
}

// Decode fills dst, whose length is that of the original, from src.
func (c *Coder) Decode(method Method, stride int, dst, src []byte) error {
	if !method.usesColumns() {
		decoded, err := c.decompress(method, dst, src)
		if err == nil && len(decoded) != len(dst) {
			return ErrCorrupt
		}
		return err
	}
	if stride < 1 || stride > MaxStride {
		return ErrCorrupt
	}
	packed, err := c.decompress(method, c.columnCoder().packed[:], src)
	if err != nil {
		return err
	}
	return c.columns.unpack(dst, packed, stride)
}

// decompress fills the start of room, and refuses a frame that needs more.
func (c *Coder) decompress(method Method, room, src []byte) (decoded []byte, err error) {
	room = room[:0:len(room)]
	if method.usesZstd() {
		decoded, err = c.zstdDecoder().DecodeAll(src, room)
	} else if size, sizeErr := s2.DecodedLen(src); sizeErr != nil || size > cap(room) {
		return nil, ErrCorrupt
	} else {
		decoded, err = s2.Decode(room, src)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	if len(decoded) > cap(room) {
		return nil, ErrCorrupt
	}
	if len(decoded) > 0 && &decoded[0] != &room[:1][0] {
		decoded = append(room, decoded...) // zstd moves its output when it wants slack
	}
	return decoded, nil
}

func (c *Coder) columnCoder() *columnCoder {
	if c.columns == nil {
		c.columns = new(columnCoder)
	}
	return c.columns
}

func (c *Coder) zstdEncoder() *zstd.Encoder {
	if c.zEncoder == nil {
		c.zEncoder = must(zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(MaxFrame/2),
			zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false)))
	}
	return c.zEncoder
}

func (c *Coder) zstdDecoder() *zstd.Decoder {
	if c.zDecoder == nil {
		c.zDecoder = must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderMaxMemory(maxPacked), zstd.WithDecodeAllCapLimit(true)))
	}
	return c.zDecoder
}

// must is for constructors that fail only on bad options, which are constant here.
func must[T *zstd.Encoder | *zstd.Decoder](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
