package sortjob

import (
	"cmp"
	"context"
	"encoding/json"
	"sort"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/runstore"
	"github.com/dsort/dsort/internal/storage"
	"github.com/dsort/dsort/sampler"
)

// sortedChunk is a chunk of input and its order.
type sortedChunk struct {
	*storage.LoadedRange
	order *record.Sorted
	// cuts has the rank at which each partition starts, and then the number of records.
	cuts []int
}

func (c *sortedChunk) close() error { return cmp.Or(c.order.Close(), c.Close()) }

// sort turns a chunk into a run. The whole input stays as it lies, for the merge step to gather from.
func (r *runner) sort(ctx context.Context, task *job.Task, in stretch) (job.Outcome, error) {
	outcome := r.outcome(in.Count)
	if err := cmp.Or(r.checkFits(in.Count, task.Slots), r.releaseWhole()); err != nil {
		return outcome, err
	}
	c, err := r.sortChunk(ctx, task, in)
	if err != nil {
		return outcome, err
	}
	err = mem.Guard(func() error {
		c.cuts = r.cut(c, sampler.Points{KeySize: r.layout.KeySize, Packed: task.Shared}, in.Position)
		return nil
	})
	if err == nil && r.sink != nil {
		outcome.Data, err = json.Marshal(c.cuts)
	}
	if err == nil && r.Whole {
		r.whole.Store(c)
		r.site.Store.AddRun(task.Attempt, nil)
		return outcome, nil
	}
	if err == nil {
		err = r.site.Store.WriteRun(ctx, runstore.Records{
			Attempt: task.Attempt, Size: r.layout.Size, Cuts: c.cuts, Gather: c.order.Gather,
			InMemory: r.staysInMemory, Threads: r.threads, Meter: task.Meter,
		})
	}
	return outcome, cmp.Or(c.Verify(err), c.close())
}

func (r *runner) sortChunk(ctx context.Context, task *job.Task, in stretch) (*sortedChunk, error) {
	if err := task.Meter.ReadWait.Time(1, func() error { return r.readTurn.Acquire(ctx, 1) }); err != nil {
		return nil, err
	}
	chunk, err := r.input.Load(ctx, r.bytes(in.First), r.bytes(in.Count), r.threads, task.Meter)
	r.readTurn.Release(1)
	if err != nil {
		return nil, err
	}
	order, err := record.Sort(ctx, chunk.Bytes, r.layout, r.threads)
	if err != nil {
		return nil, cmp.Or(chunk.Verify(err), chunk.Close())
	}
	return &sortedChunk{LoadedRange: chunk, order: order}, nil
}

// cut finds each splitter in a chunk whose first record has the given position.
func (r *runner) cut(c *sortedChunk, splitters sampler.Points, first sampler.Position) []int {
	n := c.order.Len()
	cuts := make([]int, r.Partitions+1)
	for i := range r.Partitions {
		switch from := cuts[i]; {
		case r.Whole:
			_, cuts[i+1] = parallel.Share(n, r.Partitions, i)
		case i >= min(splitters.Len(), r.Partitions-1):
			cuts[i+1] = n
		default:
			cuts[i+1] = from + sort.Search(n-from, func(j int) bool {
				index := c.order.Index(from + j)
				return splitters.Compare(r.layout.Key(c.Bytes[index*r.layout.Size:]), first+sampler.Position(index), i) >= 0
			})
		}
	}
	return cuts
}
