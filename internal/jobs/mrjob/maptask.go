package mrjob

import (
	"context"
	"encoding/json"
	"errors"
	"hash"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/jobs/mrjob/pairs"
)

const (
	// combineGrace is how long an attempt that has ended waits for a call of Combine or Partition to return, so that it
	// can free its table.
	combineGrace = 200 * time.Millisecond
	// A table starts with room for one key in every denseKey bytes of the first denseBytes of input, plus one in every
	// sparseKey bytes up to maxSplit. The longer a text is, the fewer of its words are new.
	denseKey   = 8
	sparseKey  = 64
	denseBytes = 4 << 20
)

func (r *runner) runMap(ctx context.Context, task *job.Task, memory taskMemory) (job.Outcome, error) {
	m := &mapTask{mapper: r.newMapper(ctx, task, memory)}
	defer m.end(nil)
	if err := json.Unmarshal(task.Payload, &m.splitRange); err != nil {
		return job.Outcome{}, err
	}
	if m.First < 0 || m.First >= m.End || m.End > r.splits.len() {
		return job.Outcome{}, errBadPlan
	}
	if r.site.Budget.Networked || r.resumable {
		m.digest = crc32.New(crc32.MakeTable(crc32.Castagnoli))
	}
	m.current.Store(int64(m.First))
	m.gate.ctx = m.ctx
	if err := m.run(); err != nil {
		return job.Outcome{}, m.explain("map", r.splits.at(splitID(m.current.Load())), err)
	}
	outcome := job.Outcome{
		Records: m.emitted, Bytes: r.splits.bytes(m.splitRange), Counters: m.counters.values(),
		Data: m.summary.encode(),
	}
	if m.digest != nil {
		first, last := r.splits.at(m.First).file, r.splits.at(m.End-1).file
		outcome.Digest = disk.Digest(m.digest.Sum32()) + 1
		outcome.Input = r.documents[first]
		if last > first {
			outcome.Input += " or one of the files after it"
		}
	}
	return outcome, nil
}

// mapTask is an attempt at a map task.
type mapTask struct {
	*mapper
	splitRange
	current atomic.Int64 // the id of the split being mapped
	gate    gate         // guards the store

	emitted int64
	summary mapSummary
	// digest proves, when the task runs again after a loss or in a resumed job, that it has read the same bytes.
	// The names that Map sees need no digest, because the plan fixes them.
	digest hash.Hash32
}

func (m *mapTask) run() error {
	partition, err := m.partitioner()
	if err != nil {
		return err
	}
	size := min(m.splits.bytes(m.splitRange), maxSplit)
	table, err := pairs.NewTable(m.ctx, pairs.Options{
		Memory: m.memory.table(), Partitions: m.reducers, Keys: int(min(size, denseBytes)/denseKey + size/sparseKey),
		Combine: m.job.Combine, Partition: partition, Spill: m.spill, Failed: m.end,
	})
	if err != nil {
		return err
	}
	detach(func() error { return m.mapAll(table) }, m.end)
	<-m.ctx.Done()
	m.gate.awaitLast()
	err = context.Cause(m.ctx)
	if errors.Is(err, errFinished) {
		return nil
	}
	// Combine and Partition run inside the table, whose memory therefore stays for as long as they stall.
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
	files := m.site.Files
	m.cover(m.splits.at(m.First), m.splits.at(m.End-1))
	for id := m.First; id < m.End; id++ {
		m.current.Store(int64(id))
		s := m.splits.at(id)
		lines, err := m.open(s)
		if lines != nil {
			lines.Digest = m.digest
			err = m.mapSplit(s.file, lines, table.Add)
		}
		if err != nil {
			return err
		}
		if m.job.Combine != nil && !m.job.combinesSplits {
			table.Seal()
		}
		if id+1 == m.End || s.end == files[s.file].Size {
			err = errors.Join(m.input.Leave(s.file), files[s.file].Verify())
		}
		if err != nil || m.ctx.Err() != nil {
			return err
		}
	}
	m.emitted, err = table.Flush()
	return err
}

// spill adds a run to the store.
func (m *mapTask) spill(expected int64, write func(pairs.Sink) error) error {
	return m.gate.pass(func() error {
		w, err := m.site.Store.NewWriter(m.task.RunOwner(), m.task.Meter, expected)
		if err != nil {
			return err
		}
		sink := &runSink{Writer: w}
		if err := errors.Join(write(sink), w.Close()); err != nil {
			return err
		}
		m.summary.longest = max(m.summary.longest, sink.longest)
		m.site.Store.AddRun(m.task.RunOwner(), w.Run())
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
