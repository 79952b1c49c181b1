package runstore

import (
	"fmt"
	"io"
	"os"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/linkprobe"
)

// Range is a part of a blob.
type Range struct {
	Blob   BlobID
	Offset int64
	Length int
}

// Extent says where a Range's bytes are: in Bytes, or else in File or in Reader, starting at Offset.
type Extent struct {
	Bytes []byte
	File  *os.File
	// Reader must be read in whole pages, into memory that starts at a page.
	Reader io.ReaderAt
	Offset int64
	// Raw marks bytes that are not records. They must not be compressed, or used to choose a codec.
	Raw bool
}

// ProbeBlob is noise that every store serves from memory, so that fetching it measures the link alone.
const ProbeBlob BlobID = 0

// ProbeBytes returns how many bytes of ProbeBlob the store has served.
func (s *Store) ProbeBytes() int64 { return s.probeBytes.Load() }

// Index returns the runs of the group with the given Number, encoded for a peer. ParseIndex decodes them.
func (s *Store) Index(group uint32) ([]byte, error) {
	return appendIndex(nil, s.RunsWithin(groupOf(group))), nil
}

// Open finds a range for a peer.
func (s *Store) Open(r Range) (Extent, error) {
	length := int64(r.Length)
	if r.Blob == ProbeBlob && length <= linkprobe.NoiseSize {
		s.probeBytes.Add(length)
		return Extent{Bytes: linkprobe.Noise(), Raw: true}, nil
	}
	if _, k := s.InMemory(r.Blob); k != nil && r.Offset >= 0 && length > 0 && r.Offset <= k.length()-length {
		return Extent{Reader: keptRange{k, r.Offset, r.Offset + length}, Offset: r.Offset}, nil
	}
	memory, part, err := s.find(r)
	switch {
	case err != nil || memory != nil:
		return Extent{Bytes: memory}, err
	case s.disks.fs.Cold:
		return Extent{Reader: part, Offset: part.offset}, nil
	}
	file, err := part.file.Lend(part.offset, r.Length)
	return Extent{File: file, Offset: part.offset}, part.file.failedRead(err)
}

// Read reads a range for this worker into whole pages. Its bytes start at r.Offset modulo disk.Align.
func (s *Store) Read(r Range, pages []byte) error {
	memory, part, err := s.find(r)
	if err != nil || memory != nil {
		copy(pages[r.Offset%disk.Align:], memory)
		return err
	}
	return part.file.failedRead(part.file.ReadWithin(pages, part.offset, r.Length))
}

// InMemory returns a blob's bytes if it is in memory, or else its kept run. A blob on disk has neither.
func (s *Store) InMemory(id BlobID) ([]byte, *KeptRun) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if b := s.blobs[id]; b != nil {
		return b.memory, b.kept
	}
	return nil, nil
}

// find returns where a range is: in memory, or else in a part of one stripe.
func (s *Store) find(r Range) (memory []byte, part stripe, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	b := s.blobs[r.Blob]
	length := int64(r.Length)
	if b == nil {
		return nil, part, fmt.Errorf("no run has the id %016x", r.Blob)
	}
	index, skip := r.Offset/b.stripe, r.Offset%b.stripe
	switch {
	case r.Offset < 0 || length <= 0:
	case r.Offset <= int64(len(b.memory))-length:
		return b.memory[r.Offset:][:length], part, nil
	case index < int64(len(b.stripes)) && skip+length <= b.stripes[index].length:
		return nil, stripe{file: b.stripes[index].file, offset: b.stripes[index].offset + skip, length: length}, nil
	}
	return nil, part, fmt.Errorf("run %016x has no %d bytes in one piece at offset %d", r.Blob, r.Length, r.Offset)
}

// ReadAt is asked for whole pages of the stripe's file, and reads only the bytes that belong to the stripe.
func (s stripe) ReadAt(pages []byte, offset int64) (int, error) {
	from, to := max(offset, s.offset), min(offset+int64(len(pages)), s.offset+s.length)
	if err := s.file.ReadWithin(pages[disk.AlignDown(from-offset):], from, int(to-from)); err != nil {
		return 0, s.file.failedRead(err)
	}
	return len(pages), nil
}
