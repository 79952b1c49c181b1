// Package exchange fetches the slices that a worker's merges need, from wherever the job's runs are.
//
// A merge gets its slices in one of two ways. It can stream each slice through two buffers (cursor.go), or share a
// window with the merges of neighbouring partitions (window.go). While the runs are still being made, a worker may
// also copy slices from its peers into its own store (prefetch.go).
package exchange

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/measure/meter"
)

// Exchange brings a worker's merges their slices of all the job's runs, wherever those are.
type Exchange struct {
	store   *runstore.Store
	network Network // nil without peers
	self    WorkerID

	// Close cancels ctx, and then waits for the goroutines in running.
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	own      runstore.Group // the partitions that are known to be merged here
	windows  *windows
	prefetch *prefetcher

	directory
	Traffic    Traffic
	probeBytes atomic.Int64
}

// New returns the exchange of one incarnation of a worker. It must be closed before its store and its network.
func New(store *runstore.Store, network Network, self WorkerID) *Exchange {
	x := &Exchange{store: store, network: network, self: self, directory: newDirectory()}
	x.ctx, x.stop = context.WithCancel(context.Background())
	return x
}

// Lookahead describes a job in which each worker's partitions are fixed, so that their slices can be fetched early.
type Lookahead struct {
	Own      runstore.Group
	Windows  WindowPlan   // none if it is zero
	Prefetch PrefetchPlan // none if it is zero
}

// Follow lets the exchange work ahead of the merges. It must be called before any other method but Close.
func (x *Exchange) Follow(plan Lookahead) {
	x.own = plan.Own
	if plan.Windows.Partitions > 0 {
		x.windows = newWindows(x, plan.Windows)
	}
	if plan.Prefetch.Incoming > 0 && x.network != nil {
		x.prefetch = newPrefetcher(x, plan.Prefetch)
	}
}

// Close stops all fetching. No Read may be under way.
func (x *Exchange) Close() error {
	x.stop()
	x.running.Wait()
	return x.DropWindows(context.Background())
}

// ProbeBytes returns how many bytes this worker has fetched, and served, only to measure links.
func (x *Exchange) ProbeBytes() (fetched, served int64) {
	return x.probeBytes.Load(), x.store.ProbeBytes()
}

// Request asks for a partition.
type Request struct {
	Partition int
	Attempt   runstore.AttemptID
	// Memory is for the blocks being read, and includes runstore.MergeOutputBytes for the caller's output. A partition
	// that is read in a window uses the windows' memory instead.
	Memory int64
	Meter  *meter.Meter
	// Premerge merges some runs into one. It is called only if Memory cannot hold two blocks of every run. It gets
	// consecutive runs, so that equal keys keep their order.
	Premerge func(dst io.Writer, runs []record.Run) error
}

// Read calls merge with the partition's slices that are not empty, in the order of the input.
// They are valid during that call.
func (x *Exchange) Read(ctx context.Context, req Request, merge func(runs []record.Run) error) error {
	if err := x.prefetch.finish(ctx, req.Meter); err != nil {
		return err
	}
	group := runstore.Group{First: req.Partition, Count: 1}
	if x.own.Has(req.Partition) {
		group = x.own
		if x.windows != nil {
			return x.windows.read(ctx, req, merge)
		}
	}
	var sources []*source
	err := req.Meter.NetworkWait.Time(1, func() (err error) {
		sources, err = x.locate(ctx, group)
		return err
	})
	if err != nil {
		return err
	}
	return x.mergeSlices(ctx, req, slicesOf(sources, req.Partition-group.First, 1), merge)
}

// mergeSlices calls merge on the slices. If the request's memory cannot hold buffers for all of them, it first merges
// some of them into runs of its own.
func (x *Exchange) mergeSlices(ctx context.Context, req Request, list []slice, merge func([]record.Run) error) error {
	for _, s := range list {
		if s.remote { // it counts for the task that merges it, even if a window or a copy has fetched it earlier
			req.Meter.NetworkBytes.Add(s.end - s.start)
		}
		if s.pending == nil {
			continue
		}
		if err := s.pending.await(ctx, req.Meter); err != nil {
			return err
		}
	}
	fanIn := runstore.FanIn(req.Memory, x.store.Format)
	unread := 0
	for _, s := range list {
		if s.isUnread() {
			unread++
		}
	}
	for at := 0; unread > fanIn && len(list) > fanIn; at++ {
		if at >= len(list)-1 {
			at = 0
		}
		// Merge no more than it takes to get down to one last pass.
		end := min(at+min(fanIn, len(list)-fanIn+1), len(list))
		merged, err := x.premerge(ctx, req, list[at:end])
		if err != nil {
			return err
		}
		list = slices.Replace(list, at, end, merged)
	}
	return x.stream(ctx, req, list, merge)
}

func (x *Exchange) premerge(ctx context.Context, req Request, list []slice) (slice, error) {
	w, err := x.store.NewWriter(req.Attempt, req.Meter, 0)
	if err != nil {
		return slice{}, err
	}
	err = x.stream(ctx, req, list, func(runs []record.Run) error { return req.Premerge(w, runs) })
	if err == nil {
		err = w.EndSlice()
	}
	merged := x.newSource(w.Run(), Holder{Worker: x.self}, ownPass)
	return merged.slice(0, 1), errors.Join(err, w.Close())
}
