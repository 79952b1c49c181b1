package text

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash"
	"io"
)

// ReadSize is how much is read at a time. It stays in the L2 cache until it has been scanned.
const ReadSize = 128 << 10

// usualLine is how far past a split's range the end of its last line is first looked for.
const usualLine = 256

// File is read by a Split. ReadAt fills p or fails.
type File interface {
	ReadAt(p []byte, offset int64) error
}

// Split reads the lines of a file that start within a range. The splits of consecutive ranges thus hold every byte
// once. A split looks for the start of a line only within its own range, so a giant line is read just twice.
type Split struct {
	Digest hash.Hash32 // if set, it is given every byte that is read

	file    File
	size    int64
	at, end int64
	done    bool
	// encoding is the file's encoding. overridden says that its byte order mark names a different one than the job
	// does.
	encoding   Encoding
	mark       []byte
	overridden bool
}

// NewSplit returns the split for the range from start up to end, or nil if no line starts there.
// A file whose byte order mark says UTF-16 or UTF-32 cannot be cut at a byte, so it belongs to its first split whole.
func NewSplit(file File, head []byte, encoding Encoding, size, start, end int64) (*Split, error) {
	s := &Split{file: file, size: size, at: start, end: end, done: size == 0}
	s.encoding, s.mark = encoding.orMarked(head)
	s.overridden = s.encoding.Name != encoding.Name
	switch isWide := len(s.mark) > 0 && s.encoding.charset != nil; {
	case isWide && start > 0:
		return nil, nil
	case isWide:
		s.end = size
	case start > 0:
		if found, err := s.findLine(); !found {
			return nil, err
		}
	}
	return s, nil
}

// ReadHead returns as much of a file's start as a byte order mark can take.
func ReadHead(file File, size int64) ([]byte, error) {
	head := make([]byte, min(size, longestMark))
	return head, file.ReadAt(head, 0)
}

func (s *Split) findLine() (found bool, err error) {
	buffer := make([]byte, min(ReadSize, s.end-s.at))
	for ; s.at < s.end; s.at += int64(len(buffer)) {
		buffer = buffer[:min(int64(len(buffer)), s.end-s.at)]
		if err := s.file.ReadAt(buffer, s.at-1); err != nil {
			return false, err
		}
		if i := bytes.IndexByte(buffer, '\n'); i >= 0 {
			s.at += int64(i)
			return true, nil
		}
	}
	return false, nil
}

// Reach returns where the split's range ends, or how far it has been read if that is further.
func (s *Split) Reach() int64 { return max(s.end, s.at) }

// Read reads the split's bytes as they are.
func (s *Split) Read(p []byte) (int, error) {
	if s.done {
		return 0, io.EOF
	}
	// Past the range, each read is as long as all those before it, so a split costs in proportion to its size.
	wanted := max(s.end-s.at, min(s.at-s.end, ReadSize)) + usualLine
	p = p[:min(int64(len(p)), s.size-s.at, wanted)]
	if err := s.file.ReadAt(p, s.at); err != nil {
		return 0, err
	}
	if last := max(s.end-1-s.at, 0); last < int64(len(p)) {
		if i := bytes.IndexByte(p[last:], '\n'); i >= 0 {
			p = p[:int(last)+i+1]
			s.done = true
		}
	}
	if s.Digest != nil {
		s.Digest.Write(p)
	}
	s.at += int64(len(p))
	s.done = s.done || s.at == s.size
	return len(p), nil
}

// FinishDigest adds the unread rest of the split to Digest, and then the split's end. So the digest does not depend on
// how much of the split the job has read.
func (s *Split) FinishDigest() error {
	if s.Digest == nil {
		return nil
	}
	_, err := io.Copy(io.Discard, s)
	s.Digest.Write(binary.LittleEndian.AppendUint64(nil, uint64(s.at)))
	return err
}

// Text returns what is left of the split as UTF-8 with no byte order mark.
func (s *Split) Text() io.Reader {
	s.at = max(s.at, int64(len(s.mark)))
	s.done = s.done || s.at == s.size
	if s.overridden && s.Digest != nil {
		s.Digest.Write(s.mark) // it lies outside the text, but decides how that is read
	}
	return s.encoding.decode(s, s.at)
}

// expectedSize returns about how many bytes are left to read.
func (s *Split) expectedSize() int64 { return min(max(s.end-s.at, 0)+usualLine, s.size) }

// newScanner returns a scanner whose tokens may have so many bytes. Its buffer starts no larger than the text is
// expected to be, since a job may have very many small files.
func newScanner(r io.Reader, expected int64, most int) *bufio.Scanner {
	scanner := bufio.NewScanner(filling{r})
	scanner.Buffer(make([]byte, min(expected+1, ReadSize, int64(most))), most)
	return scanner
}

// filling fills every buffer that it can. A Scanner searches all that it holds after each read, which
// on a long line takes linear time only if its buffer has doubled in between.
type filling struct{ io.Reader }

func (f filling) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = f.Reader.Read(p[n:])
		n += more
	}
	return n, err
}
