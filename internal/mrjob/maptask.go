package mrjob

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mrjob/pairs"
	"github.com/dsort/dsort/internal/runstore"
)

const (
	// combineGrace is how long an attempt that has ended waits for Combine, in order to free its table.
	combineGrace = 200 * time.Millisecond
	// A table starts with room for a key in every denseKey bytes of the split, as far as denseBytes,
	// and in every sparseKey bytes from there on: the longer a text, the fewer of its words are new.
	denseKey, sparseKey = 8, 64
	denseBytes          = 4 << 20
)

// errFinished is the cause that ends an attempt which has succeeded.
var errFinished = errors.New("the task has finished")

func (r *runner) runMap(ctx context.Context, task *job.Task, memory taskMemory) (job.Outcome, error) {
	var s split
	if err := json.Unmarshal(task.Payload, &s); err != nil {
		return job.Outcome{}, err
	}
	if s.File < 0 || s.File >= len(r.documents) || s.Start < 0 || s.Start > s.End || s.End > r.site.Files[s.File].Size {
		return job.Outcome{}, errBadPlan
	}
	m := &mapTask{runner: r, task: task, split: s, memory: memory}
	m.gate.ctx, m.end = context.WithCancelCause(ctx)
	defer m.end(nil)
	// A change to the file explains any other failure.
	err := m.run()
	if err = cmp.Or(r.site.Files[s.File].Verify(), err); err != nil {
		if _, tooLong := errors.AsType[*pairs.SizeError](err); tooLong {
			err = &job.FatalError{Err: err}
		}
		return job.Outcome{}, fmt.Errorf("map task %d (%s): %w", task.ID.Index, r.describe(s), err)
	}
	return job.Outcome{Records: m.emitted, Bytes: s.End - s.Start, Data: binary.AppendUvarint(nil, uint64(m.longest))}, nil
}

func (r *runner) describe(s split) string {
	if s.End-s.Start == r.site.Files[s.File].Size {
		return r.documents[s.File]
	}
	return fmt.Sprintf("%s, bytes %d to %d", r.documents[s.File], s.Start, s.End)
}

// mapTask is an attempt at a map task.
type mapTask struct {
	*runner
	task   *job.Task
	split  split
	memory taskMemory
	gate   gate // to the store
	// end ends the gate's context. The first cause is the attempt's result.
	end context.CancelCauseFunc

	emitted int64
	longest int
}

func (m *mapTask) run() error {
	file, err := m.site.FS.Open(m.site.Files[m.split.File].Path)
	if err != nil {
		return err
	}
	lines, err := newSplitReader(source{m.gate.ctx, m.end, file, m.task.Meter}, m.site.Files[m.split.File].Size, m.split.Start, m.split.End)
	switch {
	case err != nil:
	case lines == nil:
		m.site.Store.AddRun(m.task.Attempt, nil)
	default:
		err = m.callMap(&Input{
			Name: m.documents[m.split.File], Document: m.split.File, split: lines, maxLine: m.memory.maxLine(), fail: m.end,
		})
	}
	return cmp.Or(err, file.Close())
}

func (m *mapTask) callMap(in *Input) error {
	size := m.split.End - m.split.Start
	table, err := pairs.NewTable(m.gate.ctx, pairs.Options{
		Memory: m.memory.table(), Partitions: m.reducers, Keys: int(min(size, denseBytes)/denseKey + size/sparseKey),
		Combine: m.job.Combine, Spill: m.spill, Failed: m.end,
	})
	if err != nil {
		return err
	}
	detach(func() error {
		err := m.job.Map(in, table.Add)
		if err == nil {
			m.emitted, err = table.Flush()
		}
		return err
	}, func(err error) { m.end(cmp.Or(err, errFinished)) })

	<-m.gate.ctx.Done()
	m.gate.awaitLast()
	if err = context.Cause(m.gate.ctx); errors.Is(err, errFinished) {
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

// spill adds a run to the store.
func (m *mapTask) spill(write func(pairs.Sink) error) error {
	return m.gate.pass(func() error {
		w, err := m.site.Store.NewWriter(m.task.Attempt, m.task.Meter)
		if err != nil {
			return err
		}
		sink := &runSink{Writer: w, slices: make([]runstore.Slice, 0, m.reducers)}
		if err := cmp.Or(write(sink), w.Close()); err != nil {
			return err
		}
		m.longest = max(m.longest, sink.longest)
		m.site.Store.AddRun(m.task.Attempt, sink.slices)
		return nil
	})
}

// runSink notes where a run's partitions lie.
type runSink struct {
	*runstore.Writer
	slices  []runstore.Slice
	longest int
}

func (s *runSink) EndPartition(longest int) error {
	slice, err := s.EndSlice()
	s.slices, s.longest = append(s.slices, slice), max(s.longest, longest)
	return err
}
