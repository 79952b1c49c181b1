package link

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/dsort/dsort/netshuffle/internal/codec"
)

// Protocol is the ALPN name. It changes whenever the format does.
const Protocol = "dsort-shuffle/3"

// Limits, checked before anything is allocated or read.
const (
	MaxBatch   = 64
	MaxRange   = 4 << 20
	MaxIndex   = 16 << 20
	MaxMessage = 1024
)

// HeaderSize is the length of a frame's header.
const HeaderSize = 12

// ErrMalformed marks a message that breaks the format or a limit.
var ErrMalformed = errors.New("malformed shuffle message")

// FrameKind says what follows a header.
type FrameKind uint8

// A reply is any number of Wait, Data, Index, Loss and Pause frames, then End or Failure.
const (
	Data    FrameKind = iota + 1 // the next bytes of the requested ranges
	Index                        // a group's index, then its signature
	Wait                         // nothing: the sender is alive but busy
	End                          // nothing: the reply is whole
	Failure                      // a blob's id, then why it cannot be served
	Loss                         // nothing: the link has lost packets since its last Loss
	Pause                        // nothing: the allowance is used up, and the reply goes on after an Ack
)

// Header starts every frame of a reply.
type Header struct {
	Kind     FrameKind
	Method   codec.Method
	Stride   int // the record size that a column method used
	Size     int // of the payload once decoded
	WireSize int // of the payload as sent
}

// Plain returns the header for size bytes that go as they are.
func Plain(kind FrameKind, size int) Header {
	return Header{Kind: kind, Size: size, WireSize: size}
}

// Put writes h to the first HeaderSize bytes of dst.
func (h Header) Put(dst []byte) {
	dst[0] = byte(h.Kind)
	dst[1] = byte(h.Method)
	binary.LittleEndian.PutUint16(dst[2:], uint16(h.Stride))
	binary.LittleEndian.PutUint32(dst[4:], uint32(h.Size))
	binary.LittleEndian.PutUint32(dst[8:], uint32(h.WireSize))
}

// ParseHeader decodes a header and checks it against the limits.
func ParseHeader(src *[HeaderSize]byte) (Header, error) {
	h := Header{
		Kind:     FrameKind(src[0]),
		Method:   codec.Method(src[1]),
		Stride:   int(binary.LittleEndian.Uint16(src[2:])),
		Size:     int(binary.LittleEndian.Uint32(src[4:])),
		WireSize: int(binary.LittleEndian.Uint32(src[8:])),
	}
	if !h.valid() {
		return Header{}, fmt.Errorf("%w: a frame of kind %d and method %d claims %d bytes, sent as %d",
			ErrMalformed, h.Kind, h.Method, h.Size, h.WireSize)
	}
	return h, nil
}

func (h Header) valid() bool {
	if h.Method != codec.Raw {
		return h.Kind == Data && h.Method.Valid() && 0 < h.WireSize && h.WireSize < h.Size && h.Size <= codec.MaxFrame
	}
	if h.WireSize != h.Size {
		return false
	}
	switch h.Kind {
	case Data:
		return 0 < h.Size && h.Size <= MaxRange
	case Index:
		return 0 <= h.Size && h.Size <= MaxIndex
	case Wait, End, Loss, Pause:
		return h.Size == 0
	case Failure:
		return blobIDSize <= h.Size && h.Size <= blobIDSize+MaxMessage
	}
	return false
}

const blobIDSize = 8

// FailurePayload returns the payload of a Failure frame.
func FailurePayload(blob uint64, message string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, blob), message[:min(len(message), MaxMessage)]...)
}

// ParseFailure splits the payload of a Failure frame with a valid header.
func ParseFailure(payload []byte) (blob uint64, message string) {
	return binary.LittleEndian.Uint64(payload), string(payload[blobIDSize:])
}

// AckSize is the length of an Ack.
const AckSize = 6

const ackMark = 0x06

// Ack is the receiver's answer to Pause, End and Failure.
type Ack struct {
	Overflow  bool // since the last Ack, the receiver's own host has dropped packets that had reached it
	Allowance int  // the bytes of data that may come before the next Pause
}

// Append appends a to dst.
func (a Ack) Append(dst []byte) []byte {
	var overflow byte
	if a.Overflow {
		overflow = 1
	}
	return binary.LittleEndian.AppendUint32(append(dst, ackMark, overflow), uint32(a.Allowance))
}

// ParseAck decodes an Ack.
func ParseAck(src *[AckSize]byte) (Ack, error) {
	if src[0] != ackMark {
		return Ack{}, fmt.Errorf("%w: %#x where an acknowledgement was due", ErrMalformed, src[0])
	}
	return Ack{Overflow: src[1] != 0, Allowance: int(binary.LittleEndian.Uint32(src[2:]))}, nil
}
