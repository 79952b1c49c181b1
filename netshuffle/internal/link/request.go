package link

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"math"
)

// Sizes of a request's parts: the head, a span for each range, the signature.
const (
	HeadSize       = 10
	spanSize       = 20
	SignatureSize  = sha256.Size
	MaxRequestSize = HeadSize + MaxBatch*spanSize + SignatureSize
)

// Verb says what a request asks for.
type Verb uint8

// The requests.
const (
	Ping Verb = iota + 1
	GetIndex
	GetSpans
)

// Span is a range of a blob's bytes.
type Span struct {
	Blob   uint64
	Offset int64
	Length int
}

// Valid reports whether s is within the limits.
func (s Span) Valid() bool {
	return 0 <= s.Length && s.Length <= MaxRange && 0 <= s.Offset && s.Offset <= math.MaxInt64-MaxRange
}

// Request is one question to a peer.
type Request struct {
	Verb      Verb
	Group     uint32
	Allowance int // the bytes of data that may come before the first Pause
	Spans     []Span
}

// Append appends the signed request to dst, which must be empty.
func (r *Request) Append(dst []byte, signer *Signer) []byte {
	dst = append(dst, byte(r.Verb), byte(len(r.Spans)))
	dst = binary.LittleEndian.AppendUint32(dst, r.Group)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(r.Allowance))
	for _, span := range r.Spans {
		dst = binary.LittleEndian.AppendUint64(dst, span.Blob)
		dst = binary.LittleEndian.AppendUint64(dst, uint64(span.Offset))
		dst = binary.LittleEndian.AppendUint32(dst, uint32(span.Length))
	}
	return append(dst, signer.Sign(dst)...)
}

// RequestSize returns the whole length of the request that starts with head.
func RequestSize(head *[HeadSize]byte) (int, error) {
	verb := Verb(head[0])
	spans := int(head[1])
	if verb < Ping || verb > GetSpans || spans > MaxBatch {
		return 0, fmt.Errorf("%w: request %d for %d ranges", ErrMalformed, verb, spans)
	}
	return HeadSize + spans*spanSize + SignatureSize, nil
}

// Parse fills r from a message of the length that RequestSize gave.
func (r *Request) Parse(message []byte, signer *Signer) error {
	body := message[:len(message)-SignatureSize]
	if err := signer.Verify(body, message[len(body):]); err != nil {
		return err
	}
	r.Verb = Verb(body[0])
	r.Group = binary.LittleEndian.Uint32(body[2:])
	r.Spans = r.Spans[:0]
	r.Allowance = int(binary.LittleEndian.Uint32(body[6:]))
	for rest := body[HeadSize:]; len(rest) > 0; rest = rest[spanSize:] {
		span := Span{
			Blob:   binary.LittleEndian.Uint64(rest),
			Offset: int64(binary.LittleEndian.Uint64(rest[8:])),
			Length: int(binary.LittleEndian.Uint32(rest[16:])),
		}
		if !span.Valid() {
			return fmt.Errorf("%w: a request for %d bytes at %d", ErrMalformed, span.Length, span.Offset)
		}
		r.Spans = append(r.Spans, span)
	}
	return nil
}

// Signer authenticates the messages of one link. Both ends count them, so a
// message cannot be replayed, reordered or reflected.
type Signer struct {
	mac     hash.Hash
	count   uint64
	scratch [SignatureSize]byte
}

// NewSigner returns a Signer for the link whose handshake yielded key.
func NewSigner(key []byte) *Signer { return &Signer{mac: hmac.New(sha256.New, key)} }

// Sign returns the signature of the link's next message, good until the next call.
func (s *Signer) Sign(message []byte) []byte {
	s.count++
	s.mac.Reset()
	s.mac.Write(binary.LittleEndian.AppendUint64(s.scratch[:0], s.count))
	s.mac.Write(message)
	return s.mac.Sum(s.scratch[:0])
}

// Verify checks the signature of the link's next message.
func (s *Signer) Verify(message, signature []byte) error {
	if !hmac.Equal(s.Sign(message), signature) {
		return fmt.Errorf("%w: bad signature", ErrMalformed)
	}
	return nil
}
