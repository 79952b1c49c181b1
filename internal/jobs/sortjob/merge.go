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
	"github.com/dsort/dsort/internal/data/sink"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

// premergeBuffer is the least that an extra pass moves at a time.
const premergeBuffer = 64 << 10

// merge builds the partition that has the task's index.
func (r *runner) merge(ctx context.Context, task *job.Task) (outcome job.Outcome, err error) {
	if r.site.FS.Cold { // emit counts the CPU time between the waits for the disk
		return r.build(ctx, task)
	}
	task.Meter.Compute(func() { outcome, err = r.build(ctx, task) })
	return outcome, err
}

// computed counts the CPU time of its reads as a task's own.
type computed struct {
	io.Reader
	meter *meter.Meter
}

func (c computed) Read(p []byte) (n int, err error) {
	c.meter.Compute(func() { n, err = c.Reader.Read(p) })
	return n, err
}

func (r *runner) build(ctx context.Context, task *job.Task) (job.Outcome, error) {
	var size int64
	var err error
	if c := r.whole.Load(); c != nil {
		cuts := c.cuts[task.ID.Index:]
		from := &gatherer{order: c.order, size: r.Layout.Size, rank: cuts[0], end: cuts[1]}
		size = r.Bytes(int64(from.end - from.rank))
		err = c.Verify(r.emit(ctx, task, from, size))
	} else {
		err = task.ReadRuns(ctx, r.memory.Merges/int64(task.Slots), r.premerge, func(runs []record.Run) error {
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
		Unit: r.Layout.Size, Step: r.WriteStep(r.host, task.Slots), Behind: r.site.Outputs.Sync, Meter: task.Meter,
		Memory: r.OutputMemory(r.host) / int64(min(task.Slots, r.Partitions)),
	}
	if r.site.FS.Cold {
		records = computed{records, task.Meter}
	}
	written, err := r.write(ctx, task, options, records, size)
	if _, broken := errors.AsType[*sink.BrokenError](err); broken {
		return fatal(err)
	}
	if err == nil && written != size {
		return fatal(fmt.Errorf("a partition came to %d bytes instead of %d", written, size))
	}
	return err
}

func (r *runner) write(
	ctx context.Context, task *job.Task, options disk.WriterOptions, records io.Reader, size int64,
) (int64, error) {
	if r.sink == nil {
		f, err := task.CreateOutput(size)
		if err != nil {
			return 0, err
		}
		return sink.Copy(ctx, f, options, records)
	}
	section, err := r.Locate(task)
	if err != nil {
		return 0, fatal(err)
	}
	if size != section.Size {
		return 0, fatal(fmt.Errorf("a partition has %d bytes, but its place in the output has %d", size, section.Size))
	}
	options.Offset = section.Offset
	options.Digester = task.Digester
	return r.sink.Write(ctx, options, records, size)
}

// Locate opens the sink, and returns the place of a task's partition in it. It makes the runner a job.InPlace.
func (r *runner) Locate(task *job.Task) (disk.Section, error) {
	if r.sink == nil || task.ID.Index >= r.Partitions {
		return disk.Section{}, errBadTask
	}
	start := func(partition int) int64 { return r.Bytes(int64(binary.BigEndian.Uint64(task.Shared[8*partition:]))) }
	offset := start(task.ID.Index)
	section := disk.Section{Path: r.sink.Describe().Path, Offset: offset, Size: start(task.ID.Index+1) - offset}
	return section, r.sink.Open(r.Bytes(r.Records))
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
