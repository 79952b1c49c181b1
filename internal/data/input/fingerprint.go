package input

import (
	"context"
	"errors"
	"fmt"

	"github.com/dsort/dsort/internal/parallel"
)

// A fingerprint covers this many pieces of the input, of this many bytes each. The pieces are evenly spread, so they
// cover all of a small input.
const (
	fingerprintPieces     = 32
	fingerprintPieceBytes = 4096
)

// Fingerprint is a hash of a sample of the input's bytes and of their positions. Unlike a checksum of records, it
// changes with the order of the records. The fingerprints of an input's parts add up to that of the whole input, so
// it does not depend on how the input is divided among files, workers or tasks.
type Fingerprint uint64

func (f Fingerprint) String() string { return fmt.Sprintf("%016x", uint64(f)) }

// Part is a range of a sequence, with its place in the whole input of a job.
type Part struct {
	Offset, Length int64 // in the sequence
	// Position is the offset of the range in the whole input, which has Total bytes.
	Position, Total int64
}

// Fingerprint reads the sampled pieces that lie in a part of the sequence, and returns the part's fingerprint.
func (s *Sequence) Fingerprint(ctx context.Context, part Part) (sum Fingerprint, err error) {
	reader := s.NewRandomReader(ctx)
	defer func() { err = errors.Join(err, reader.Close()) }()
	buffer := make([]byte, fingerprintPieceBytes)
	for i := range fingerprintPieces {
		start, next := parallel.Share(part.Total, fingerprintPieces, i)
		end := min(start+fingerprintPieceBytes, next, part.Position+part.Length)
		start = max(start, part.Position)
		if start >= end {
			continue
		}
		piece := buffer[:end-start]
		if err := reader.ReadAt(piece, part.Offset+start-part.Position); err != nil {
			return 0, err
		}
		for j, b := range piece {
			sum += hashByte(start+int64(j), b)
		}
	}
	return sum, nil
}

// hashByte mixes a byte with its position, by the finalizer of SplitMix64. Result files keep fingerprints, so this
// function and the choice of pieces must never change.
func hashByte(position int64, b byte) Fingerprint {
	x := uint64(position)<<8 | uint64(b)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return Fingerprint(x ^ x>>31)
}
