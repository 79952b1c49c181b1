package mrjob

import (
	"bufio"
	"bytes"
	"hash"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readSize is how much is read at a time. It stays in the L2 cache until it has been scanned.
const readSize = 128 << 10

// fileReader is a file. ReadAt fills p or fails.
type fileReader interface {
	ReadAt(p []byte, offset int64) error
}

// splitReader reads the lines of a file that start within a range. The splits of consecutive ranges thus hold
// every byte once. None looks beyond its range for a line's start, so a giant line is read just twice.
type splitReader struct {
	file     fileReader
	size     int64
	at, end  int64
	markSize int // of the byte order mark, if the split starts with one
	done     bool
	digest   hash.Hash32 // if set, it is given every byte that is read
}

// newSplitReader returns the split for the range from start up to end, or nil if no line starts there.
// A file in UTF-16 cannot be cut at a byte, so it belongs to its first split whole.
func newSplitReader(file fileReader, size, start, end int64) (*splitReader, error) {
	s := &splitReader{file: file, size: size, at: start, end: end, done: size == 0}
	head := make([]byte, min(size, 3))
	if err := file.ReadAt(head, 0); err != nil {
		return nil, err
	}
	isUTF16 := bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
	switch {
	case start > 0 && isUTF16:
		return nil, nil
	case start > 0:
		if found, err := s.findLine(); !found {
			return nil, err
		}
	case isUTF16:
		s.end, s.markSize = size, utf16Mark
	case string(head) == "\ufeff":
		s.markSize = len(head)
	}
	return s, nil
}

const utf16Mark = 2

func (s *splitReader) findLine() (found bool, err error) {
	buffer := make([]byte, min(readSize, s.end-s.at))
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

// Offset returns how far into the file the split has been read.
func (s *splitReader) Offset() int64 { return s.at }

// Read reads the split's bytes as they are.
func (s *splitReader) Read(p []byte) (int, error) {
	if s.done {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), s.size-s.at, max(s.end-s.at, readSize))]
	if err := s.file.ReadAt(p, s.at); err != nil {
		return 0, err
	}
	if last := max(s.end-1-s.at, 0); last < int64(len(p)) {
		if i := bytes.IndexByte(p[last:], '\n'); i >= 0 {
			p, s.done = p[:int(last)+i+1], true
		}
	}
	if s.digest != nil {
		s.digest.Write(p)
	}
	s.at += int64(len(p))
	s.done = s.done || s.at == s.size
	return len(p), nil
}

// finishDigest adds what is left of the split, and where it ends, so that the digest does not depend on how much of
// it the job has read.
func (s *splitReader) finishDigest() error {
	if s.digest == nil {
		return nil
	}
	_, err := io.Copy(io.Discard, s)
	s.digest.Write(le.AppendUint64(nil, uint64(s.at)))
	return err
}

// Text returns what is left of the split as UTF-8 with no byte order mark.
func (s *splitReader) Text() io.Reader {
	if s.at == 0 && s.markSize == utf16Mark {
		return transform.NewReader(s, unicode.BOMOverride(transform.Nop))
	}
	s.at = max(s.at, int64(s.markSize))
	return s
}

// newScanner returns a scanner whose tokens may have so many bytes. Its buffer starts no larger than the text is
// expected to be, since a job may have very many small files.
func newScanner(r io.Reader, expected int64, most int) *bufio.Scanner {
	scanner := bufio.NewScanner(filling{r})
	scanner.Buffer(make([]byte, min(expected+1, readSize, int64(most))), most)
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
