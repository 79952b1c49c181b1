package mrjob

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mrjob/pairs"
)

// Input is one split of one file. Any failure to read it fails the task, whatever Map makes of that.
type Input struct {
	Name     string // as the user gave it
	Document int    // the file's place in the job's input
	Counters *Counters

	split    *splitReader
	format   compression
	decoder  *decoder
	onlyText bool
	maxLine  int
	fail     func(error)
	lines    *bufio.Scanner
	words    *wordScanner
}

// Read reads the split's bytes as they are.
func (in *Input) Read(p []byte) (int, error) { return in.split.Read(p) }

// Lines yields the split's lines without their ends.
func (in *Input) Lines() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if in.lines == nil {
			in.lines = newScanner(in.text(), in.split.size, in.maxLine+len("\r\n"))
		}
		for in.lines.Scan() && in.lines.Err() == nil {
			if !yield(in.lines.Bytes()) {
				return
			}
		}
		in.check(in.lines.Err(), "line", in.maxLine, "raise --memory, or lower --threads")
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
		in.words = newWordScanner(in.text(), in.split.size, pairs.MaxKey)
	}
	chunk, edges = in.words.Next()
	if chunk == nil {
		in.check(in.words.Err(), "word", pairs.MaxKey, "check that the file is text")
	}
	return chunk, edges
}

// text returns the split as UTF-8. A file with no bytes has no text, whatever its name says.
func (in *Input) text() io.Reader {
	var text io.Reader
	if in.format == uncompressed || in.split.size == 0 {
		text = in.split.Text()
	} else {
		var err error
		if text, err = in.decoder.open(in.format, in.split); err != nil {
			text = readerFunc(func([]byte) (int, error) { return 0, err })
		}
	}
	if in.onlyText {
		return refuseNUL(text)
	}
	return text
}

// check fails the job if a scanner has ended with an error. A failed read has failed the task before that.
func (in *Input) check(err error, unit string, limit int, advice string) {
	switch {
	case err == nil:
		return
	case errors.Is(err, bufio.ErrTooLong):
		err = fmt.Errorf("the %s around byte %d is longer than the limit of %s; %s",
			unit, in.split.Offset(), humanize.IBytes(uint64(limit)), advice)
	case in.format != uncompressed && !errors.Is(err, errNotText):
		err = in.decoder.explain(in.format, err)
	}
	in.fail(&job.FatalError{Err: err})
}
