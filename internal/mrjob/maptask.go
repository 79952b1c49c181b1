package mrjob

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mrjob/pairs"
	"github.com/dsort/dsort/internal/runstore"
	"github.com/dsort/dsort/internal/storage"
)

const (
	// combineGrace is how long an attempt that has ended waits for Combine, in order to free its table.
	combineGrace = 200 * time.Millisecond
	// A table starts with room for a key in every denseKey bytes of its input, as far as denseBytes,
	// and in every sparseKey bytes up to maxSplit: the longer a text, the fewer of its words are new.
	denseKey, sparseKey = 8, 64
	denseBytes          = 4 << 20
)

func (r *runner) runMap(ctx context.Context, task *job.Task, memory taskMemory) (job.Outcome, error) {
	m := &mapTask{runner: r, task: task, memory: memory}
	if err := json.Unmarshal(task.Payload, &m.splitRange); err != nil {
		return job.Outcome{}, err
	}
	if m.First < 0 || m.First >= m.End || m.End > r.splits.len() {
		return job.Outcome{}, errBadPlan
	}
	if r.site.Budget.Networked {
		m.digest = crc32.New(crc32.MakeTable(crc32.Castagnoli))
	}
	m.current.Store(int64(m.First))
	m.gate.ctx, m.end = context.WithCancelCause(ctx)
	defer m.end(nil)
	if err := m.run(); err != nil {
		return job.Outcome{}, m.explain(err)
	}
	longest := binary.AppendUvarint(nil, uint64(m.longest))
	outcome := job.Outcome{Records: m.emitted, Bytes: r.splits.bytes(m.splitRange), Data: longest}
	if m.digest != nil {
		first, last := r.splits.at(m.First).file, r.splits.at(m.End-1).file
		outcome.Digest, outcome.Input = storage.Digest(m.digest.Sum32())+1, r.documents[first]
		if last > first {
			outcome.Input += " or one of the files after it"
		}
	}
	return outcome, nil
}

// explain names the split at which the attempt failed. A change to its file explains any other failure.
func (m *mapTask) explain(err error) error {
	s := m.splits.at(splitID(m.current.Load()))
	if changed := m.site.Files[s.file].Verify(); changed != nil {
		err = changed
	}
	if _, tooLong := errors.AsType[*pairs.SizeError](err); tooLong {
		err = &job.FatalError{Err: err}
	}
	return fmt.Errorf("map task %d (%s): %w", m.task.ID.Index, m.describe(s), err)
}

func (r *runner) describe(s split) string {
	if s.end-s.start == r.site.Files[s.file].Size {
		return r.documents[s.file]
	}
	return fmt.Sprintf("%s, bytes %d to %d", r.documents[s.file], s.start, s.end)
}

// mapTask is an attempt at a map task.
type mapTask struct {
	*runner
	task *job.Task
	splitRange
	current atomic.Int64 // the id of the split being mapped
	memory  taskMemory
	gate    gate // to the store
	// end ends the gate's context. The first cause is the attempt's result.
	end context.CancelCauseFunc

	emitted int64
	longest int
	// digest proves, when a worker is lost and the task runs again, that it has read the same bytes.
	digest hash.Hash32
}

func (m *mapTask) run() error {
	size := min(m.splits.bytes(m.splitRange), maxSplit)
	table, err := pairs.NewTable(m.gate.ctx, pairs.Options{
		Memory: m.memory.table(), Partitions: m.reducers, Keys: int(min(size, denseBytes)/denseKey + size/sparseKey),
		Combine: m.job.Combine, Spill: m.spill, Failed: m.end,
	})
	if err != nil {
		return err
	}
	detach(func() error { return m.mapAll(table) }, m.end)
	<-m.gate.ctx.Done()
	m.gate.awaitLast()
	err = context.Cause(m.gate.ctx)
	if errors.Is(err, errFinished) {
		return nil
	}
	// Combine works in the table's own memory, which therefore stays for as long as that stalls.
	closed := make(chan error, 1)
	go func() { closed <- table.Close() }()
	select {
	case closeErr := <-closed:
		return errors.Join(err, closeErr)
	case <-time.After(combineGrace):
		return err
	}
}

// mapAll calls Map for each split in which a line starts.
func (m *mapTask) mapAll(table *pairs.Table) (err error) {
	files, decoder := m.site.Files, &decoder{maxWindow: m.memory.maxWindow()}
	input := &readAhead{
		ctx: m.gate.ctx, fs: m.site.FS, files: files, meter: m.task.Meter, pieceSize: m.memory.pieceSize(),
	}
	input.cover(m.splits.at(m.First), m.splits.at(m.End-1))
	for id := m.First; id < m.End; id++ {
		m.current.Store(int64(id))
		s := m.splits.at(id)
		lines, err := newSplitReader(source{m, input, s.file}, files[s.file].Size, s.start, s.end)
		if lines != nil {
			err = m.mapSplit(s.file, lines, decoder, table)
		}
		if err != nil {
			return err
		}
		if m.job.Combine != nil && !m.job.combinesSplits {
			table.Seal()
		}
		if id+1 == m.End || s.end == files[s.file].Size {
			err = errors.Join(input.leave(s.file), files[s.file].Verify())
		}
		if err != nil || m.gate.ctx.Err() != nil {
			return err
		}
	}
	m.emitted, err = table.Flush()
	return err
}

func (m *mapTask) mapSplit(file int, lines *splitReader, decoder *decoder, table *pairs.Table) error {
	lines.digest = m.digest
	in := &Input{
		Name: m.documents[file], Document: file, split: lines, format: compressionOf(m.site.Files[file].Path),
		decoder: decoder, onlyText: m.job.builtIn, maxLine: m.memory.maxLine(), fail: m.end,
	}
	if err := m.job.Map(in, table.Add); err != nil {
		return err
	}
	if in.words != nil && in.words.sawInvalid {
		m.warnedOfEncoding.Do(func() {
			m.site.Note("warning: " + in.Name + " is not all UTF-8, and its other bytes part words, as they do in " +
				"any such file; if it is in another encoding, convert it with iconv")
		})
	}
	return lines.finishDigest()
}

// source is an input file as an attempt reads it. A failed read ends the attempt.
type source struct {
	attempt *mapTask
	input   *readAhead
	file    int
}

func (s source) ReadAt(p []byte, offset int64) error {
	if err := s.input.read(p, position{s.file, offset}); err != nil {
		s.attempt.end(err)
		return err
	}
	s.attempt.task.Meter.Done.Add(int64(len(p)))
	return nil
}

// spill adds a run to the store.
func (m *mapTask) spill(expected int64, write func(pairs.Sink) error) error {
	return m.gate.pass(func() error {
		w, err := m.site.Store.NewWriter(m.task.Attempt, m.task.Meter, expected)
		if err != nil {
			return err
		}
		sink := &runSink{Writer: w}
		if err := errors.Join(write(sink), w.Close()); err != nil {
			return err
		}
		m.longest = max(m.longest, sink.longest)
		m.site.Store.AddRun(m.task.Attempt, w.Run())
		return nil
	})
}

// runSink notes where a run's partitions lie.
type runSink struct {
	*runstore.Writer
	longest int
}

func (s *runSink) EndPartition(longest int) error {
	s.longest = max(s.longest, longest)
	return s.EndSlice()
}
