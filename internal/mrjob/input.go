package mrjob

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/mrjob/pairs"
	"github.com/dsort/dsort/internal/storage"
)

// Input is one split of one file. Any failure to read it fails the task, whatever Map makes of that.
type Input struct {
	Name     string // as the user gave it
	Document int    // the file's place in the job's input

	split   *splitReader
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
			in.lines = newLineScanner(in.split.Text(), in.maxLine)
		}
		for in.lines.Scan() && in.lines.Err() == nil {
			if !yield(in.lines.Bytes()) {
				return
			}
		}
		in.refuseLong(in.lines.Err(), "line", in.maxLine, "raise --memory, or lower --threads")
	}
}

// Words yields the split's longest runs of Unicode letters.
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
		in.words = newWordScanner(in.split.Text(), pairs.MaxKey)
	}
	if chunk, edges = in.words.Next(); chunk == nil {
		in.refuseLong(in.words.Err(), "word", pairs.MaxKey, "check that the file is text")
	}
	return chunk, edges
}

func (in *Input) refuseLong(err error, unit string, limit int, advice string) {
	if errors.Is(err, bufio.ErrTooLong) {
		in.fail(&job.FatalError{Err: fmt.Errorf("the %s around byte %d is longer than the limit of %s; %s",
			unit, in.split.Offset(), humanize.IBytes(uint64(limit)), advice)})
	}
}

// source is an input file as an attempt reads it: metered, and only while the attempt lasts.
type source struct {
	ctx   context.Context
	fail  func(error)
	file  *storage.File
	meter *meter.Meter
}

func (s source) ReadAt(p []byte, offset int64) error {
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	if err := s.meter.ReadWait.Time(1, func() error { return s.file.ReadAt(p, offset) }); err != nil {
		s.fail(err)
		return err
	}
	s.meter.ReadBytes.Add(int64(len(p)))
	s.meter.Done.Add(int64(len(p)))
	return nil
}
