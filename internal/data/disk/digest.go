package disk

import (
	"context"
	"errors"
	"hash/crc32"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
)

// Digest tells different bytes apart, except in one case in 2^32. Zero means that no digest was taken.
type Digest uint64

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Add returns the digest with more bytes, which lie at offset. Pieces may be added in any order, but
// must be cut alike each time.
func (d Digest) Add(bytes []byte, offset int64) Digest {
	return d + Digest(uint64(crc32.Checksum(bytes, castagnoli))+1)*Digest(2*offset+1)
}

// Digester takes the digest of bytes that come in order, in pieces of any size. A nil Digester takes none.
type Digester struct{ crc uint32 }

func (d *Digester) add(bytes []byte) {
	if d != nil {
		d.crc = crc32.Update(d.crc, crc32.IEEETable, bytes)
	}
}

// Digest returns the digest of the bytes so far.
func (d *Digester) Digest() Digest {
	if d == nil {
		return 0
	}
	return Digest(d.crc) + 1
}

// Section is a range of a file.
type Section struct {
	Path         string
	Offset, Size int64
}

// digestStep is how much of a section is read at a time.
const digestStep = 1 << 20

// DigestOf reads a section back, and returns what a Digester would have made of its bytes.
func (d FS) DigestOf(ctx context.Context, section Section, m *meter.Meter) (_ Digest, err error) {
	buffer, err := mem.Alloc(digestStep)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, mem.Free(buffer)) }()
	f, err := d.Open(section.Path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	var digester Digester
	for at, end := section.Offset, section.Offset+section.Size; at < end; {
		// Direct I/O needs the buffer and the file to be aligned alike.
		piece := buffer[at%digestStep:]
		piece = piece[:min(int64(len(piece)), end-at)]
		if err := errors.Join(context.Cause(ctx), f.ReadAt(piece, at)); err != nil {
			return 0, err
		}
		digester.add(piece)
		at += int64(len(piece))
		m.Done.Add(int64(len(piece)))
	}
	return digester.Digest(), nil
}
