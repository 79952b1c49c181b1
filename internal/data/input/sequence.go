package input

import (
	"context"
	"fmt"
	"sort"
	"sync"

	"github.com/dsort/dsort/internal/data/disk"
)

// Sequence is a list of files read as their concatenation.
type Sequence struct {
	fs    disk.FS
	files []File
	ends  []int64
	// devices maps each disk.Device of the listing to this host's, which differs if the master has made the listing.
	devices sync.Map
}

// NewSequence returns the concatenation of files.
func NewSequence(fs disk.FS, files []File) *Sequence {
	s := &Sequence{fs: fs, files: files, ends: make([]int64, len(files))}
	var end int64
	for i, f := range files {
		end += f.Size
		s.ends[i] = end
	}
	return s
}

// extent is a range of one file.
type extent struct {
	file           *File
	offset, length int64
}

// extents returns the parts of files that make up a range of the sequence.
func (s *Sequence) extents(offset, length int64) ([]extent, error) {
	first := s.fileAt(offset)
	extents := make([]extent, 0, max(s.fileAt(offset+length-1)-first+1, 0))
	for i := first; length > 0; i++ {
		if i == len(s.files) || offset < 0 {
			return nil, fmt.Errorf("offset %d is outside the input", offset)
		}
		if n := min(length, s.ends[i]-offset); n > 0 {
			extents = append(extents, extent{&s.files[i], offset - (s.ends[i] - s.files[i].Size), n})
			offset += n
			length -= n
		}
	}
	return extents, nil
}

func (s *Sequence) fileAt(offset int64) int {
	return sort.Search(len(s.ends), func(i int) bool { return s.ends[i] > offset })
}

// DeviceAt returns the device that has a byte of the sequence, or zero past its end.
func (s *Sequence) DeviceAt(offset int64) disk.Device {
	if i := s.fileAt(offset); i < len(s.files) {
		return s.files[i].Device
	}
	return 0
}

// SequenceReader reads a sequence for one goroutine, and keeps the last file open. It must be closed.
type SequenceReader struct {
	sequence *Sequence
	fs       disk.FS
	random   bool
	input    *File
	file     Reader
}

// NewRandomReader returns a reader for small reads at scattered places.
func (s *Sequence) NewRandomReader(ctx context.Context) *SequenceReader {
	return &SequenceReader{sequence: s, fs: s.fs.Until(ctx), random: true}
}

// ReadAt fills p.
func (r *SequenceReader) ReadAt(p []byte, offset int64) error {
	extents, err := r.sequence.extents(offset, int64(len(p)))
	for i := 0; i < len(extents) && err == nil; i++ {
		err = r.read(p[:extents[i].length], extents[i])
		p = p[extents[i].length:]
	}
	return err
}

func (r *SequenceReader) read(p []byte, e extent) (err error) {
	if r.input != e.file {
		if err := r.Close(); err != nil {
			return err
		}
		if r.file, err = e.file.Open(r.fs, Access{Random: r.random}); err != nil {
			return e.file.explain(err)
		}
		r.input = e.file
	}
	return e.file.explain(r.file.ReadAt(p, e.offset))
}

// Close closes the open file.
func (r *SequenceReader) Close() error {
	if r.input == nil {
		return nil
	}
	r.input = nil
	return r.file.Close()
}
