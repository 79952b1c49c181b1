package mrjob

import (
	"bufio"
	"bytes"
	"hash"
	"io"
)

// readSize is how much is read at a time. It stays in the L2 cache until it has been scanned.
const readSize = 128 << 10

// usualLine is how far past a split's range the end of its last line is first looked for.
const usualLine = 256

// fileReader is a file. ReadAt fills p or fails.
type fileReader interface {
	ReadAt(p []byte, offset int64) error
}

// splitReader reads the lines of a file that start within a range. The splits of consecutive ranges thus hold
// every byte once. None looks beyond its range for a line's start, so a giant line is read just twice.
type splitReader struct {
	file    fileReader
	size    int64
	at, end int64
	done    bool
	digest  hash.Hash32 // if set, it is given every byte that is read
	// encoding is the file's. overridden says that its byte order mark names another than the job's.
	encoding   Encoding
	mark       []byte
	overridden bool
}

// newSplitReader returns the split for the range from start up to end, or nil if no line starts there.
// A file whose byte order mark says UTF-16 or UTF-32 cannot be cut at a byte, so it belongs to its first split whole.
func newSplitReader(file fileReader, head []byte, encoding Encoding, size, start, end int64) (*splitReader, error) {
	s := &splitReader{file: file, size: size, at: start, end: end, done: size == 0}
	s.encoding, s.mark = encoding.orMarked(head)
	s.overridden = s.encoding.name != encoding.name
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

// readHead returns as much of a file's start as a byte order mark can take.
func readHead(file fileReader, size int64) ([]byte, error) {
	head := make([]byte, min(size, longestMark))
	return head, file.ReadAt(head, 0)
}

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
	// Past the range, each read is as long as all those before it, so a split costs in proportion to its size.
	wanted := max(s.end-s.at, min(s.at-s.end, readSize)) + usualLine
	p = p[:min(int64(len(p)), s.size-s.at, wanted)]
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
	s.at = max(s.at, int64(len(s.mark)))
	s.done = s.done || s.at == s.size
	if s.overridden && s.digest != nil {
		s.digest.Write(s.mark) // it lies outside the text, but decides how that is read
	}
	return s.encoding.decode(s, s.at)
}

// expectedSize returns about how many bytes are left to read.
func (s *splitReader) expectedSize() int64 { return min(max(s.end-s.at, 0)+usualLine, s.size) }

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
