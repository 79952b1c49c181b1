package mrjob

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/jobs/mrjob/pairs"
)

// Input is one split of one file. Any failure to read it fails the task, whatever Map makes of that.
type Input struct {
	Name     string // as the user gave it
	Document int    // the file's place in the job's input
	Counters *Counters

	split   *splitReader
	format  compression
	decoder *decoder
	maxLine int
	fail    func(error)
	lines   *bufio.Scanner
	words   *wordScanner
}

// Read reads the split's bytes as they are.
func (in *Input) Read(p []byte) (int, error) { return in.split.Read(p) }

// Lines yields the split's lines without their ends.
func (in *Input) Lines() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if in.lines == nil {
			in.lines = newScanner(in.text(), in.expectedSize(), in.maxLine+len("\r\n"))
		}
		for in.lines.Scan() && in.lines.Err() == nil {
			if !yield(in.lines.Bytes()) {
				return
			}
		}
		err := in.lines.Err()
		if errors.Is(err, bufio.ErrTooLong) {
			in.fail(&job.FatalError{Err: &memoryError{
				problem: in.tooLong("line", in.maxLine),
				fits:    func(m taskMemory) bool { return m.maxLine() >= 2*in.maxLine },
			}})
		} else {
			in.check(err)
		}
	}
}

// Words yields the split's words. See wordScanner.
func (in *Input) Words() iter.Seq[[]byte] {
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

func (in *Input) moreWords() (chunk []byte, edges []uint32) {
	if in.words == nil {
		in.words = newWordScanner(in.text(), in.expectedSize(), pairs.MaxKey)
	}
	chunk, edges = in.words.Next()
	if chunk != nil {
		return chunk, edges
	}
	if err := in.words.Err(); errors.Is(err, bufio.ErrTooLong) {
		tooLong := errors.New(in.tooLong("word", pairs.MaxKey) + "; check that the file is text")
		in.fail(&job.FatalError{Err: tooLong, BadInput: true})
	} else {
		in.check(err)
	}
	return nil, nil
}

// text returns the split as UTF-8. A file with no bytes has no text, whatever its name says.
func (in *Input) text() io.Reader {
	switch {
	case in.split.size == 0:
		return in.split
	case in.format == uncompressed:
		return in.split.Text()
	}
	text, err := in.decoder.open(in.format, in.split)
	if err != nil {
		return readerFunc(func([]byte) (int, error) { return 0, err })
	}
	return text
}

// expectedSize returns about how long the text is, for sizing a buffer.
func (in *Input) expectedSize() int64 {
	if in.format != uncompressed {
		return compressedCost * in.split.size
	}
	return in.split.expectedSize()
}

func (in *Input) tooLong(unit string, limit int) string {
	return fmt.Sprintf("the %s around byte %d is longer than the limit of %s",
		unit, in.split.Offset(), humanize.IBytes(uint64(limit)))
}

// check fails the job if a scanner has ended with an error. A failed read has failed the task before that.
func (in *Input) check(err error) {
	if err == nil {
		return
	}
	if in.format != uncompressed {
		err = in.decoder.explain(in.format, err)
	}
	_, needsMemory := errors.AsType[*memoryError](err)
	in.fail(&job.FatalError{Err: err, BadInput: !needsMemory})
}
