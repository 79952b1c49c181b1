package sortjob

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/parallel"
)

// premergeBuffer is the least that an extra pass moves at a time.
const premergeBuffer = 64 << 10

// merge builds the partition that has the task's index.
func (r *runner) merge(ctx context.Context, task *job.Task) (job.Outcome, error) {
	var size int64
	var err error
	if c := r.whole.Load(); c != nil {
		cuts := c.cuts[task.ID.Index:]
		from := &gatherer{order: c.order, size: r.Layout.Size, rank: cuts[0], end: cuts[1]}
		size = r.bytes(int64(from.end - from.rank))
		err = c.Verify(r.emit(ctx, task, from, size))
	} else {
		err = task.ReadRuns(ctx, r.memory.merges/int64(task.Slots), r.premerge, func(runs []record.Run) error {
			size = exchange.Bytes(runs)
			merger, err := record.NewMerger(runs, r.Layout)
			if err != nil {
				return err
			}
			return r.emit(ctx, task, merger, size)
		})
	}
	return r.outcome(size / int64(r.Layout.Size)), err
}

func (r *runner) premerge(dst io.Writer, runs []record.Run) error {
	merger, err := record.NewMerger(runs, r.Layout)
	if err == nil {
		_, err = io.CopyBuffer(dst, merger, make([]byte, max(premergeBuffer, r.Layout.Size)))
	}
	return err
}

// emit writes a partition of the given size to its own file, or to its place in the sink.
func (r *runner) emit(ctx context.Context, task *job.Task, records io.Reader, size int64) error {
	options := disk.WriterOptions{
		Unit: r.Layout.Size, Step: r.writeStep(r.host, task.Slots), Behind: r.site.Outputs.Sync, Meter: task.Meter,
		Memory: r.uploadMemory(r.host) / int64(min(task.Slots, r.Partitions)),
	}
	if r.sink == nil {
		f, err := task.CreateOutput(size)
		if err != nil {
			return err
		}
		return writeRecords(ctx, f, options, records, size)
	}
	if err := r.sink.open(r.bytes(r.Records)); err != nil {
		return fatal(err)
	}
	section := r.sectionOf(task)
	options.Offset = section.Offset
	options.Digester = task.Digester
	return r.sink.write(ctx, options, records, section.Size)
}

// sectionOf returns the place of a task's partition in the sink.
func (r *runner) sectionOf(task *job.Task) disk.Section {
	start := func(partition int) int64 { return r.bytes(int64(binary.BigEndian.Uint64(task.Shared[8*partition:]))) }
	offset := start(task.ID.Index)
	return disk.Section{Path: r.sink.path(), Offset: offset, Size: start(task.ID.Index+1) - offset}
}

// Locate makes the runner a job.InPlace.
func (r *runner) Locate(task *job.Task) (disk.Section, error) {
	if r.sink == nil || task.ID.Index >= r.Partitions {
		return disk.Section{}, errBadTask
	}
	return r.sectionOf(task), r.sink.open(r.bytes(r.Records))
}

func writeRecords(
	ctx context.Context, f disk.Output, options disk.WriterOptions, records io.Reader, size int64,
) error {
	w, err := f.NewWriter(ctx, options)
	if err != nil {
		return err
	}
	written, err := w.ReadFrom(records)
	if err == nil {
		err = errors.Join(w.Flush(), checkSize(written, size))
	}
	return errors.Join(err, w.Close())
}

func checkSize(written, size int64) error {
	if written != size {
		return fatal(fmt.Errorf("a partition came to %d bytes instead of %d", written, size))
	}
	return nil
}

// gatherer reads a range of a sorted chunk, in whole records.
type gatherer struct {
	order     *record.Sorted
	size      int
	rank, end int
}

func (g *gatherer) Read(p []byte) (n int, err error) {
	if g.rank == g.end {
		return 0, io.EOF
	}
	err = parallel.Guard(func() error {
		n = g.order.Gather(p[:min(len(p), (g.end-g.rank)*g.size)], g.rank)
		return nil
	})
	g.rank += n
	return n * g.size, err
}
