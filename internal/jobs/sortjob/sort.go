package sortjob

import (
	"context"
	"encoding/json"
	"errors"
	"sort"
	"sync/atomic"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/sampler"
)

// sortedChunk is a chunk of input and its order.
type sortedChunk struct {
	*input.Chunk
	order *record.Sorted
	// cuts has the rank at which each partition starts, and then the number of records.
	cuts   []int
	digest disk.Digest
}

func (c *sortedChunk) Close() error { return errors.Join(c.order.Close(), c.Chunk.Close()) }

// sort turns a chunk into a run. A chunk that is the whole input makes no run: the merge step gathers from it directly.
func (r *runner) sort(ctx context.Context, task *job.Task, in stretch) (job.Outcome, error) {
	outcome := r.outcome(in.Count)
	if err := r.checkFits(in.Count); err != nil {
		return outcome, err
	}
	if err := r.inHand.Acquire(ctx, in.Count); err != nil {
		return outcome, err
	}
	defer r.inHand.Release(in.Count)
	c, err := r.sortChunk(ctx, task, in)
	if err != nil {
		return outcome, err
	}
	err = parallel.Guard(func() error {
		c.cuts = r.cut(c, sampler.Points{KeySize: r.Layout.KeySize, Packed: task.Shared}, in.Position)
		return nil
	})
	if r.Digests && in.Count > 0 {
		outcome.Input = c.Name()
		outcome.Digest = c.digest
	}
	if err == nil && r.sink != nil {
		outcome.Data, err = json.Marshal(c.cuts)
	}
	if err == nil && r.Whole {
		r.whole.Store(c)
		r.site.Store.AddRun(task.RunOwner(), runstore.Run{})
		return outcome, nil
	}
	run := runstore.Records{
		Attempt: task.RunOwner(), Size: r.Layout.Size, Cuts: c.cuts, Gather: c.order.Gather, Meter: task.Meter,
	}
	if err == nil && r.runMemory.Add(r.KeptMemory(in.Count)) <= r.memory.Runs {
		r.site.Store.KeepRun(run, c)
		return outcome, c.Verify(nil)
	}
	if err == nil {
		err = r.site.Store.WriteRun(ctx, run)
	}
	return outcome, errors.Join(c.Verify(err), c.Close())
}

func (r *runner) sortChunk(ctx context.Context, task *job.Task, in stretch) (*sortedChunk, error) {
	task.Exchange.InputRead(0)
	chunk, err := r.load(ctx, task, in)
	if err != nil {
		return nil, err
	}
	task.Exchange.InputRead(int64(len(chunk.Bytes)))
	var order *record.Sorted
	var digest atomic.Uint64
	scan := func(piece []byte, offset int64) {
		if r.Digests {
			digest.Add(uint64(disk.Digest(0).Add(piece, offset)))
		}
	}
	if err = r.sortTurn.Acquire(ctx, 1); err == nil {
		order, err = record.SortAndScan(ctx, chunk.Bytes, r.Layout, r.threads, r.site.FS.Buffers, scan)
		r.sortTurn.Release(1)
	}
	if err != nil {
		return nil, errors.Join(chunk.Verify(err), chunk.Close())
	}
	return &sortedChunk{Chunk: chunk, order: order, digest: disk.Digest(digest.Load())}, nil
}

// load reads a stretch once the stretch's device is free.
func (r *runner) load(ctx context.Context, task *job.Task, in stretch) (*input.Chunk, error) {
	if in.Count == 0 {
		return &input.Chunk{}, nil
	}
	turn := r.readTurns[r.input.DeviceAt(r.Bytes(in.First))]
	turns := int64(1)
	if r.input.FillsDevice(r.Bytes(in.First), r.Bytes(in.Count)) {
		turns = readsAtOnce
	}
	if err := task.Meter.ReadWait.Time(1, func() error { return turn.Acquire(ctx, turns) }); err != nil {
		return nil, err
	}
	defer turn.Release(turns)
	task.Exchange.YieldToCopies(ctx, r.Bytes(in.Count))
	return r.input.Load(ctx, r.Bytes(in.First), r.Bytes(in.Count), r.threads, task.Meter)
}

// cut finds each splitter in a chunk whose first record has the given position.
func (r *runner) cut(c *sortedChunk, splitters sampler.Points, first sampler.Position) []int {
	n := c.order.Len()
	cuts := make([]int, r.Partitions+1)
	var key []byte
	for i := range r.Partitions {
		switch from := cuts[i]; {
		case r.Whole:
			_, cuts[i+1] = parallel.Share(n, r.Partitions, i)
		case i >= min(splitters.Len(), r.Partitions-1):
			cuts[i+1] = n
		default:
			cuts[i+1] = from + sort.Search(n-from, func(j int) bool {
				index := c.order.Index(from + j)
				key = r.keys.Append(key[:0], c.Bytes[index*r.Layout.Size:])
				return splitters.Compare(key, first+sampler.Position(index), i) >= 0
			})
		}
	}
	return cuts
}
