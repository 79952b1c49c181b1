// Package text turns a split of a file into lines or words of UTF-8.
//
// The bytes pass through up to four steps: a Split cuts the file at the ends of lines, a Decoder decompresses it, an
// Encoding converts or checks it, and a Reader scans it.
package text

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/dustin/go-humanize"
)

// usualRatio is about how many times longer text is than its compressed form.
const usualRatio = 4

// Reader reads one split of one file.
type Reader struct {
	Split       *Split
	Compression Compression
	Decoder     *Decoder
	// The most bytes in a line and in a word.
	MaxLine, MaxWord int
	// Fail is told why the lines or the words have ended early.
	Fail func(error)

	lines *bufio.Scanner
	words *wordScanner
}

// LimitError says that the input may be good, but needs more memory than the reader was allowed.
type LimitError struct {
	problem string
	// Line and Window are values of Reader.MaxLine and Decoder.MaxWindow that are worth trying. One of them is zero.
	Line   int
	Window uint64
}

func (e *LimitError) Error() string { return e.problem }

// Read reads the split's bytes as they are.
func (in *Reader) Read(p []byte) (int, error) { return in.Split.Read(p) }

// Lines yields the split's lines without their ends.
func (in *Reader) Lines() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if in.lines == nil {
			in.lines = newScanner(in.text(), in.expectedSize(), in.MaxLine+len("\r\n"))
		}
		for in.lines.Scan() && in.lines.Err() == nil {
			if !yield(in.lines.Bytes()) {
				return
			}
		}
		err := in.lines.Err()
		if errors.Is(err, bufio.ErrTooLong) {
			in.Fail(&LimitError{problem: in.tooLong("line", in.MaxLine), Line: 2 * in.MaxLine})
		} else {
			in.check(err)
		}
	}
}

// Words yields the split's words. See wordScanner.
func (in *Reader) Words() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for text, edges := in.moreWords(); text != nil; text, edges = in.moreWords() {
			for i := 1; i < len(edges); i += 2 {
				if !yield(text[edges[i-1]:edges[i]]) {
					return
				}
			}
		}
	}
}

func (in *Reader) moreWords() (chunk []byte, edges []uint32) {
	if in.words == nil {
		in.words = newWordScanner(in.text(), in.expectedSize(), in.MaxWord)
	}
	chunk, edges = in.words.Next()
	if chunk != nil {
		return chunk, edges
	}
	if err := in.words.Err(); errors.Is(err, bufio.ErrTooLong) {
		in.Fail(errors.New(in.tooLong("word", in.MaxWord) + "; check that the file is text"))
	} else {
		in.check(err)
	}
	return nil, nil
}

// text returns the split as UTF-8. A file with no bytes has no text, whatever its name says.
func (in *Reader) text() io.Reader {
	switch {
	case in.Split.size == 0:
		return in.Split
	case in.Compression == Uncompressed:
		return in.Split.Text()
	}
	text, err := in.Decoder.open(in.Compression, in.Split)
	if err != nil {
		return readerFunc(func([]byte) (int, error) { return 0, err })
	}
	return text
}

// expectedSize returns about how long the text is, for sizing a buffer.
func (in *Reader) expectedSize() int64 {
	if in.Compression != Uncompressed {
		return usualRatio * in.Split.size
	}
	return in.Split.expectedSize()
}

func (in *Reader) tooLong(unit string, limit int) string {
	return fmt.Sprintf("the %s around byte %d is longer than the limit of %s",
		unit, in.Split.at, humanize.IBytes(uint64(limit)))
}

// check reports the error with which a scanner has ended, if there is one.
func (in *Reader) check(err error) {
	if err == nil {
		return
	}
	if in.Compression != Uncompressed {
		err = in.Decoder.explain(in.Compression, err)
	}
	in.Fail(err)
}
