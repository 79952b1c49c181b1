package mrjob

import (
	"context"
	"errors"
	"fmt"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/jobs/mrjob/pairs"
	"github.com/dsort/dsort/internal/jobs/mrjob/readahead"
	"github.com/dsort/dsort/internal/jobs/mrjob/text"
)

// mapper calls Map on splits, for an attempt at a map task or at a sample task.
type mapper struct {
	*runner
	task   *job.Task
	memory taskMemory
	ctx    context.Context
	// end ends the context. The first cause is the attempt's result.
	end context.CancelCauseFunc

	input    *readahead.Reader
	decoder  *text.Decoder
	counters Counters
	// head is the start of the file that was opened last, so that its other splits need not read that again.
	head     []byte
	headFile int
}

func (r *runner) newMapper(ctx context.Context, task *job.Task, memory taskMemory) *mapper {
	ctx, end := context.WithCancelCause(ctx)
	return &mapper{
		runner: r, task: task, memory: memory, ctx: ctx, end: end,
		input:    readahead.New(ctx, r.site.FS, r.site.Files, task.Meter, memory.readAhead()),
		decoder:  &text.Decoder{Encoding: r.job.Encoding, MaxWindow: memory.maxWindow()},
		counters: Counters{fail: end},
	}
}

// cover reads ahead from the byte before the first split, which tells whether a line starts there, to a little past
// the last split, where its last line usually ends.
func (m *mapper) cover(first, last split) {
	m.input.Cover(readahead.Position{File: first.file, Offset: max(first.start-1, 0)},
		readahead.Position{File: last.file, Offset: last.end + text.ReadSize})
}

// open returns a split's lines, or nil if none starts in it.
func (m *mapper) open(s split) (*text.Split, error) {
	file := source{m, s.file}
	size := m.site.Files[s.file].Size
	if m.head == nil || m.headFile != s.file {
		head, err := text.ReadHead(file, size)
		if err != nil {
			return nil, err
		}
		m.head = head
		m.headFile = s.file
	}
	return text.NewSplit(file, m.head, m.job.Encoding, size, s.start, s.end)
}

func (m *mapper) mapSplit(file int, lines *text.Split, emit func(key, value []byte)) error {
	in := &Input{
		Name: m.documents[file], Document: file, Counters: &m.counters,
		Reader: text.Reader{
			Split: lines, Compression: text.CompressionOf(m.site.Files[file].Path), Decoder: m.decoder,
			MaxLine: m.memory.maxLine(), MaxWord: pairs.MaxKey, Fail: m.refuse,
		},
	}
	if err := m.job.Map(in, emit); err != nil {
		return err
	}
	return lines.FinishDigest()
}

// refuse fails the job because of its text. If a read has failed, that has already ended the attempt.
func (m *mapper) refuse(err error) {
	_, needsMemory := errors.AsType[*text.LimitError](err)
	m.end(&job.FatalError{Err: err, BadInput: !needsMemory})
}

// explain adds the task and the split to an attempt's failure. If the split's file has changed, it reports that change
// instead, as the likely cause.
func (m *mapper) explain(kind string, s split, err error) error {
	if changed := m.site.Files[s.file].Verify(); changed != nil {
		err = changed
	}
	if _, tooLong := errors.AsType[*pairs.SizeError](err); tooLong {
		err = &job.FatalError{Err: err}
	}
	if needs, ok := errors.AsType[*text.LimitError](err); ok {
		fits := func(t taskMemory) bool { return t.maxLine() >= needs.Line && t.maxWindow() >= needs.Window }
		err = fmt.Errorf("%w; %s", err, m.runner.memory.advise(fits))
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
	if err := s.attempt.input.ReadAt(p, readahead.Position{File: s.file, Offset: offset}); err != nil {
		s.attempt.end(err)
		return err
	}
	s.attempt.task.Meter.Done.Add(int64(len(p)))
	return nil
}
