package mrjob

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/jobs/mrjob/pairs"
)

// handoverSize is how many bytes pass at a time between the engine and the job's goroutine, in either direction.
const handoverSize = 256 << 10

// runReduce merges on this goroutine, and pipes the records to a second goroutine that calls the job's code. The second
// one thus holds only memory on the Go heap, and can be abandoned at any time.
func (r *runner) runReduce(ctx context.Context, task *job.Task, memory taskMemory) (job.Outcome, error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	summary, err := decodeSummary(task.Shared)
	if err != nil {
		return job.Outcome{}, err
	}
	file, err := task.CreateOutput(0)
	if err != nil {
		return job.Outcome{}, err
	}
	writer, err := file.NewWriter(ctx, disk.WriterOptions{
		Behind: r.site.Outputs.Sync, Memory: memory.upload, Meter: task.Meter,
	})
	if err != nil {
		return job.Outcome{}, err
	}
	out := &gatedOutput{gate: gate{ctx: ctx}, writer: writer}
	fromMerge, toJob := io.Pipe()
	context.AfterFunc(ctx, func() { fromMerge.CloseWithError(context.Cause(ctx)) })
	g := &grouper{records: pairs.NewReader(&pipeRun{fromMerge, make([]byte, handoverSize)})}
	finish := func(err error) { end(g.blame(err)) }
	counters := &Counters{fail: finish}
	detach(func() (err error) {
		if err := r.checkPartition(summary.placements); err != nil {
			return err
		}
		task.Meter.Compute(func() {
			err = g.reduceAll(ctx, r.job.NewReduce(r.documents, counters), bufio.NewWriterSize(out, handoverSize))
		})
		if err != nil {
			return err
		}
		return out.pass(writer.Flush)
	}, finish)

	longest := min(summary.longest, pairs.MaxRecord)
	merge := func(dst io.Writer, runs []record.Run) error { return pairs.Merge(dst, runs, longest) }
	task.Meter.Compute(func() {
		err = task.ReadRuns(ctx, memory.exchange(r.site.Store.Format, longest), merge,
			func(runs []record.Run) error { return merge(toJob, runs) })
	})
	if err != nil {
		end(err)
	} else {
		toJob.CloseWithError(io.EOF)
	}
	<-ctx.Done()
	out.awaitLast()
	err = context.Cause(ctx)
	if errors.Is(err, errFinished) {
		return job.Outcome{Records: g.keys, Bytes: out.bytes, Counters: counters.values()}, writer.Close()
	}
	return job.Outcome{}, errors.Join(fmt.Errorf("reduce task %d: %w", task.ID.Index, err), writer.Close())
}

// pipeRun lets a stream be read as a record.Run.
type pipeRun struct {
	io.Reader
	block []byte
}

func (p *pipeRun) Next() ([]byte, error) {
	n, err := p.Read(p.block)
	return p.block[:n], err
}

// gatedOutput lets the job's code write the output file, until the attempt ends.
type gatedOutput struct {
	gate
	writer *disk.Writer
	bytes  int64
}

func (o *gatedOutput) Write(p []byte) (n int, err error) {
	err = o.pass(func() error {
		n, err = o.writer.Write(p)
		o.bytes += int64(n)
		return err
	})
	return n, err
}

// grouper calls Reduce for each key of a sorted run.
type grouper struct {
	records *pairs.Reader
	more    bool   // records is at a record, and not at its end
	key     []byte // of the group
	// inGroup says that the current record has the group's key, and taken says that Reduce has already received it.
	inGroup, taken bool
	reducing       bool
	keys           int64
}

func (g *grouper) reduceAll(ctx context.Context, reduce Reduce, out *bufio.Writer) error {
	values := g.values
	var given []byte // a copy, since Reduce may change it
	for g.more = g.records.Next(); g.more; g.keys++ {
		g.key = append(g.key[:0], g.records.Key()...)
		given = append(given[:0], g.records.Key()...)
		g.inGroup = true
		g.taken = false
		g.reducing = true
		if err := reduce(given, values, out); err != nil {
			return err
		}
		g.reducing = false
		for g.inGroup {
			g.advance()
		}
		// A failed write, which Reduce need not check, must not leave the task running to its end.
		if _, err := out.Write(nil); err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
	}
	if err := g.records.Err(); err != nil {
		return err
	}
	return out.Flush()
}

// values yields those of the key's values that it has not yielded before.
func (g *grouper) values(yield func([]byte) bool) {
	if g.taken && g.inGroup {
		g.advance()
	}
	g.taken = true
	for g.inGroup && yield(g.records.Value()) {
		g.advance()
	}
}

func (g *grouper) advance() {
	g.more = g.records.Next()
	g.inGroup = g.more && bytes.Equal(g.records.Key(), g.key)
}

// blame names the key in a failure of Reduce.
func (g *grouper) blame(err error) error {
	if !g.reducing {
		return err
	}
	return fmt.Errorf("key %.64q: %w", g.key, err)
}
