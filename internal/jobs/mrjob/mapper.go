package mrjob

import (
	"context"
	"errors"
	"fmt"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/jobs/mrjob/pairs"
)

// mapper calls Map on splits, for an attempt at a map task or at a sample task.
type mapper struct {
	*runner
	task   *job.Task
	memory taskMemory
	ctx    context.Context
	// end ends the context. The first cause is the attempt's result.
	end context.CancelCauseFunc

	input    *readAhead
	decoder  *decoder
	counters Counters
	// head is the start of the file that was opened last, so that its other splits need not read that again.
	head     []byte
	headFile int
}

func (r *runner) newMapper(ctx context.Context, task *job.Task, memory taskMemory) *mapper {
	ctx, end := context.WithCancelCause(ctx)
	return &mapper{
		runner: r, task: task, memory: memory, ctx: ctx, end: end,
		input: &readAhead{
			ctx: ctx, fs: r.site.FS, files: r.site.Files, meter: task.Meter, pieceSize: memory.pieceSize(),
		},
		decoder: &decoder{encoding: r.job.Encoding, maxWindow: memory.maxWindow()}, counters: Counters{fail: end},
	}
}

// open returns a split's lines, or nil if none starts in it.
func (m *mapper) open(s split) (*splitReader, error) {
	file, size := source{m, s.file}, m.site.Files[s.file].Size
	if m.head == nil || m.headFile != s.file {
		head, err := readHead(file, size)
		if err != nil {
			return nil, err
		}
		m.head = head
		m.headFile = s.file
	}
	return newSplitReader(file, m.head, m.job.Encoding, size, s.start, s.end)
}

func (m *mapper) mapSplit(file int, lines *splitReader, emit func(key, value []byte)) error {
	in := &Input{
		Name: m.documents[file], Document: file, Counters: &m.counters,
		split: lines, format: compressionOf(m.site.Files[file].Path),
		decoder: m.decoder, maxLine: m.memory.maxLine(), fail: m.end,
	}
	if err := m.job.Map(in, emit); err != nil {
		return err
	}
	return lines.finishDigest()
}

// explain names the split at which the attempt failed. A change to its file explains any other failure.
func (m *mapper) explain(kind string, s split, err error) error {
	if changed := m.site.Files[s.file].Verify(); changed != nil {
		err = changed
	}
	if _, tooLong := errors.AsType[*pairs.SizeError](err); tooLong {
		err = &job.FatalError{Err: err}
	}
	if short, ok := errors.AsType[*memoryError](err); ok {
		err = fmt.Errorf("%w; %s", err, m.runner.memory.advise(short.fits))
	}
	return fmt.Errorf("%s task %d (%s): %w", kind, m.task.ID.Index, m.describe(s), err)
}

func (r *runner) describe(s split) string {
	if s.end-s.start == r.site.Files[s.file].Size {
		return r.documents[s.file]
	}
	return fmt.Sprintf("%s, bytes %d to %d", r.documents[s.file], s.start, s.end)
}

// source is an input file as an attempt reads it. A failed read ends the attempt.
type source struct {
	attempt *mapper
	file    int
}

func (s source) ReadAt(p []byte, offset int64) error {
	if err := s.attempt.input.read(p, position{s.file, offset}); err != nil {
		s.attempt.end(err)
		return err
	}
	s.attempt.task.Meter.Done.Add(int64(len(p)))
	return nil
}
